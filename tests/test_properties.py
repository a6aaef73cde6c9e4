"""For random datasets and settings, each job writes the rows that plain Python picks."""

import csv
import io
import random
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import pytest

import rowdeal
from rowdeal._engine import plan
from tests.support import SPILLING, joined, npy_bytes, read, shrink, shuffled, write

CASES = range(25)
CODECS = ["", "", "", ".gz", ".gz", ".zst", ".xz", ".bz2"]
NOT_LF = bytes.maketrans(b"\n", b"\r")


class Column(NamedTuple):
    name: str
    suffix: str
    rows: list[bytes]  # with their ends
    width: int = 0

    def file(self, rows):
        """The bytes of a part with these rows, or of the array that it must hold."""
        body = b"".join(rows)
        if self.suffix == ".npy":
            return npy_bytes(np.frombuffer(body, "u1").reshape(len(rows), self.width))
        if self.suffix == ".u8bin":
            return np.array([len(rows), self.width], "<u4").tobytes() + body
        return b"a,b\r\n" * (self.suffix == ".csv") + body

    def holds(self, path, rows):
        data = read(path)
        if self.suffix == ".npy":
            data = npy_bytes(np.load(io.BytesIO(data)))
        return data == self.file(rows)


def random_column(rng, name, count):
    suffix = rng.choice([".txt", ".txt", ".txt", ".csv", ".npy", ".bin", ".bvecs", ".u8bin"])
    if suffix == ".txt":
        scale = rng.choice([0, 2, 30])
        sizes = [min(int(scale * (rng.paretovariate(1.2) - 1)), 4000) for _ in range(count)]
        rows = [rng.randbytes(size).translate(NOT_LF) + b"\n" for size in sizes]
        return Column(name, suffix, [b"first\n", *rows[1:]][:count])
    if suffix == ".csv":
        rows = []
        for row in range(count):
            cell = "".join(rng.choices('ab ,"\n\r', k=rng.randrange(9)))
            csv.writer(text := io.StringIO()).writerow([row, cell])
            rows.append(text.getvalue().encode())
        return Column(name, suffix, rows)
    width = 12 if suffix == ".bin" else rng.choice([1, 2, 4, 7, 8, 16, 33, 256])
    prefix = width.to_bytes(4, "little") if suffix == ".bvecs" else b""
    return Column(name, suffix, [prefix + rng.randbytes(width) for _ in range(count)], width)


class Case:
    """A dataset in the folder `in`, and a source of settings to run a job with."""

    def __init__(self, label, monkeypatch):
        rng = self.rng = random.Random(label)
        self.count = rng.choice([0, 1, 2, rng.randrange(300), *rng.choices(range(6000), k=4)])
        self.seed = rng.choice([0, 2**64 - 1, rng.getrandbits(64), rng.getrandbits(8)])
        self.order = shuffled(range(self.count), self.seed)
        self.columns = [random_column(rng, name, self.count) for name in "abc"[: rng.randint(1, 3)]]
        self.is_aligned = len(self.columns) > 1
        cuts = {parts: self.bounds(parts) for parts in (1, 2, 5)}
        for column in self.columns:
            self.save("in", column, cuts[rng.choice(list(cuts))])
        if rng.random() < 0.8:
            shrink(monkeypatch)
            monkeypatch.setattr(plan, "WIDE_ROW", rng.choice([16, 8192]))
            monkeypatch.setattr(plan, "MOST_BUCKETS", rng.choice([2, 1000]))
            monkeypatch.setattr(plan, "LARGEST_BUCKET", rng.choice([8 << 10, 1 << 30]))

    def bounds(self, parts):
        return [0, *sorted(self.rng.choices(range(self.count + 1), k=parts - 1)), self.count]

    def save(self, folder, column, bounds):
        codec = self.rng.choice(CODECS)
        for index, (start, stop) in enumerate(pairwise(bounds)):
            rows = column.rows[start:stop]
            data = column.file(rows)
            if column.suffix == ".txt" and rows[-1:] != [b"\n"] and self.rng.random() < 0.3:
                data = data.removesuffix(b"\n")
            write(f"{folder}/{column.name}.{index:02}{column.suffix}{codec}", data)

    def resources(self):
        memory = self.rng.choice([SPILLING, SPILLING, "100K", "400K", "1G"])
        return {"memory": memory, "threads": self.rng.choice([1, 2, 3, 8])}

    def options(self):
        """All but how to read the input, which an earlier output records."""
        rng = self.rng
        sharding = [{}, {"shards": rng.randint(1, 6)}, {"rows_per_shard": self.count // 4 + 1}]
        compress = rng.choice([None, None, "none", "gz", "zst"])
        return {**self.resources(), **rng.choice(sharding), "compress": compress}

    def reading(self):
        has_raw = any(column.suffix == ".bin" for column in self.columns)
        # Random bytes may look like anything.
        has_lines = any(column.suffix == ".txt" for column in self.columns)
        format = {"*.txt": "lines"} if has_lines else None
        return {"aligned": self.is_aligned, "dim": 3 if has_raw else None, "format": format}

    def check(self, result, picked, columns=None):
        """Returns the rows of each part."""
        columns = columns or self.columns
        part_rows = [part["rows"] for part in rowdeal.info(result.out)["columns"][0]["parts"]]
        assert result.rows == sum(part_rows) == len(picked)
        paths, bounds = iter(result.files), list(pairwise(accumulate(part_rows, initial=0)))
        for column in columns:
            for start, stop in bounds:
                assert column.holds(next(paths), [column.rows[row] for row in picked[start:stop]])
        if numbers := [np.load(path).tolist() for path in paths]:
            assert numbers == [picked[start:stop] for start, stop in bounds]
        assert rowdeal.verify(result.out, **self.resources()).rows == len(picked)
        return part_rows


@pytest.fixture(params=CASES)
def case(request, here, monkeypatch):
    return Case(request.node.name, monkeypatch)


def test_shuffle_and_back(case):
    options = case.options()
    result = rowdeal.shuffle("in", "out", seed=case.seed, **options, **case.reading())
    part_rows = case.check(result, case.order)
    if "shards" in options:
        assert len(part_rows) == options["shards"]
        assert max(part_rows) - min(part_rows) <= 1
    elif "rows_per_shard" in options:
        assert set(part_rows[:-1]) <= {options["rows_per_shard"]}
        assert part_rows[-1] <= options["rows_per_shard"]
    rowdeal.verify("out", "in", **case.resources(), aligned=case.is_aligned)
    case.check(rowdeal.unshuffle("out", "back", **case.options()), list(range(case.count)))


def test_sample_split_and_a_later_column(case):
    n = case.rng.choice([None, case.rng.randint(0, case.count + 9)])
    picked = case.order[:n]
    first, percent = case.rng.randint(0, len(picked) // 2), case.rng.randint(0, 50)
    split = case.rng.choice([None, {"x": first, "rest": "rest", "y": f"{percent}%"}])
    options = {"seed": case.seed, "n": n, "split": split, **case.options(), **case.reading()}
    result = rowdeal.shuffle("in", "out", row_numbers=True, **options)
    part_rows = case.check(result, picked)
    assert len(result.files) == len(part_rows) * (len(case.columns) + 1)
    if split:
        sizes = [rowdeal.verify(f"out/{name}").rows for name in ("x", "y")]
        assert sizes == [first, len(picked) * percent // 100]

    later = Column("z", ".txt", [b"%d\n" % row for row in range(case.count)])
    case.save("later", later, case.bounds(3))
    result = rowdeal.shuffle("later", "like", like="out", **case.resources())
    assert case.check(result, picked, [later]) == part_rows


def test_take_and_drop(case):
    rng, rows = case.rng, range(case.count)
    pool = rng.choice([rows, rows[:3], rows[-50:]])
    listed = rng.choices(pool, k=rng.choice([0, 5, 2 * case.count])) if rows else []
    given = rng.choice(
        [
            listed,
            write("rows.npy", np.array(listed, rng.choice(["<i8", ">u4", "i2"]))),
            write("rows.txt.gz", joined(b"%d" % row for row in listed)),
        ]
    )
    options = {**case.options(), **case.reading(), "row_numbers": rng.random() < 0.5}
    case.check(rowdeal.take("in", "taken", rows=given, **options), listed)
    case.check(rowdeal.take("in", "kept", drop=given, **options), sorted({*rows} - {*listed}))
