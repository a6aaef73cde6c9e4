"""Inputs of unusual shapes, which nothing was tuned to, each beside the best plain tool for it."""

import json
import subprocess
from functools import partial
from pathlib import Path

import numpy as np

from benches import generate, inputs, peers
from benches.commands import Command, shell
from benches.inputs import GB, LINES, Input
from benches.jobs import Job, shuffling
from benches.report import Target

AHEAD = Target(faster=1)


def _write_documents(path: Path, rows: int) -> None:
    """JSONL in Cyrillic letters, of very different lengths."""
    prose = path.with_name("prose.txt")
    generate.write_lines(prose, rows, mean=2000, pareto=True)
    cyrillic = {letter: 0x430 + at for at, letter in enumerate(generate.LETTERS.tolist())}
    with prose.open() as lines, path.with_suffix("").open("w", encoding="utf-8") as documents:
        for line in lines:
            print(
                json.dumps({"text": line.translate(cyrillic)}, ensure_ascii=False), file=documents
            )
    subprocess.run(["zstd", "-3", "-q", "--rm", path.with_suffix("")], check=True)


def _write_files(names: list[str], in_parts: bool, folder: Path, rows: int) -> None:
    folder.mkdir()
    each = max(1, rows // len(names)) if in_parts else rows
    for at, name in enumerate(names):
        generate.write_lines(folder / name, each, seed=at, mean=60)


def _write_wide_table(path: Path, rows: int) -> None:
    import pyarrow.parquet

    values = np.random.default_rng(0).random((100, rows), np.float32)
    table = pyarrow.table({f"x{at}": column for at, column in enumerate(values)})
    pyarrow.parquet.write_table(table, path, compression="zstd", row_group_size=122_880)


def _through(name: str, reader: str, writer: str, source: Input, target: str = "") -> Command:
    script = f'mkdir -p "$(dirname "$2{target}")"; {reader} | shuf | {writer} > "$2{target}"'
    return shell(f"shuf, {name}", script, source)


def jobs() -> list[Job]:
    ten = inputs.lines("ten.txt", 10)
    pareto = inputs.lines("skewed.txt", 4_000_000, pareto=True)
    one_gzip = inputs.lines("one.txt.gz", 4_000_000, level=1)
    huge_rows = inputs.matrix("huge-rows.bin", GB, 10_000_000)
    documents = Input("documents.jsonl.zst", 130_000, 3700, _write_documents)
    wide = Input("wide.parquet", 1_000_000, 2400, _write_wide_table)
    parts = [f"text.{at:04}.gz" for at in range(5000)]
    tiny_parts = Input("tiny-parts", 1_000_000, 60, partial(_write_files, parts, True))
    names = [f"text.{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
    columns = Input("many-columns", 80_000, 6000, partial(_write_files, names, False))
    igzip = 'igzip -c -T "$(nproc)"'
    one_byte = inputs.ONE_BYTE_LINES
    return [
        shuffling("shape_10_rows", ten, {peers.shuf(ten): Target()}, brief=True),
        shuffling("shape_1B_rows", one_byte, {peers.shuf(one_byte): AHEAD}),
        shuffling("shape_10MB_rows", huge_rows, {peers.numpy(huge_rows): AHEAD}),
        shuffling("shape_pareto", pareto, {peers.shuf(pareto): AHEAD}),
        shuffling(
            "shape_documents",
            documents,
            {_through("zstd", 'zstd -dc "$1"', "zstd -3 -T0", documents): AHEAD},
        ),
        shuffling(
            "shape_one_gzip",
            one_gzip,
            {_through("igzip", 'igzip -dc "$1"', igzip, one_gzip): AHEAD},
        ),
        shuffling(
            "shape_5000_gzips",
            tiny_parts,
            {_through("igzip", 'cat "$1"/* | igzip -dc', igzip, tiny_parts, "/text.gz"): AHEAD},
        ),
        shuffling("shape_100_columns", columns, {peers.numpy(columns): AHEAD}, "--aligned"),
        shuffling(
            "shape_100_fields",
            wide,
            {peers.polars_parquet(wide): AHEAD, peers.duckdb_parquet(wide): AHEAD},
        ),
        shuffling("shape_cold", LINES, {peers.shuf(LINES): AHEAD}, cold=True),
        shuffling("shape_1_thread", LINES, {peers.shuf(LINES): AHEAD}, "--threads=1"),
        shuffling("shape_16_threads", LINES, {peers.shuf(LINES): AHEAD}, "--threads=16"),
    ]
