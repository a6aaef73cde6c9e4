"""Labels of any type as sorted classes and dense codes, and rows grouped by their code."""

from collections.abc import Mapping, Sequence, Set
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rowdeal import _core
from rowdeal._arrow import field_values, is_field, is_table
from rowdeal._errors import FormatError
from rowdeal._reading.dataset import Dataset

_DENSE_SPAN = 1 << 16
_SAMPLE = 1 << 14


class Encoded(NamedTuple):
    """`classes[codes]` gives the labels back."""

    classes: NDArray[Any]  # distinct and sorted
    codes: NDArray[Any]  # one a row, of the narrowest unsigned type
    counts: NDArray[np.int64]  # the rows of each class


def encode(labels: Any, name: str = "labels") -> Encoded:
    """Encodes an array, list, tensor or series with one label a row. None and NaN are refused."""
    values = _one_per_row(labels, name)
    if not isinstance(values, np.ndarray) or values.dtype.kind in "OT":
        return _by_hashing(values, name)
    if len(values) and values.dtype.kind in "biu":
        lowest = int(values.min())
        span = int(values.max()) - lowest + 1
        if span <= max(_DENSE_SPAN, len(values)):
            return _by_offset(values, lowest, span)
    if values.dtype.kind in "fcmM" and (missing := np.isnan(values)).any():
        raise _missing(name, int(missing.argmax()))
    return _by_searching(values)


def group(encoded: Encoded) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """`rows, bounds`, where `rows[bounds[c] : bounds[c + 1]]` are the rows of class c, rising."""
    codes = encoded.codes
    bounds = np.concatenate([[0], np.cumsum(encoded.counts)])
    if codes.itemsize <= 2 or len(codes) > 1 << 31:
        return np.argsort(codes, kind="stable"), bounds
    # Only narrow keys get a radix sort. Sorting (code, row) pairs is several times a merge sort.
    pairs = np.left_shift(codes, 32, dtype=np.int64)
    pairs |= np.arange(len(codes))
    pairs.sort()
    pairs &= (1 << 32) - 1
    return pairs, bounds


def _one_per_row(labels: Any, name: str) -> Sequence[Any] | NDArray[Any]:
    if isinstance(labels, str | bytes | Mapping | Set) or not hasattr(labels, "__len__"):
        raise TypeError(f"{name} must be an array or a list, not {type(labels).__name__}")
    if isinstance(labels, Dataset):
        raise TypeError(f"{name} must be one column of the dataset, as in ds.select('y')[:]['y']")
    if is_table(labels):
        if labels.num_columns != 1:
            raise ValueError(f"{name} must be one field, not a table of {labels.column_names}")
        labels = labels.column(0)
    if is_field(labels):
        labels = field_values(labels)
    listed = isinstance(labels, list | tuple)
    if listed and labels and isinstance(labels[0], str | bytes):
        return labels  # type: ignore[no-any-return]
    if np.ma.is_masked(labels):
        raise _missing(name, int(np.nonzero(labels.mask)[0][0]))
    values = np.asarray(labels)
    if values.ndim == 0 or values.size != len(values):
        raise ValueError(
            f"{name} must hold one value a row, not shape {values.shape}; "
            "for one-hot rows, pass their argmax(axis=1)"
        )
    values = values.reshape(-1)
    # NumPy turns a mixed list into strings, and one with huge integers into floats.
    kind = values.dtype.kind
    if listed and (kind in "SU" or (kind == "f" and (np.abs(values) >= 2.0**53).any())):
        return np.asarray(labels, object).reshape(-1)
    return values


def _by_offset(values: NDArray[Any], lowest: int, span: int) -> Encoded:
    """Integers that lie close together need no sort."""
    codes = np.empty(len(values), np.min_scalar_type(span - 1))
    np.copyto(codes, values, casting="unsafe")
    if lowest:  # both sides wrap around alike
        codes -= codes.dtype.type(lowest % (1 << 8 * codes.itemsize))
    counts = _count(codes, span)
    present = np.flatnonzero(counts)
    if len(present) < span:
        codes = _narrow(np.cumsum(counts > 0) - 1, len(present))[codes]
    classes = (present.astype(np.uint64) + np.uint64(lowest % (1 << 64))).astype(values.dtype)
    return Encoded(classes, codes, counts[present])


def _by_searching(values: NDArray[Any]) -> Encoded:
    """Looks each label up among those of a sample, and sorts only where classes are many."""
    sample = values[:: len(values) // _SAMPLE + 1]
    classes = np.unique(sample)
    if len(classes) >= len(sample) // 4:
        classes, found = np.unique(values, return_inverse=True)
    else:
        found = np.searchsorted(classes[:-1], values)
        unseen = np.flatnonzero(classes[found] != values)
        if len(unseen):
            sampled, classes = classes, np.union1d(classes, values[unseen])
            found = np.searchsorted(classes, sampled)[found]
            found[unseen] = np.searchsorted(classes, values[unseen])
    codes = _narrow(found, len(classes))
    return Encoded(classes, codes, _count(codes, len(classes)))


def _by_hashing(values: Sequence[Any] | NDArray[Any], name: str) -> Encoded:
    try:
        distinct = set(values)
        if any(map(_is_missing, distinct)):
            raise _missing(name, next(i for i, value in enumerate(values) if _is_missing(value)))
        ordered = sorted({_without_cr(value) for value in distinct})
    except TypeError as error:
        raise TypeError(f"{name} must be single values of one type: {error}") from None
    code_of = {value: code for code, value in enumerate(ordered)}
    code_of |= {value: code_of[_without_cr(value)] for value in distinct - code_of.keys()}
    narrowest = np.min_scalar_type(max(len(ordered) - 1, 0))
    codes = np.fromiter(map(code_of.__getitem__, values), narrowest, len(values))
    return Encoded(np.fromiter(ordered, object, len(ordered)), codes, _count(codes, len(ordered)))


def _without_cr(value: Any) -> Any:
    """The lines of a CRLF file keep their CR, which the last line may lack."""
    return value.removesuffix(b"\r") if isinstance(value, bytes) else value


def _is_missing(value: Any) -> bool:
    # NaN and NaT differ from themselves, and comparing pandas' NA gives NA.
    same = value == value
    return value is None or not (isinstance(same, bool | np.bool_) and same)


def _missing(name: str, row: int) -> FormatError:
    return FormatError(f"{name} has no value in row {row}; drop such rows or give them a class")


def _narrow(codes: NDArray[Any], classes: int) -> NDArray[Any]:
    return codes.astype(np.min_scalar_type(max(classes - 1, 0)))


def _count(codes: NDArray[Any], classes: int) -> NDArray[np.int64]:
    counts = np.empty(classes, np.int64)
    _core.count_codes(codes.data, counts.data)
    return counts
