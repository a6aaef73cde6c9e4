"""Lists and clears the cache, which holds line indexes, decoded text and transformed arrays.

It is in the user's cache folder, or in `ROWDEAL_CACHE_DIR`. `ROWDEAL_CACHE_SIZE` caps it.
"""

from pathlib import Path

from rowdeal._cache import Cache, CacheDir, Entry

__all__ = ["Entry", "clear", "entries", "folder"]


def folder(cache_dir: CacheDir = None) -> Path:
    """The folder that holds the entries."""
    return Cache(cache_dir).folder


def entries(cache_dir: CacheDir = None) -> list[Entry]:
    """What the cache holds, last used first. Entries whose sources have changed are dropped."""
    return Cache(cache_dir).sweep()


def clear(cache_dir: CacheDir = None) -> None:
    """Remove every entry. Datasets that are open go on working."""
    Cache(cache_dir).sweep(clear=True)
