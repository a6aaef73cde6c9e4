"""A split as one .npz file: all its numbers, and a JSON record of how they are arranged."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from typing import Any

import numpy as np

from rowdeal._errors import AlignmentError, FormatError
from rowdeal._labels import encode
from rowdeal._output.drafts import PathLike, published
from rowdeal._rows import checked_rows
from rowdeal.splits._deal import Rows, cut
from rowdeal.splits._holdout import TrainValidTest
from rowdeal.splits._market import Market, Sample, Uploader

_VERSION = 1
_DAMAGE = (zipfile.BadZipFile, EOFError, LookupError, RuntimeError, TypeError, ValueError)
_TUPLES: dict[str, Any] = {
    kind.__name__: kind for kind in (Market, Sample, TrainValidTest, Uploader)
}


def save(path: PathLike, split: Any, *, labels: Any = None, overwrite: bool = False) -> None:
    """Saves anything that this module's splits return, or lists and dicts of row arrays.

    With `labels`, `load` can check that the split is used on the rows that it was made for.
    """
    arrays: list[Rows] = []
    record = {
        "version": _VERSION,
        "layout": _flatten(split, arrays),
        "labels": None if labels is None else _fingerprint(labels),
    }
    with published(path, overwrite=overwrite) as draft, draft.open("wb") as file:
        np.savez(
            file,
            record=json.dumps(record).encode(),
            bounds=np.cumsum([0, *map(len, arrays)]),
            rows=np.concatenate([np.empty(0, np.int64), *arrays]),
        )


def load(path: PathLike, *, labels: Any = None) -> Any:
    """The split as it was saved.

    Raises:
        AlignmentError: `labels` are not those that the split was saved with.
    """
    with open(path, "rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                record = json.loads(archive["record"].item())
                if record["version"] > _VERSION:
                    raise FormatError(
                        f"{path} is a split of version {record['version']}, "
                        f"and this rowdeal reads up to {_VERSION}; upgrade it"
                    )
                rows, bounds = checked_rows(archive["rows"]), archive["bounds"].tolist()
                if bounds != sorted(bounds) or (bounds[0], bounds[-1]) != (0, len(rows)):
                    raise ValueError("its bounds do not match its rows")
                split, saved_with = _rebuild(record["layout"], cut(rows, bounds)), record["labels"]
        except _DAMAGE as error:
            raise FormatError(f"{path} is not a saved split, or is damaged: {error}") from None
    if labels is not None and saved_with is None:
        raise ValueError(f"{path} was saved without labels, so there are none to check")
    if labels is not None and (given := _fingerprint(labels)) != saved_with:
        raise AlignmentError(f"{path} was made for other labels: {saved_with}, not {given}")
    return split


def _flatten(split: Any, arrays: list[Rows]) -> Any:
    """The layout of `split`, in which a number stands for that entry of `arrays`."""
    if isinstance(split, Mapping):
        if not all(isinstance(name, str | int) for name in split):
            raise TypeError("the names of a split's parts must be str or int")
        return {"names": list(split), "parts": [_flatten(part, arrays) for part in split.values()]}
    if type(split) in _TUPLES.values():
        return {"type": type(split).__name__, "parts": [_flatten(part, arrays) for part in split]}
    if isinstance(split, list | tuple) and not (split and np.isscalar(split[0])):
        return [_flatten(part, arrays) for part in split]
    arrays.append(checked_rows(split))
    return len(arrays) - 1


def _rebuild(layout: Any, arrays: list[Rows]) -> Any:
    if isinstance(layout, int):
        return arrays[layout]
    if isinstance(layout, list):
        return [_rebuild(part, arrays) for part in layout]
    parts = _rebuild(layout["parts"], arrays)
    if "names" in layout:
        return dict(zip(layout["names"], parts, strict=True))
    return _TUPLES[layout["type"]](*parts)


def _fingerprint(labels: Any) -> str:
    """Covers which class each row has, and not how the classes are spelt or stored."""
    encoded = encode(labels)
    codes = encoded.codes.astype(encoded.codes.dtype.newbyteorder("<"), copy=False)
    digest = hashlib.sha256(codes.data).hexdigest()[:16]
    return f"{len(codes):,} rows in {len(encoded.classes):,} classes ({digest})"
