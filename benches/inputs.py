"""The datasets that jobs read, and the folder that keeps them between runs."""

import os
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from benches import generate

RAM = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
GB = 10**9


@dataclass(frozen=True)
class Input:
    name: str
    rows: int
    row_bytes: int  # decoded, over all columns, on average
    write: Callable[[Path, int], object]
    dim: int | None = None
    end: bytes = b"\n"
    keep: bool = True


@dataclass(frozen=True)
class Store:
    folder: Path
    scale: float = 1

    def rows(self, source: Input) -> int:
        """Scaled, except that the smallest inputs stay as they are."""
        return max(round(source.rows * self.scale), min(source.rows, 1000))

    def size(self, source: Input) -> int:
        return self.rows(source) * source.row_bytes

    def path(self, source: Input) -> Path:
        shelf = "inputs" if self.scale == 1 else f"inputs-{self.scale:g}"
        return self.folder / shelf / source.name

    def make(self, source: Input) -> None:
        """Generate what is missing, aside at first so that half an input is never cached."""
        path = self.path(source)
        if path.exists():
            return
        draft = path.parent / ".draft" / path.name
        draft.parent.mkdir(parents=True, exist_ok=True)
        try:
            source.write(draft, self.rows(source))
            draft.rename(path)
        finally:
            shutil.rmtree(draft.parent)


def lines(name: str, rows: int, *, end: bytes = b"\n", **options: int) -> Input:
    return Input(name, rows, 120, partial(generate.write_lines, end=end, **options), end=end)


def matrix(name: str, size: float, row_bytes: int, *, keep: bool = True) -> Input:
    dim = row_bytes // 4
    write = partial(generate.write_matrix, dim=dim)
    return Input(name, int(size // row_bytes), row_bytes, write, dim=dim, keep=keep)


def _write_pair(folder: Path, rows: int) -> None:
    folder.mkdir()
    for seed, language in enumerate(["de", "en"]):
        generate.write_lines(folder / f"pair.{language}.gz", rows, seed=seed, mean=135)


def _write_zstd(path: Path, rows: int) -> None:
    generate.write_lines(path.with_suffix(""), rows)
    subprocess.run(["zstd", "-3", "-q", "--rm", path.with_suffix("")], check=True)


def write_table(path: Path, rows: int, **options: int) -> None:
    """Lines as a Parquet or Feather file."""
    import polars
    import pyarrow.feather
    import pyarrow.parquet

    lines = path.with_suffix(".txt")
    generate.write_lines(lines, rows)
    table = polars.read_lines(lines).to_arrow(compat_level=polars.CompatLevel.oldest())
    if path.suffix == ".feather":
        pyarrow.feather.write_feather(table, path, compression="lz4")
    else:
        pyarrow.parquet.write_table(table, path, compression="zstd", compression_level=3, **options)


def write_files(names: list[str], in_parts: bool, folder: Path, rows: int) -> None:
    folder.mkdir()
    each = max(1, rows // len(names)) if in_parts else rows
    for at, name in enumerate(names):
        generate.write_lines(folder / name, each, seed=at, mean=60)


def _write_gzip_parts(folder: Path, rows: int) -> None:
    """The parts are copies of one, which no codec can tell and which spares minutes."""
    folder.mkdir()
    generate.write_lines(folder / "text.0000.gz", rows // GZIP_PART_COUNT)
    for part in range(1, GZIP_PART_COUNT):
        shutil.copy(folder / "text.0000.gz", folder / f"text.{part:04}.gz")


def _write_row_numbers(path: Path, count: int) -> None:
    """A quarter of the rows of `LINES`, in no order."""
    np.save(path, np.random.default_rng(0).choice(4 * count, count, replace=False))


CORPUS = Input("corpus", 240_000, 12_528, generate.write_corpus, dim=generate.CORPUS_DIM)
PAIR = Input("pair", 1_000_000, 270, _write_pair)
CSV = Input("records.csv", 4_000_000, 120, generate.write_csv)

LINES = lines("lines.txt", 4_000_000)
ZSTD_LINES = Input("lines.txt.zst", LINES.rows, 120, _write_zstd)
PARQUET_LINES = Input("lines.parquet", LINES.rows, 120, write_table)
GZIP_PART_COUNT = 80
GZIP_PARTS = Input("gzip-parts", GZIP_PART_COUNT * 1_000_000, 120, _write_gzip_parts)
_TINY_NAMES = [f"text.{at:04}.gz" for at in range(5000)]
TINY_PARTS = Input("tiny-parts", 1_000_000, 60, partial(write_files, _TINY_NAMES, True))
XZ_LINES = lines("lines.txt.xz", 400_000)
BZIP2_LINES = lines("lines.txt.bz2", 400_000)
NUL_LINES = lines("nul.txt", LINES.rows, end=b"\0")
FEW_LINES = lines("few.txt", 1000)
ROW_NUMBERS = Input("rows.npy", LINES.rows // 4, 8, _write_row_numbers)

MATRICES = {width: matrix(f"matrix-{width}B.bin", 3 * GB, width) for width in (12_288, 512, 64)}
NPY, FVECS, FBIN = (matrix(f"vectors.{suffix}", GB, 512) for suffix in ("npy", "fvecs", "fbin"))
COLD_WIDE = matrix("cold-wide.bin", 1.2 * RAM, 12_288, keep=False)
COLD_NARROW = matrix("cold-narrow.bin", 8 * GB, 512, keep=False)

BIG_WIDE = matrix("big-wide.bin", 2 * GB, 12_288)
BIG_NARROW = matrix("big-narrow.bin", 2 * GB, 512)
BIG_GZIP = lines("big.txt.gz", 2 * GB // 120, level=1)
BIG_LINES = lines("big.txt", 4 * GB // 120)
BIG_PARETO = lines("pareto.txt", 4 * GB // 120, pareto=True)
ONE_BYTE_LINES = Input("one-byte.txt", 100_000_000, 2, generate.write_one_byte_lines)
