"""Shuffle, shard and sample datasets larger than memory, in one order across all columns."""

from typing import TYPE_CHECKING

from rowdeal._core import VERSION
from rowdeal._errors import (
    AlignmentError,
    BudgetError,
    Error,
    FormatError,
    InputChangedError,
    LayoutError,
    StateError,
    VerificationError,
)

if TYPE_CHECKING:
    from rowdeal._jobs.info import info
    from rowdeal._jobs.job import Result
    from rowdeal._jobs.shuffle import shuffle
    from rowdeal._jobs.take import take
    from rowdeal._jobs.unshuffle import unshuffle
    from rowdeal._jobs.verify import Verified, verify
    from rowdeal._permutation import Permutation
    from rowdeal._reading.columns import Batch
    from rowdeal._reading.dataset import Dataset, open
    from rowdeal._reading.loader import Loader

__version__ = VERSION

__all__ = [
    "AlignmentError",
    "Batch",
    "BudgetError",
    "Dataset",
    "Error",
    "FormatError",
    "InputChangedError",
    "LayoutError",
    "Loader",
    "Permutation",
    "Result",
    "StateError",
    "VerificationError",
    "Verified",
    "info",
    "open",
    "shuffle",
    "take",
    "unshuffle",
    "verify",
]

# Each name is imported on first use, so that a command loads only its own job.
_MODULES = {
    "Batch": "_reading.columns",
    "Dataset": "_reading.dataset",
    "Loader": "_reading.loader",
    "Permutation": "_permutation",
    "Result": "_jobs.job",
    "Verified": "_jobs.verify",
    "info": "_jobs.info",
    "open": "_reading.dataset",
    "shuffle": "_jobs.shuffle",
    "take": "_jobs.take",
    "unshuffle": "_jobs.unshuffle",
    "verify": "_jobs.verify",
}
_SUBMODULES = ("cache", "kosh", "sampling", "sharded", "sisa", "splits", "transforms")


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> object:
        from importlib import import_module

        if name in _SUBMODULES:
            return import_module(f"rowdeal.{name}")
        if name not in _MODULES:
            raise AttributeError(f"module 'rowdeal' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"rowdeal.{_MODULES[name]}"), name)
        return value
