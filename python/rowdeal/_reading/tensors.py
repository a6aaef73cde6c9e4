"""Batches for torch, which is imported only once it is asked for."""

from __future__ import annotations

import sys
from collections import UserList
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal._arrow import is_table, table_values
from rowdeal._extras import import_extra
from rowdeal._reading.columns import by_row

if TYPE_CHECKING:
    from rowdeal._reading.columns import Batch


@cache
def torch() -> Any:
    return import_extra("torch", "torch")


def as_tensors(batch: dict[str, Any]) -> None:
    """Replaces each array of numbers with a tensor on the same memory, and tables with dicts."""
    for name, values in batch.items():
        if is_table(values):
            batch[name] = table_values(values)
            as_tensors(batch[name])
        elif isinstance(values, np.ndarray) and values.dtype.kind in "biufc":
            native = values if values.dtype.isnative else values.astype(values.dtype.newbyteorder())
            batch[name] = torch().from_numpy(native)


class Sample(dict[str, Any]):
    """One row. The type tells torch's `default_collate` to call `_collate`."""


class Samples(UserList[dict[str, Any]]):
    """A batch as the list of rows that a `collate_fn` expects.

    `default_collate` would only stack those rows again. So the list is made on first use, and
    while it has not been, collating hands over the batch as it was read.
    """

    _batch: Batch
    _first: Sample
    _as_read: list[tuple[str, Any]]
    _fields_as_read: str

    @classmethod
    def of(cls, batch: Batch) -> Samples:
        if collate := sys.modules.get("torch.utils.data._utils.collate"):
            collate.default_collate_fn_map[Sample] = _collate
        samples = cls.__new__(cls)
        if len(batch.rows):
            first = Sample({name: by_row(values[:1])[0] for name, values in batch.items()})
            samples._batch, samples._first = batch, first
            samples._as_read, samples._fields_as_read = [*first.items()], _fields(first)
        else:
            samples.data = []
        return samples

    @cached_property
    def data(self) -> list[dict[str, Any]]:  # type: ignore[override]
        rest = zip(*(by_row(values[1:]) for values in self._batch.values()), strict=True)
        return [self._first, *(Sample(zip(self._batch, row, strict=True)) for row in rest)]

    def __len__(self) -> int:
        return len(self.data if "data" in vars(self) else self._batch.rows)

    def __getitem__(self, key: Any) -> Any:
        return self._first if key == 0 and "data" not in vars(self) else self.data[key]

    def __iter__(self) -> Any:
        return iter(self.data)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self.data,)

    def untouched_batch(self) -> Batch | None:
        if "data" in vars(self) or len(self._first) != len(self._as_read):
            return None
        is_as_read = all(self._first.get(name) is value for name, value in self._as_read)
        return self._batch if is_as_read and _fields(self._first) == self._fields_as_read else None


def _fields(sample: Sample) -> str:
    """The row of a table is a copy, unlike that of an array, so its batch misses a change to it."""
    return repr([value for value in sample.values() if isinstance(value, dict)])


def _collate(samples: Any, *, collate_fn_map: Any) -> dict[str, Any]:
    if isinstance(samples, Samples) and (batch := samples.untouched_batch()):
        collated = dict(batch)
        as_tensors(collated)
        return collated
    return torch().utils.data.default_collate([dict(each) for each in samples])  # type: ignore[no-any-return]
