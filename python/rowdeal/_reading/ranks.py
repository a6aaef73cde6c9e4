"""Which rank this process is, and among how many."""

import os
import sys

from rowdeal._numbers import at_least


def place(rank: int | None, world_size: int | None) -> tuple[int, int]:
    """Fills in what was not given, from torch.distributed or else from the environment."""
    if world_size == 1 and rank is None:
        rank = 0
    if rank is None or world_size is None:
        found_rank, found_size = _from_torch() or (
            _from_environment("RANK"),
            _from_environment("WORLD_SIZE"),
        )
        if rank is None and world_size is not None and found_size not in (None, world_size):
            raise ValueError(f"world_size is {world_size} in a job of {found_size}, so give rank")
        world_size = at_least(
            1, "world_size", world_size or (1 if found_size is None else found_size)
        )
        rank = found_rank if rank is None else rank
        if rank is None and world_size > 1:
            raise ValueError(f"the world size is {world_size}, so give rank or set RANK")
        rank = rank or 0
    if rank >= world_size:
        raise ValueError(f"rank {rank} is out of range for a world size of {world_size}")
    return rank, world_size


def _from_environment(name: str) -> int | None:
    text = os.environ.get(name, "").strip()
    if text and not text.isdecimal():
        raise ValueError(f"the environment's {name} must be a whole number, not {text!r}")
    return int(text) if text else None


def _from_torch() -> tuple[int, int] | None:
    """The rank and the world size, if the program has started torch.distributed."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    return None
