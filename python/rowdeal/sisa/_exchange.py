"""To and from the `containers/NAME/` folders that `rowdeal.sharded` reads."""

from __future__ import annotations

import os
from itertools import accumulate
from typing import TYPE_CHECKING

import numpy as np

from rowdeal import _shard_files as files
from rowdeal._errors import FormatError
from rowdeal._numbers import at_least
from rowdeal._shard_rows import distinct
from rowdeal.sisa._deal import Deal, upstream_cells

if TYPE_CHECKING:
    from pathlib import Path

    from rowdeal._shard_rows import Rows


def read(folder: str, slices: int, rows: int | None) -> tuple[Deal, dict[str, Rows]]:
    """The deal, sliced as upstream's trainer does it, and the requested rows of each label."""
    slices, split = at_least(1, "slices", slices), list(files.read_split(folder))
    name = os.path.join(folder, files.SPLIT_FILE)
    if not any(map(len, split)):
        raise FormatError(f"{name} holds no rows")
    dealt = np.concatenate(split, dtype=np.int64, casting="unsafe")
    least = int(dealt.max()) + 1
    rows = least if rows is None else at_least(least, "rows", rows)
    times = np.bincount(dealt, minlength=rows)
    if times.max() > 1:
        raise FormatError(f"{name} holds row {times.argmax()} more than once")
    order = np.concatenate([dealt, np.flatnonzero(times == 0)])
    bounds = upstream_cells([0, *accumulate(map(len, split))], slices)

    requests = {}
    for label in files.labels_in(folder):
        # A row that is listed under the wrong shard was still asked for.
        listed = list(files.read_requests(folder, label, len(split)))
        requests[label] = distinct(np.concatenate(listed, dtype=np.int64, casting="unsafe"))
        for row in requests[label][(requests[label] < 0) | (requests[label] >= rows)][:1]:
            raise FormatError(
                f"{os.path.join(folder, files.REQUEST_FILE.format(label))} names row {row}, "
                f"which is out of range for {rows:,} rows"
            )
    is_contiguous = np.array_equal(order, np.arange(rows))
    return Deal(rows, slices, bounds, None if is_contiguous else order), requests


def write(folder: Path, deal: Deal, requests: dict[str, Rows]) -> None:
    shards = range(deal.shards)
    split = [deal.dealt(shard, 0, deal.slices - 1) for shard in shards]
    files.write_lists(os.fspath(folder / files.SPLIT_FILE), split)
    for label, rows in requests.items():
        owners = deal.cells(rows) // deal.slices
        path = folder / files.REQUEST_FILE.format(label)
        files.write_lists(os.fspath(path), [rows[owners == shard] for shard in shards])
    for name in ("cache", "outputs", "times"):  # upstream's scripts expect these
        (folder / name).mkdir()
    (folder / "times" / "null.time").write_text("0\n")
