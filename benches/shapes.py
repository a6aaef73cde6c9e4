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
AS_SMALL = Target(faster=1, size=1)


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


def _write_xz_blocks(path: Path, rows: int) -> None:
    generate.write_lines(path.with_suffix(""), rows)
    subprocess.run(["xz", "-1", "-T2", path.with_suffix("")], check=True)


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
    one_group = partial(inputs.write_table, row_group_size=LINES.rows)
    one_group = Input("one-group.parquet", LINES.rows, 120, one_group)
    feather = Input("lines.feather", LINES.rows, 120, inputs.write_table)
    xz_blocks = Input("blocks.txt.xz", 1_000_000, 120, _write_xz_blocks)
    names = [f"text.{a}{b}" for a in "abcdefghij" for b in "abcdefghij"]
    columns = Input("many-columns", 80_000, 6000, partial(inputs.write_files, names, False))
    igzip = 'igzip -c -T "$(nproc)"'
    one_byte, tiny_parts = inputs.ONE_BYTE_LINES, inputs.TINY_PARTS
    joined = _through("igzip", 'cat "$1"/* | igzip -dc', igzip, tiny_parts, "/text.gz")
    split = 'mkdir "$2"; shuf "$1" | split -l 500 -d -a4 --additional-suffix=.txt - "$2/lines."'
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
            "shape_xz_blocks",
            xz_blocks,
            {peers.shuf_after("xz -dc -T0", xz_blocks): AHEAD},
            out_name="a.txt",
        ),
        shuffling("shape_5000_gzips", tiny_parts, {joined: AS_SMALL}),
        shuffling("shape_5000_gzips_level_1", tiny_parts, {joined: AS_SMALL}, "--level=1"),
        shuffling(
            "shape_8000_shards",
            LINES,
            {shell("shuf, split", split, LINES): AHEAD},
            "--rows-per-shard=500",
            out_name="shards",
        ),
        shuffling(
            "shape_one_row_group",
            one_group,
            {peers.polars_parquet(one_group): AHEAD, peers.duckdb_parquet(one_group): AHEAD},
        ),
        shuffling("shape_feather", feather, {peers.polars_feather(feather): AHEAD}),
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
