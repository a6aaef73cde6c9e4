"""Shuffle, shard and sample datasets larger than memory, in one order across all columns."""

from rowdeal._core import VERSION
from rowdeal._errors import (
    AlignmentError,
    BudgetError,
    Error,
    FormatError,
    InputChangedError,
    LayoutError,
    VerificationError,
)
from rowdeal._jobs.info import info
from rowdeal._jobs.job import Result
from rowdeal._jobs.shuffle import shuffle
from rowdeal._jobs.take import take
from rowdeal._jobs.unshuffle import unshuffle
from rowdeal._jobs.verify import Verified, verify
from rowdeal._permutation import Permutation

__version__ = VERSION

__all__ = [
    "AlignmentError",
    "BudgetError",
    "Error",
    "FormatError",
    "InputChangedError",
    "LayoutError",
    "Permutation",
    "Result",
    "VerificationError",
    "Verified",
    "info",
    "shuffle",
    "take",
    "unshuffle",
    "verify",
]
