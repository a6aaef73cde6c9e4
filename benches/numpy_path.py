"""Shuffling in plain NumPy: the benchmarks' baseline and the tests' oracle.

python -m benches.numpy_path IN OUT [--dim D] [--seed N]
"""

import argparse
import bz2
import gzip
import io
import lzma
import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO

import numpy as np

MATRIX_SUFFIXES = {".bin", ".raw", ".npy", ".fvecs", ".fbin"}
BLOCK_BYTES = 16 << 20


def find_columns(source: Path) -> dict[str, list[Path]]:
    """Group a file, or a folder's files, by name less the part number."""
    columns: dict[str, list[Path]] = {}
    for path in sorted(source.iterdir()) if source.is_dir() else [source]:
        if path.name != "rowdeal.json":
            columns.setdefault(re.sub(r"\.\d{4,}(?=\.)", "", path.name), []).append(path)
    return columns


def open_text(path: Path, mode: str = "rb") -> IO[bytes]:
    """Open a file through the codec that its suffix names."""
    match path.suffix:
        case ".gz":
            return gzip.open(path, mode, compresslevel=6)
        case ".bz2":
            return bz2.open(path, mode)
        case ".xz":
            return lzma.open(path, mode)
        case ".zst":
            import zstandard  # other jobs should not pay for the import

            file = zstandard.open(path, mode)
            return io.BufferedReader(file) if mode == "rb" else file
    return path.open(mode)


def read_lines(parts: Sequence[Path]) -> list[bytes]:
    """The lines of all parts, without their LF."""
    lines: list[bytes] = []
    for part in parts:
        with open_text(part) as file:
            lines += file.read().split(b"\n")
        if not lines[-1]:
            lines.pop()
    return lines


def map_matrix(path: Path, dim: int | None = None, dtype: str = "float32") -> np.ndarray:
    """Map a matrix; only a headerless one needs `dim`. A .fvecs row keeps its length prefix."""
    match path.suffix:
        case ".npy":
            return np.load(path, mmap_mode="r")
        case ".fvecs":
            return np.memmap(path, "<f4", "r").reshape(-1, 1 + np.fromfile(path, "<i4", 1)[0])
        case ".fbin":
            shape = tuple(np.fromfile(path, "<u4", 2).tolist())
            return np.memmap(path, "<f4", "r", offset=8, shape=shape)
    return np.memmap(path, dtype, "r").reshape(-1, dim)


def take_lines(lines: Sequence[bytes], order: np.ndarray) -> list[bytes]:
    """Line `j` of the result is line `order[j]`."""
    return [lines[row] for row in order.tolist()]


def take_matrix(parts: Sequence[np.ndarray], order: np.ndarray) -> np.ndarray:
    """Row `j` of the result is row `order[j]` of the parts laid end to end."""
    if len(parts) == 1:
        return parts[0].take(order, axis=0)
    taken = np.empty((len(order), *parts[0].shape[1:]), parts[0].dtype)
    start = 0
    for part in parts:
        here = (start <= order) & (order < start + len(part))
        taken[here] = part.take(order[here] - start, axis=0)
        start += len(part)
    return taken


def shuffle(source: Path, out: Path, *, dim: int | None = None, seed: int = 0) -> None:
    """Shuffle lines and headerless matrices by one order, into one file for each column."""
    if source.is_dir():
        out.mkdir()
    for name, parts in find_columns(source).items():
        target = out / name if source.is_dir() else out
        rng = np.random.default_rng(seed)
        if target.suffix in MATRIX_SUFFIXES:
            _shuffle_matrix([map_matrix(part, dim) for part in parts], target, rng)
        else:
            _shuffle_lines(read_lines(parts), target, rng)
        with target.open("rb") as file:
            os.fsync(file.fileno())


def _shuffle_matrix(parts: list[np.ndarray], target: Path, rng: np.random.Generator) -> None:
    order = rng.permutation(sum(map(len, parts)))
    step = max(1, BLOCK_BYTES // parts[0][0].nbytes)
    with target.open("wb") as file:
        for start in range(0, len(order), step):
            file.write(take_matrix(parts, order[start : start + step]))


def _shuffle_lines(lines: list[bytes], target: Path, rng: np.random.Generator) -> None:
    order = rng.permutation(len(lines))
    step = 65_536
    with open_text(target, "wb") as file:
        for start in range(0, len(order), step):
            file.write(b"\n".join(take_lines(lines, order[start : start + step])) + b"\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=shuffle.__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--dim", type=int, help="float32 values in a matrix row")
    parser.add_argument("--seed", type=int, default=0)
    shuffle(**vars(parser.parse_args()))
