"""A shard's hash and batches in plain NumPy: the peer of target M, and an oracle for tests.

Like upstream, it loads both files on every call, takes a set difference for each batch, and hashes
an array of strings.
"""

import hashlib
import importlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np


def getShardHash(container: str, label: str, shard: int, until: int | None = None) -> str:
    rows, requested = _shard(container, label, shard)
    surviving = np.setdiff1d(rows[:until], requested)
    return hashlib.sha256(":".join(surviving.astype(str)).encode()).hexdigest()


def fetchShardBatch(
    container: str,
    label: str,
    shard: int,
    batch_size: int,
    dataset: str,
    offset: int = 0,
    until: int | None = None,
) -> Iterator[Any]:
    rows, requested = _shard(container, label, shard)
    path = Path(dataset)
    name = json.loads(path.read_text())["dataloader"]
    load = importlib.import_module(".".join([*path.parent.parts, name])).load
    rows = rows[offset:until]
    for start in range(0, len(rows), batch_size):
        yield load(np.setdiff1d(rows[start : start + batch_size], requested))


def _shard(container: str, label: str, shard: int) -> list[np.ndarray]:
    names = "splitfile.npy", f"requestfile:{label}.npy"
    return [np.load(Path("containers", container, n), allow_pickle=True)[shard] for n in names]
