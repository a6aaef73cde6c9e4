"""A drop-in for `sharded.py` of cleverhans-lab/machine-unlearning, with its names and hashes.

A container is the folder `containers/NAME/` below the working directory. Every call sees the
files as they are then. New projects are better served by `rowdeal.sisa`.
"""

import importlib
import importlib.util
import json
import os
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._errors import FormatError
from rowdeal._numbers import at_least
from rowdeal._shard_files import read_requests, read_split
from rowdeal._shard_rows import RowSet, hash_rows, sorted_batches

__all__ = ["fetchShardBatch", "fetchTestBatch", "getShardHash", "realSizeOfShard", "sizeOfShard"]


def sizeOfShard(container: object, shard: int) -> int:
    """The rows that the shard was dealt, forgotten ones included."""
    return len(read_split(f"containers/{container}")[shard])


def realSizeOfShard(container: object, label: object, shard: int) -> int:
    """The rows of the shard that no request under `label` names."""
    rows, requested = _shard(container, label, shard)
    return len(rows) - int(np.count_nonzero(requested.holds(rows)))


def getShardHash(container: object, label: object, shard: int, until: int | None = None) -> str:
    """The SHA-256, in hexadecimal, of what survives of the shard's first `until` rows."""
    rows, requested = _shard(container, label, shard)
    return hash_rows(rows[:until], requested)


def fetchShardBatch(
    container: object,
    label: object,
    shard: int,
    batch_size: int,
    dataset: str | os.PathLike[str],
    offset: int = 0,
    until: int | None = None,
) -> Iterator[Any]:
    """Yield `load(rows)` for each batch of the shard, from position `offset` up to `until`.

    Batches are cut first, and then lose their requested rows and are sorted. One that loses every
    row is skipped. `dataset` is the JSON file that names the module with `load`.
    """
    batch_size, offset = at_least(1, "batch_size", batch_size), at_least(0, "offset", offset)
    rows, requested = _shard(container, label, shard)
    load = _loader(os.fspath(dataset)).load
    stop = None if until is None else max(until, 0)
    for batch in sorted_batches(rows[offset:stop], batch_size, requested):
        yield load(batch)


def fetchTestBatch(dataset: str | os.PathLike[str], batch_size: int) -> Iterator[Any]:
    """Yield `load(rows, category="test")` for each batch of the test set, in order."""
    path, batch_size = os.fspath(dataset), at_least(1, "batch_size", batch_size)
    count, load = _field(path, "nb_test", int), _loader(path).load
    for start in range(0, count, batch_size):
        yield load(np.arange(start, min(start + batch_size, count)), category="test")


def _shard(container: object, label: object, shard: int) -> tuple[NDArray[Any], RowSet]:
    folder = f"containers/{container}"
    split = read_split(folder)
    return split[shard], RowSet(read_requests(folder, label, len(split))[shard])


def _field(dataset: str, name: str, kind: type) -> Any:
    with open(dataset, "rb") as file:
        try:
            fields = json.load(file)
        except ValueError as error:
            raise FormatError(f"{dataset} is not valid JSON: {error}") from None
    if not isinstance(fields, dict) or not isinstance(fields.get(name), kind):
        raise FormatError(f"{dataset} needs a field {name!r} of type {kind.__name__}")
    return fields[name]


def _loader(dataset: str) -> ModuleType:
    """The module that the dataset file names: by its dotted path, or else the file beside it.

    The dotted path fails for an absolute path, and where an installed package is also called
    `datasets`.
    """
    name = _field(dataset, "dataloader", str)
    dotted = ".".join([*dataset.split("/")[:-1], name])
    path = os.path.realpath(os.path.join(os.path.dirname(dataset), f"{name}.py"))
    if path in sys.modules:
        return sys.modules[path]
    if not dotted.startswith("."):
        try:
            return importlib.import_module(dotted)
        except ModuleNotFoundError as error:
            if not f"{dotted}.".startswith(f"{error.name}."):
                raise  # the module was found, and one of its own imports was not
    spec = importlib.util.spec_from_file_location(path, path)
    assert spec, "the path ends in .py"
    assert spec.loader
    module = sys.modules[path] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[path]
        raise
    return module
