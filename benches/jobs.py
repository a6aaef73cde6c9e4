"""Every timed command: what rowdeal runs, what it must write, and whom it must beat by how much."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from benches import inputs, peers
from benches.checks import Expected, dropped, shuffled, taken, unshuffled
from benches.commands import OUT, ROWDEAL, SEED, Command, python, rowdeal, shell, shuffle
from benches.inputs import CORPUS, CSV, LINES, PAIR, ROW_NUMBERS, Input
from benches.report import MIB, Target

Peers = dict[Command, Target]
NO_TARGET = Target()


@dataclass(frozen=True)
class Job:
    name: str
    command: Command
    expected: Expected
    peers: Peers = field(default_factory=dict)
    out_name: str | None = None  # the input's name by default
    cold: bool = False
    brief: bool = False  # milliseconds long: many rounds, and no GNU time in them
    memory_limit: int | None = None


def shuffling(
    name: str, source: Input, against: Peers, *flags: str, memory: int = 0, **options: object
) -> Job:
    """A shuffle of all rows. With `memory`, in MiB, the promised bound is a target too."""
    if memory:
        flags += ("--memory", f"{memory}M")
        options["memory_limit"] = (memory + 100) * MIB
    return Job(name, shuffle(source, *flags), shuffled(source), against, **options)


def verifying(name: str, source: Input, out_name: str, *flags: str) -> Job:
    making = replace(shuffle(source, *flags), name="rowdeal shuffle")
    command = replace(rowdeal("verify", OUT), before=making)
    return Job(name, command, shuffled(source), {making: Target(faster=1)}, out_name)


def all_jobs(corpus_script: Path | None) -> list[Job]:
    return [
        *_targets(corpus_script),
        *_parquet(),
        _cluster(),
        *_formats(),
        *_operations(),
        *_memory_bounds(),
    ]


def _targets(corpus_script: Path | None) -> list[Job]:
    script = {peers.script(corpus_script, CORPUS): Target(faster=10)} if corpus_script else {}
    polars = peers.polars_lines(LINES, peers.POLARS_SHUFFLE)
    gzip_pipelines = {
        peers.paste_shuf_cut("pigz", "-6", PAIR): Target(faster=5, size=1.04),
        peers.paste_shuf_cut("igzip", '-T "$(nproc)"', PAIR): Target(faster=1.5),
    }
    wide, narrow = inputs.COLD_WIDE, inputs.COLD_NARROW
    return [
        shuffling("A_corpus", CORPUS, script | {peers.numpy(CORPUS): Target(faster=4)}),
        shuffling(
            "B_lines", LINES, {peers.shuf(LINES): Target(faster=4), polars: Target(faster=3)}
        ),
        shuffling(
            "C_64M", LINES, {peers.duckdb_lines(LINES, "300MB"): Target(faster=3)}, memory=64
        ),
        shuffling("D_pair", PAIR, gzip_pipelines),
        shuffling(
            "E_zstd", inputs.ZSTD_LINES, {peers.zstd_alone(LINES): Target(within=1.6)}, "--level=3"
        ),
        *(
            shuffling(f"F_matrix_{width}", matrix, {peers.numpy(matrix): Target(faster=times)})
            for (width, matrix), times in zip(inputs.MATRICES.items(), (2, 2, 4), strict=True)
        ),
        shuffling("G_cold_wide", wide, {peers.cp(wide): Target(within=1.1)}, cold=True),
        shuffling(
            "G_cold_narrow", narrow, {peers.cp(narrow): Target(within=2.5)}, memory=512, cold=True
        ),
        shuffling("H_startup", inputs.FEW_LINES, {peers.BARE_PYTHON: Target(within=5)}, brief=True),
    ]


def _parquet() -> list[Job]:
    table = inputs.PARQUET_LINES
    in_memory = {
        peers.duckdb_parquet(table): Target(faster=1.5),
        peers.polars_parquet(table): NO_TARGET,
    }
    limited = {peers.duckdb_parquet(table, memory_limit="400MB"): Target(faster=2)}
    return [
        shuffling("O_parquet", table, in_memory),
        shuffling("O_parquet_400M", table, limited, memory=400),
    ]


def _cluster() -> Job:
    """The time includes starting and stopping the cluster."""
    code = f"""
import distributed, rowdeal
here = "127.0.0.1"
local = dict(host=here, dashboard_address=here + ":0", worker_dashboard_address=here + ":0")
with distributed.Client(n_workers=2, threads_per_worker=1, **local) as client:
    rowdeal.shuffle(source, out, seed={SEED}, executor=client)
"""
    parts = inputs.GZIP_PARTS
    alone = replace(shuffle(parts, "--threads=2"), name="one process")
    return Job(
        "cluster", python("rowdeal", code, parts), shuffled(parts), {alone: Target(within=1.3)}
    )


def _formats() -> list[Job]:
    tables = dict.fromkeys([peers.polars_csv(CSV), peers.duckdb_csv(CSV)], Target(faster=2))
    on_npy = replace(shuffle(inputs.NPY), name="rowdeal on .npy", out_name=inputs.NPY.name)
    npy = {on_npy: Target(within=1.1)}
    xz, bzip2, nul = inputs.XZ_LINES, inputs.BZIP2_LINES, inputs.NUL_LINES
    return [
        shuffling("format_csv", CSV, tables),
        shuffling("format_fvecs", inputs.FVECS, npy),
        shuffling("format_fbin", inputs.FBIN, npy),
        shuffling(
            "format_xz", xz, {peers.shuf_after("xz -dc -T0", xz): NO_TARGET}, out_name="a.txt"
        ),
        shuffling(
            "format_bzip2",
            bzip2,
            {peers.shuf_after("bzip2 -dc", bzip2): NO_TARGET},
            out_name="a.txt",
        ),
        shuffling("format_nul", nul, {peers.shuf(nul, "-z"): NO_TARGET}, "-z"),
    ]


def _operations() -> list[Job]:
    return [
        verifying("verify_corpus", CORPUS, "corpus"),
        verifying("verify_lines", LINES, "lines", "--shards=1"),
        Job(
            "head",
            shuffle(LINES, "-n", 1000),
            shuffled(LINES, head=1000),
            {peers.shuf(LINES, "-n", 1000): NO_TARGET},
        ),
        Job(
            "split",
            shuffle(LINES, "--split", "valid=500,train=rest"),
            shuffled(LINES, splits=("valid", "train")),
            {peers.shuf_and_split(LINES, head=500): NO_TARGET},
            out_name="splits",
        ),
        Job(
            "take_rows",
            rowdeal("take", LINES, "--rows", ROW_NUMBERS, "-o", OUT),
            taken(LINES, ROW_NUMBERS),
            {peers.polars_lines(LINES, peers.POLARS_TAKE, ROW_NUMBERS): NO_TARGET},
        ),
        Job(
            "take_drop",
            rowdeal("take", LINES, "--drop", ROW_NUMBERS, "-o", OUT),
            dropped(LINES, ROW_NUMBERS),
            {peers.polars_lines(LINES, peers.POLARS_DROP, ROW_NUMBERS): NO_TARGET},
        ),
        Job(
            "unshuffle",
            rowdeal("unshuffle", LINES, "--seed", SEED, "-o", OUT),
            unshuffled(LINES),
            {peers.polars_lines(LINES, peers.POLARS_UNSHUFFLE): NO_TARGET},
        ),
        Job(
            "stdin",
            shell("rowdeal", f'cat "$1" | "$3" shuffle --seed {SEED} > "$2"', LINES, ROWDEAL),
            shuffled(LINES),
            {peers.shuf_after("cat", LINES): NO_TARGET},
        ),
        Job(
            "python_api",
            python("rowdeal", f"import rowdeal; rowdeal.shuffle(source, out, seed={SEED})", LINES),
            shuffled(LINES),
            {peers.polars_lines(LINES, peers.POLARS_SHUFFLE): NO_TARGET},
        ),
    ]


def _memory_bounds() -> list[Job]:
    return [
        shuffling("memory_wide", inputs.BIG_WIDE, {}, memory=64),
        shuffling("memory_narrow", inputs.BIG_NARROW, {}, memory=64),
        shuffling("memory_gzip", inputs.BIG_GZIP, {}, memory=64),
        shuffling("memory_one_byte", inputs.ONE_BYTE_LINES, {}, memory=64),
        shuffling("memory_4M_lines", inputs.BIG_LINES, {}, memory=4),
        shuffling("memory_4M_pareto", inputs.BIG_PARETO, {}, memory=4),
    ]
