"""A transformed dataset, computed once and kept in memory, in mapped files or on a device."""

import math
from collections.abc import Callable, Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np

import rowdeal
from rowdeal._arrays import as_array, is_tensor
from rowdeal._arrow import field_values, is_field, is_table
from rowdeal._errors import AlignmentError, BudgetError, FormatError
from rowdeal._extras import import_extra
from rowdeal._formats import npy
from rowdeal._machine import available_memory
from rowdeal._numbers import at_least, show_size
from rowdeal._output.drafts import PathLike, published
from rowdeal.splits._batches import fields, indexed, read

Transform = Callable[[Any], Any]
Columns = dict[Any, Any]


def cached(
    dataset: Any,
    transform: Transform | Mapping[Any, Transform] | None = None,
    device: Any = None,
    *,
    path: PathLike | None = None,
    overwrite: bool = False,
    batch_size: int = 256,
) -> Any:
    """Runs `transform` over `dataset` once, a batch at a time, and keeps the result.

    An array gives an array; named columns give a `rowdeal.Dataset`; rows that are tuples give a
    torch dataset of tuples. On a device, the first two give a tensor and a `StackDataset`.

    Args:
        dataset: An array, a dict of arrays, a `rowdeal.Dataset` or a map-style torch dataset.
        transform: A function of a batch, or one for each column in a dict. Where rows are tuples,
            a lone function gets their first field, as in torchvision.
        device: A torch device to hold the result.
        path: Write the result here and map it: a .npy file for an array, or else a folder of them.
        overwrite: Replace an earlier result at `path`.
    """
    if device is not None and path is not None:
        raise ValueError("the result goes to a device or to a path, not to both")
    dataset, batch_size = indexed(dataset), at_least(1, "batch_size", batch_size)
    rows = len(dataset)
    if not rows and not (hasattr(dataset, "__array__") or isinstance(dataset, rowdeal.Dataset)):
        raise ValueError("the dataset is empty, so the shape of its rows is unknown")
    batches = _transformed(dataset, transform, batch_size)
    if path is not None:
        with published(path, overwrite=overwrite) as draft:
            files = _write(batches, rows, draft)
        # Read-only, since the system refuses a private, writable map that is larger than memory.
        columns = {key: np.load(Path(path, name), mmap_mode="r") for key, name in files.items()}
    else:
        columns = _in_memory(batches, rows) if device is None else _on(device, batches, rows)

    if None in columns:
        return columns[None]
    if all(isinstance(key, str) for key in columns):
        if device is None:
            return rowdeal.Dataset(columns)
        return import_extra("torch.utils.data", "torch").StackDataset(**columns)
    if path is not None:
        return MappedTuples(columns)
    tensors = (_tensor(*item) for item in columns.items())
    return import_extra("torch.utils.data", "torch").TensorDataset(*tensors)


class MappedTuples:
    """As torch's `TensorDataset`, which would need its files to be writable."""

    def __init__(self, columns: Columns) -> None:
        self._dataset = rowdeal.Dataset({str(key): values for key, values in columns.items()})

    def __len__(self) -> int:
        return len(self._dataset)

    def __getitem__(self, row: Any) -> tuple[Any, ...]:
        return tuple(_tensor(key, np.asarray(own)) for key, own in self._dataset[row].items())


def _transformed(dataset: Any, transform: Any, size: int) -> Iterator[tuple[slice, Columns]]:
    """Batches, each checked against the first, since storing one would cast or broadcast it."""
    expected = None
    for start in range(0, max(len(dataset), 1), size):
        stop = min(start + size, len(dataset))
        made = fields(_applied(transform, read(dataset, start, stop)))
        if not made:
            raise ValueError("the transform gave no columns")
        columns = {key: _checked(key, values, stop - start) for key, values in made.items()}
        found = {key: _row_type(values) for key, values in columns.items()}
        if found != (expected := expected or found):
            raise FormatError(f"rows from {start:,} came out as {found}, not as {expected}")
        yield slice(start, stop), columns


def _applied(transform: Any, batch: Any) -> Any:
    if transform is None:
        return batch
    if not isinstance(transform, Mapping):
        return (transform(batch[0]), *batch[1:]) if isinstance(batch, tuple) else transform(batch)
    columns = fields(batch)
    for key, function in transform.items():
        if key not in columns:
            raise ValueError(f"there is no column {key!r} to transform, only {list(columns)}")
        columns[key] = function(columns[key])
    return columns


def _checked(key: Any, values: Any, rows: int) -> Any:
    if is_table(values):
        raise TypeError(
            f"{_name(key)} is a table; have the transform give each field that you need as a column"
        )
    values = field_values(values) if is_field(values) else values
    if is_tensor(values):
        values = values.detach()
    elif not (isinstance(values, list) and all(isinstance(row, str | bytes) for row in values)):
        values = np.asarray(values)
        if values.dtype.hasobject:
            raise TypeError(f"{_name(key)} holds Python objects; transform them into numbers")
    count = len(values) if getattr(values, "ndim", 1) else "no"
    if count != rows:
        raise AlignmentError(f"{_name(key)} came out with {count} rows for a batch of {rows}")
    return values


def _row_type(values: Any) -> str:
    return "text" if isinstance(values, list) else f"{values.dtype}{list(values.shape[1:])}"


def _in_memory(batches: Iterator[tuple[slice, Columns]], rows: int) -> Columns:
    first = next(batches)
    arrays = {key: as_array(own) for key, own in first[1].items() if not isinstance(own, list)}
    _check_fits(arrays, rows)
    columns: Columns = {
        key: np.empty((rows, *arrays[key].shape[1:]), arrays[key].dtype) if key in arrays else []
        for key in first[1]
    }
    for place, batch in chain([first], batches):
        for key, values in batch.items():
            columns[key][place] = as_array(values) if key in arrays else values
    return columns


def _on(device: Any, batches: Iterator[tuple[slice, Columns]], rows: int) -> Columns:
    device = import_extra("torch", "torch").device(device)
    columns: Columns = {}
    for place, batch in batches:
        tensors = {key: _tensor(key, values) for key, values in batch.items()}
        if not columns and device.type == "cpu":
            _check_fits(tensors, rows)
        for key, tensor in tensors.items():
            if key not in columns:
                columns[key] = tensor.new_empty((rows, *tensor.shape[1:]), device=device)
            columns[key][place] = tensor
    return columns


def _write(batches: Iterator[tuple[slice, Columns]], rows: int, draft: Path) -> dict[Any, str]:
    """Returns each column's file. Writing through a map would crash on a full disk."""
    files: dict[Any, str] = {}
    for place, batch in batches:
        for key, values in batch.items():
            array = np.ascontiguousarray(as_array(_numeric(key, values)))
            if place.start == 0:
                files[key] = "" if key is None else _file_name(key)
                (draft / files[key]).parent.mkdir(exist_ok=True)
                with (draft / files[key]).open("xb") as file:
                    file.write(npy.header(array.dtype, (rows, *array.shape[1:])))
            with (draft / files[key]).open("ab") as file:
                file.write(array.reshape(-1).view(np.uint8).data)
    return files


def _file_name(key: Any) -> str:
    # A leading dot would hide the file from `rowdeal.open`.
    stem = quote(str(key).removesuffix(".npy"), safe="")
    return (stem.replace(".", "%2E") if stem.startswith(".") else stem) + ".npy"


def _tensor(key: Any, values: Any) -> Any:
    if is_tensor(_numeric(key, values)):
        return values
    native = np.require(values, values.dtype.newbyteorder("="), ["C", "W", "E"])
    return import_extra("torch", "torch").from_numpy(native)


def _numeric(key: Any, values: Any) -> Any:
    if isinstance(values, list):
        raise TypeError(f"{_name(key)} is text; have the transform encode it or leave it out")
    return values


def _check_fits(batch: Columns, rows: int) -> None:
    size = rows * sum(own.itemsize * math.prod(own.shape[1:]) for own in batch.values())
    if size > (available := available_memory()):
        raise BudgetError(
            f"the result takes {show_size(size)}, and {show_size(available)} of memory is free; "
            "pass path= to keep it in a mapped file"
        )


def _name(key: Any) -> str:
    return "the data" if key is None else f"column {key!r}"
