"""Seeded datasets, made a block at a time. `python -m benches.generate DIR` writes a corpus."""

import argparse
import bz2
import gzip
import lzma
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np

CORPUS_DIM = 3072
BLOCK_BYTES = 4 << 20
SHORTEST_LINE = 16
LONGEST_LINE = 512 << 10  # fits in a quarter of a 4 MiB budget

LETTERS = np.frombuffer(b"etaoinshrdlcumwfgypbvkjxqz", np.uint8)
DIGITS = np.frombuffer(b"0123456789", np.uint8)


def write_lines(
    path: Path,
    rows: int,
    *,
    seed: int = 0,
    mean: int = 120,
    pareto: bool = False,
    end: bytes = b"\n",
    first_row: int = 0,
    level: int = 6,
) -> None:
    """Write distinct lines of `mean` bytes that, like prose, gzip shrinks about 2.5 times."""
    rng = np.random.default_rng([seed, first_row])
    spare = mean - SHORTEST_LINE

    def block(numbers: np.ndarray) -> np.ndarray:
        count = len(numbers)
        extra = rng.pareto(1.5, count) * spare / 2 if pareto else rng.gamma(3, spare / 3, count)
        lengths = np.minimum(SHORTEST_LINE + extra.round().astype(int), LONGEST_LINE)
        text, starts = _prose(rng, lengths, end)
        # A bijection of the row number: lines differ, and compress no better in their first order.
        _spell(text, starts, numbers * 190_952_917 % 26**6, LETTERS, width=6)
        return text

    _write(path, map(block, _row_numbers(rows, mean, first_row)), level)


def write_one_byte_lines(path: Path, rows: int, *, seed: int = 0) -> None:
    """Write lines of one printable character each."""
    rng = np.random.default_rng(seed)

    def block(numbers: np.ndarray) -> np.ndarray:
        lines = np.full((len(numbers), 2), ord("\n"), np.uint8)
        lines[:, 0] = rng.integers(ord("!"), ord("~"), len(numbers), np.uint8, endpoint=True)
        return lines

    _write(path, map(block, _row_numbers(rows, 2)))


def write_csv(path: Path, rows: int, *, seed: int = 0) -> None:
    """Write a header and records of about 120 bytes, a fifth of them with quoted text."""
    rng = np.random.default_rng(seed)
    numbers_template = b"1000000000,0.0000,"

    def blocks() -> Iterator[bytes | np.ndarray]:
        yield b"id,score,text\n"
        for numbers in _row_numbers(rows, 120):
            lengths = 48 + rng.gamma(3, 24, len(numbers)).round().astype(int)
            text, starts = _prose(rng, lengths, b"\n")
            _stamp(text, starts, numbers_template)
            _spell(text, starts + 1, numbers, DIGITS, width=9)
            _spell(text, starts + 13, rng.integers(10_000, size=len(numbers)), DIGITS, width=4)
            fields, rarity = starts + len(numbers_template), rng.random(len(numbers))
            _stamp(text, (starts + lengths - 2)[rarity < 0.2], b'"')
            for share, offset, mark in (0.2, 0, b'"'), (0.2, 6, b","), (0.05, 12, b'""'):
                _stamp(text, fields[rarity < share] + offset, mark)
            _stamp(text, fields[rarity < 0.02] + 20, b"\n")
            yield text

    _write(path, blocks())


def write_matrix(path: Path, rows: int, dim: int, *, seed: int = 0, first_row: int = 0) -> None:
    """Write distinct float32 rows as .npy, .fvecs or .fbin, or bare under any other suffix."""
    rng = np.random.default_rng([seed, first_row])
    with path.open("wb") as file:
        if path.suffix == ".npy":
            header = {"descr": "<f4", "fortran_order": False, "shape": (rows, dim)}
            np.lib.format.write_array_header_1_0(file, header)
        elif path.suffix == ".fbin":
            file.write(np.array([rows, dim], "<u4"))
        for numbers in _row_numbers(rows, 4 * dim, first_row):
            bits = rng.random((len(numbers), dim), np.float32).view(np.uint32)
            bits[:, 0] = np.float32(1).view(np.uint32) + numbers  # consecutive floats from 1.0
            file.write(np.insert(bits, 0, dim, axis=1) if path.suffix == ".fvecs" else bits)


def write_corpus(
    folder: Path, rows: int, *, parts: int = 4, dim: int = CORPUS_DIM, seed: int = 0
) -> None:
    """Write `rows` in all, as `corpus.{de,en}.NNNN.gz` and `corpus.en.NNNN.bin`."""
    folder.mkdir(parents=True, exist_ok=True)
    for part in range(parts):
        start, stop = rows * part // parts, rows * (part + 1) // parts
        for number, language in enumerate(["de", "en"]):
            text = folder / f"corpus.{language}.{part:04}.gz"
            write_lines(text, stop - start, seed=2 * seed + number, first_row=start)
        matrix = folder / f"corpus.en.{part:04}.bin"
        write_matrix(matrix, stop - start, dim, seed=seed, first_row=start)


def _row_numbers(rows: int, row_bytes: int, first: int = 0) -> Iterator[np.ndarray]:
    step = max(1, BLOCK_BYTES // row_bytes)
    for start in range(first, first + rows, step):
        yield np.arange(start, min(start + step, first + rows))


@cache
def _words() -> np.ndarray:
    """Zero-padded words with a space each, repeated as often as Zipf's law says."""
    rng = np.random.default_rng(0)
    ranks = np.arange(1, 8001)
    letter_weights = 1 / np.arange(4, 4 + len(LETTERS))
    words = rng.choice(LETTERS, (len(ranks), 16), p=letter_weights / letter_weights.sum())
    lengths = (1 + np.log(ranks) * 0.55 + rng.integers(4, size=len(ranks))).astype(int)
    words[np.arange(16) > lengths[:, None]] = 0
    words[ranks - 1, lengths] = ord(" ")
    weights = 1 / (ranks + 2.7) ** 1.3  # the exponent sets how well the text compresses
    return words[rng.choice(len(ranks), 1 << 16, p=weights / weights.sum()), : lengths.max() + 1]


def _prose(
    rng: np.random.Generator, lengths: np.ndarray, end: bytes
) -> tuple[np.ndarray, np.ndarray]:
    """Words cut into rows of the given lengths, and where each row starts."""
    ends = lengths.cumsum()
    stream = bytearray()
    while (missing := ends[-1] - len(stream)) > 0:
        picks = rng.integers(1 << 16, size=missing // 8 + 64, dtype=np.uint16)
        stream += _words().take(picks, axis=0).tobytes().translate(None, b"\0")
    text = np.frombuffer(stream, np.uint8)[: ends[-1]]
    _stamp(text, ends - 1, end)
    return text, ends - lengths


def _stamp(text: np.ndarray, places: np.ndarray, mark: bytes) -> None:
    for offset, byte in enumerate(mark):
        text[places + offset] = byte


def _spell(
    text: np.ndarray, places: np.ndarray, numbers: np.ndarray, alphabet: np.ndarray, width: int
) -> None:
    for offset in reversed(range(width)):
        numbers, digits = np.divmod(numbers, len(alphabet))
        text[places + offset] = alphabet[digits]


def _create(path: Path, level: int) -> IO[bytes]:
    match path.suffix:
        case ".gz":
            return gzip.GzipFile(path, "wb", level, mtime=0)
        case ".bz2":
            return bz2.open(path, "wb")
        case ".xz":
            return lzma.open(path, "wb", preset=level)
    return path.open("wb")


def _write(path: Path, blocks: Iterable[bytes | np.ndarray], level: int = 6) -> None:
    with _create(path, level) as file:
        file.writelines(map(bytes, blocks))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Write a corpus of two texts and embeddings.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--rows", type=int, default=8000, help="12 kB each (default: 8000)")
    arguments = parser.parse_args()
    write_corpus(arguments.folder, arguments.rows)
