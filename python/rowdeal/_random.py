"""Randomness that leaves the global state of NumPy, torch and `random` alone."""

import numpy as np

from rowdeal._permutation import checked_seed


def generator(seed: int | None) -> np.random.Generator:
    """A generator of the caller's own. Without a seed, the system supplies one."""
    return np.random.Generator(np.random.PCG64(None if seed is None else checked_seed(seed)))


def draw_seed(rng: np.random.Generator) -> int:
    """The seed of one native call or one order."""
    return int(rng.bit_generator.random_raw())
