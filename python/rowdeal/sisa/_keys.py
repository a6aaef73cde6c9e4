"""Names each checkpoint by what it has seen. docs/unlearning.md specifies the hashes."""

from __future__ import annotations

import dataclasses
import json
import os
from collections.abc import Mapping
from hashlib import sha256
from typing import TYPE_CHECKING, Any

import numpy as np

from rowdeal._shard_rows import hash_rows

if TYPE_CHECKING:
    from rowdeal.sisa._deal import Deal
    from rowdeal.sisa._ledger import Forgotten


class Histories:
    """A history is the hash of the rows that survive in each slice up to some slice."""

    def __init__(self, deal: Deal) -> None:
        self._deal = deal
        # A label only forgets more, so how many rows a slice has lost tells which.
        self._slices: dict[tuple[int, int], tuple[int, str]] = {}

    def up_to(self, shard: int, last_slice: int, forgotten: Forgotten) -> list[str]:
        histories = [""]
        for at, lost in enumerate(forgotten.counts[shard, : last_slice + 1].tolist()):
            known = self._slices.get((shard, at))
            if not known or known[0] != lost:
                rows = self._deal.dealt(shard, at, at)
                known = self._slices[shard, at] = lost, hash_rows(rows, forgotten.rows)
            histories.append(_hash(histories[-1], known[1]))
        return histories[1:]


def key_of(history: str, config_text: str) -> str:
    return _hash(history, config_text)


def seed_of(history: str) -> int:
    return int(history[:16], 16)


def text_of(config: Any) -> str:
    """One text for equal settings, in any process. A `repr` may hold an address, or too little."""
    return json.dumps(config, sort_keys=True, separators=(",", ":"), default=_plain)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic) and not isinstance(value, np.longdouble):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        # With its name, or Adam(lr=0.1) would pass for SGD(lr=0.1).
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {type(value).__name__: fields}
    raise TypeError(f"config must be made of JSON values, and holds a {type(value).__name__}")


def _hash(first: str, second: str) -> str:
    return sha256(f"{first}/{second}".encode()).hexdigest()
