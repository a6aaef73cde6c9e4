"""Shuffle, shard and sample datasets larger than memory."""

from rowdeal._permutation import Permutation

__all__ = ["Permutation"]
