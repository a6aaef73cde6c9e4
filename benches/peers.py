"""What people use instead of rowdeal, each in its best ordinary form."""

import sys
from pathlib import Path

from benches import numpy_path
from benches.commands import OUT, Command, python, shell
from benches.inputs import Input

BARE_PYTHON = Command("bare Python", (sys.executable, "-c", "pass"))


def numpy(source: Input) -> Command:
    dim = ("--dim", source.dim) if source.dim else ()
    return Command("NumPy", (sys.executable, numpy_path.__file__, source, OUT, *dim))


def script(path: Path, source: Input) -> Command:
    return Command("script", (sys.executable, path, source, OUT))


def cp(source: Input) -> Command:
    return Command("cp", ("cp", "--reflink=never", source, OUT))


def zstd_alone(source: Input) -> Command:
    return Command("zstd -3 alone", ("zstd", "-3", "-T0", "-q", source, "-o", OUT))


def shuf(source: Input, *flags: object) -> Command:
    return Command("shuf", ("shuf", *flags, source, "-o", OUT))


def shuf_after(reader: str, source: Input) -> Command:
    return shell(f"{reader.split()[0]} | shuf", f'{reader} "$1" | shuf > "$2"', source)


def shuf_and_split(source: Input, head: int) -> Command:
    """`head` reads ahead on a pipe, so the shell's own `read` takes the first rows."""
    first = f'for _ in $(seq {head}); do IFS= read -r line; printf "%s\\n" "$line"; done'
    parts = f'{first} > "$2/valid/lines.txt"; cat > "$2/train/lines.txt"'
    return shell("shuf", f'mkdir -p "$2"/{{valid,train}}; shuf "$1" | {{ {parts}; }}', source)


def paste_shuf_cut(program: str, flags: str, pair: Input) -> Command:
    # Descriptor 3 feeds the second column: Bash would not wait for a `>(...)`.
    pipeline = f"""
        export LC_ALL=C; mkdir "$2"
        {{
            paste <({program} -dc "$1/pair.de.gz") <({program} -dc "$1/pair.en.gz") | shuf |
                tee /dev/fd/3 | cut -f1 | {program} -c {flags} > "$2/pair.de.gz"
        }} 3>&1 | cut -f2 | {program} -c {flags} > "$2/pair.en.gz"
    """
    return shell(f"shuf, {program}", pipeline, pair)


def polars_lines(source: Input, step: str, *more: Input) -> Command:
    """Read lines as `frame`, replace it in `step`, and write it."""
    code = f"""
import polars as pl
frame = pl.read_lines(source)
{step}
frame.write_csv(out, include_header=False, quote_style="never")
"""
    return python("Polars", code, source, *more)


POLARS_SHUFFLE = "frame = frame.sample(fraction=1, shuffle=True, seed=0)"
POLARS_TAKE = "import numpy as np; frame = frame[np.load(more[0])]"
POLARS_DROP = """
import numpy as np
keep = np.ones(len(frame), bool)
keep[np.load(more[0])] = False
frame = frame.filter(keep)
"""
POLARS_UNSHUFFLE = """
import numpy as np
inverse = np.empty(len(frame), int)
inverse[np.random.default_rng(0).permutation(len(frame))] = np.arange(len(frame))
frame = frame[inverse]
"""


def polars_csv(source: Input) -> Command:
    """Fields stay text, which spares parsing and printing the numbers."""
    code = f"""
import polars as pl
frame = pl.read_csv(source, infer_schema=False)
{POLARS_SHUFFLE}
frame.write_csv(out)
"""
    return python("Polars", code, source)


def duckdb_lines(source: Input, memory_limit: str) -> Command:
    dialect = "header false, delim '\t', quote '', escape ''"
    reading = "header=false, delim='\t', quote='', escape='', columns={'line': 'VARCHAR'}"
    reading = f"read_csv($1, {reading}, auto_detect=false)"
    return _duckdb(source, reading, f"format csv, {dialect}", memory_limit=memory_limit)


def duckdb_csv(source: Input) -> Command:
    reading = """read_csv($1, header=true, all_varchar=true, quote='"', escape='"')"""
    return _duckdb(source, reading, "format csv, header")


def duckdb_parquet(source: Input, **config: str) -> Command:
    writing = "format parquet, compression zstd, compression_level 3"
    return _duckdb(source, "read_parquet($1)", writing, **config)


def polars_parquet(source: Input) -> Command:
    code = f"""
import polars as pl
frame = pl.read_parquet(source)
{POLARS_SHUFFLE}
frame.write_parquet(out, compression="zstd", compression_level=3)
"""
    return python("Polars", code, source)


def polars_feather(source: Input) -> Command:
    code = f"""
import polars as pl
frame = pl.read_ipc(source)
{POLARS_SHUFFLE}
frame.write_ipc(out, compression="lz4", compat_level=pl.CompatLevel.oldest())
"""
    return python("Polars", code, source)


def _duckdb(source: Input, reading: str, writing: str, **config: str) -> Command:
    query = f"COPY (FROM {reading} ORDER BY random()) TO $2 ({writing})"
    code = f"""
import duckdb
config = {config!r} | {{"temp_directory": out + ".spill"}}
duckdb.connect(config=config).execute({query!r}, [source, out])
"""
    return python("DuckDB", code, source)
