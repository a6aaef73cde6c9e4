"""Ways to run rowdeal, and plain-Python oracles for what it should write."""

import bz2
import csv
import gzip
import io
import lzma
import os
import resource
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
import zstandard

import rowdeal
from rowdeal._engine import counting, cutting, plan
from rowdeal._numbers import KiB

COMMAND = [sys.executable, "-m", "rowdeal"]
SEED = 7
# No column fits this budget, however small, and a row may still take 4 KiB.
SPILLING = "16K"

COMPRESSORS = {
    ".gz": lambda data: gzip.compress(data, 1),
    ".zst": zstandard.ZstdCompressor(1, write_checksum=True).compress,
    ".xz": lambda data: lzma.compress(data, preset=0),
    ".bz2": lambda data: bz2.compress(data, 1),
}
_DECOMPRESSORS = {
    ".gz": gzip.decompress,
    ".zst": lambda data: zstandard.ZstdDecompressor().decompress(data, allow_extra_data=False),
    ".xz": lzma.decompress,
    ".bz2": bz2.decompress,
}


def cli(*arguments, status=0, input=b"", limits=None, prefix=(), **options):
    """Runs the command and checks its exit status, unless that is None.

    `limits` are resource limits such as `{"NOFILE": 64}`. Stdout is bytes, and stderr is text.
    """

    def set_limits():
        for name, limit in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (limit, limit))

    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    if "stdin" not in options:
        streams["input"] = input
    if limits:
        # A size limit would leave truncated bytecode, which breaks every later command.
        options["env"] = {**options.get("env", os.environ), "PYTHONDONTWRITEBYTECODE": "1"}
    done = subprocess.run(
        [*prefix, *COMMAND, *map(str, arguments)],
        preexec_fn=set_limits if limits else None,
        **{"timeout": 120, **streams, **options},
    )
    done.stderr = os.fsdecode(done.stderr or b"")
    assert "Traceback" not in done.stderr, done.stderr
    assert status in (None, done.returncode), f"exit status {done.returncode}: {done.stderr}"
    return done


def arguments_for(command, first, second=None, **options):
    """The command line that says the same as `rowdeal.COMMAND(first, second, **options)`."""
    words = [command, *_each(first)]
    if second is not None:
        words += ["--against" if command == "verify" else "-o", *_each(second)]
    for key, value in options.items():
        flag = "-n" if key == "n" else "--" + key.replace("_", "-")
        if isinstance(value, bool):
            words += [flag] if value else ["--no-header"] * (key == "header")
        elif isinstance(value, dict):
            words += [f"{flag}={name}={each}" for name in value for each in _each(value[name])]
        elif value is not None:
            words += [word for each in _each(value) for word in (flag, each)]
    return list(map(str, words))


def _each(value):
    return [] if value is None else value if isinstance(value, list | tuple) else [value]


class Route(NamedTuple):
    """One way through the product. The `route` fixture pushes a test down each."""

    interface: str
    spills: bool
    threads: int

    def __str__(self):
        return f"{self.interface}-{'spill' if self.spills else 'memory'}-{self.threads}"

    def run(self, command, first, second=None, **options):
        """Like `rowdeal.COMMAND(first, second, **options)`, without a result."""
        options = self._resources() | options
        if self.interface == "cli":
            cli(*arguments_for(command, first, second, **options))
        else:
            getattr(rowdeal, command)(first, second, **options)

    def shuffle(self, src, out, **options):
        self.run("shuffle", src, out, **{"seed": SEED, **options})

    def refusal(self, error, command, first, second=None, **options):
        """The message of a run that must fail with `error` and change no file below here."""
        options, before = self._resources() | options, snapshot()
        if self.interface == "cli":
            words = arguments_for(command, first, second, **options)
            message = cli(*words, "--quiet", status=2 if error is ValueError else 1).stderr
        else:
            with pytest.raises(error) as raised:
                getattr(rowdeal, command)(first, second, **options)
            message = str(raised.value)
        assert snapshot() == before
        return message

    def _resources(self):
        return {"memory": SPILLING if self.spills else "1G", "threads": self.threads}


ROUTES = [
    Route("python", spills=False, threads=1),
    Route("python", spills=True, threads=8),
    Route("cli", spills=False, threads=8),
    Route("cli", spills=True, threads=2),
]


def shrink(monkeypatch):
    """Lets kilobytes take the paths of gigabytes: many pieces, runs and buckets. Not in the CLI."""
    monkeypatch.setattr(cutting, "PIECE_BYTES", 8 * KiB)
    monkeypatch.setattr(counting, "_SMALLEST_TASK", 32 * KiB)
    monkeypatch.setattr(plan, "BUCKET_BYTES", 4 * KiB)
    monkeypatch.setattr(plan, "RUN_BYTES", 16 * KiB)
    monkeypatch.setattr(plan, "_GOOD_EXTENT", 256)
    monkeypatch.setattr(plan, "_SMALLEST_EXTENT", 64)
    monkeypatch.setattr(plan, "_TASK_BYTES", 16 * KiB)


def as_csv(records, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(records)
    return text.getvalue().encode()


def save(path, stored):
    """Saves bytes as they are, whatever `path` says."""
    with open(path, "wb") as file:
        file.write(stored)
    return path


def write(path, content):
    """Saves bytes, rows (as lines) or an array, in the format and codec that `path` names."""
    path = Path(path)
    if isinstance(content, list):
        content = joined(content)
    elif isinstance(content, np.ndarray):
        content = npy_bytes(content) if ".npy" in path.suffixes else content.tobytes()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(COMPRESSORS.get(path.suffix.lower(), bytes)(content))
    return path


def read(path):
    """The decoded bytes of a file."""
    return _DECOMPRESSORS.get(Path(path).suffix.lower(), bytes)(Path(path).read_bytes())


def read_lines(*paths):
    """The lines of output files, without the LF that each must have."""
    *lines, unended = b"".join(map(read, paths)).split(b"\n")
    assert not unended
    return lines


def joined(rows, end=b"\n"):
    return b"".join(row + end for row in rows)


def npy_bytes(array, version=None):
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version)
    return file.getvalue()


def numbered_lines(count, tag="row"):
    return [f"{tag} {row} {'x' * (row % 13)}".encode() for row in range(count)]


def shuffled(rows, seed=SEED):
    """A list or an array, in the order that every shuffle promises."""
    order = np.asarray(rowdeal.Permutation(len(rows), seed))
    return rows[order] if isinstance(rows, np.ndarray) else [rows[row] for row in order.tolist()]


def files_in(folder):
    """The paths of all files below `folder`, hidden ones too, relative to it and sorted."""
    paths = (path for path in Path(folder).rglob("*") if path.is_file())
    return sorted(str(path.relative_to(folder)) for path in paths)


def snapshot(folder="."):
    """Differs once anything below `folder` is added, removed or written to."""
    return {
        str(path): (path.stat().st_size, path.stat().st_mtime_ns) if path.is_file() else None
        for path in Path(folder).rglob("*")
    }
