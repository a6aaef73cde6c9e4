"""Array transforms that chain with `|`, stream to disk and keep their results.

A *transform* turns a *source* into a *plan*, which can compute any *box* of its result. A *run*
sends the plans of a chain to memory, to a file or to the cache, box by box on every CPU.
"""

from rowdeal.transforms._array_cache import ArrayCache
from rowdeal.transforms._base import Chain, Transform
from rowdeal.transforms._delta import Delta
from rowdeal.transforms._take import Shuffle, Take

__all__ = ["ArrayCache", "Chain", "Delta", "Shuffle", "Take", "Transform"]
