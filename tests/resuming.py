"""A tiny job that journals like a long one."""

import json
import os
from functools import partial
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal import _machine
from rowdeal._names import MANIFEST, WORK_FOLDER
from rowdeal._output import journal
from tests.support import SEED, files_in, numbered_lines, read, read_lines, shrink, shuffled, write

LINES = numbered_lines(24_000)
MATRIX = np.arange(24_000 * 4, dtype="i4").reshape(-1, 4)
# Default budgets at which both columns spill, only the text does, and neither.
SMALL, MEDIUM, LARGE = 16 << 10, 520 << 10, 1 << 30
WORK = Path(f".out{WORK_FOLDER}")
shuffle = partial(rowdeal.shuffle, "in", "out", seed=SEED, shards=6)


@pytest.fixture
def corpus(here, monkeypatch):
    for part in range(4):
        rows = slice(6000 * part, 6000 * (part + 1))
        write(f"in/text.{part:04}.gz", LINES[rows])
        write(f"in/matrix.{part:04}.npy", MATRIX[rows])
    shrink(monkeypatch)
    monkeypatch.setattr("rowdeal._engine.cutting.PIECE_BYTES", 1 << 20)  # a task for each part
    monkeypatch.setattr(journal, "FIRST_WRITE_SECONDS", 0)
    monkeypatch.setattr(journal.Journal, "interval_seconds", 0)


@pytest.fixture
def machine(monkeypatch):
    def set_defaults(budget, threads=1):
        monkeypatch.setattr(_machine, "available_memory", lambda: 2 * budget)
        monkeypatch.setattr(_machine, "usable_cpus", lambda: threads)

    set_defaults(SMALL)
    return set_defaults


def assert_clean(*names):
    assert sorted(os.listdir()) == sorted(["in", *names])
    assert not list(Path().rglob(f"*{WORK_FOLDER}"))


def assert_shuffled(seed=SEED):
    assert read_lines(*sorted(Path("out").glob("text*"))) == shuffled(LINES, seed)
    matrix = np.concatenate([np.load(path) for path in sorted(Path("out").glob("matrix*"))])
    assert np.array_equal(matrix, shuffled(MATRIX, seed))
    rowdeal.verify("out")
    assert_clean("out")


def contents(out):
    """The decoded bytes of each visible file. Of a manifest, what no thread count changes."""
    if os.path.isfile(out):
        return {"": read(out)}
    names = [name for name in files_in(out) if not name.startswith(".")]
    return {name: _decoded(Path(out, name)) for name in names}


def _decoded(path):
    if path.name != MANIFEST:
        return read(path)
    return json.loads(path.read_text(), object_hook=lambda fields: fields | {"bytes": None})
