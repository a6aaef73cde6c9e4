"""Checks the state of a loader, which comes back from a checkpoint."""

from collections.abc import Mapping
from typing import Any

from rowdeal._errors import StateError

VERSION = 1
_TYPES = {
    "fingerprint": str,
    "rows": int,
    "seed": int,
    "shuffle": bool,
    "epoch": int,
    "position": int,
}


def check(state: Any) -> None:
    if not isinstance(state, Mapping):
        raise TypeError(f"a state is the dict that state_dict gave, not {type(state).__name__}")
    if (version := state.get("version")) != VERSION:
        if isinstance(version, int) and version > VERSION:
            raise StateError(f"the state has version {version}, which needs a newer rowdeal")
        raise StateError("this is not the state of a rowdeal Loader")
    for key, kind in _TYPES.items():
        if type(state.get(key)) is not kind:
            raise StateError(f"the state is damaged: its {key} is {state.get(key)!r}")
    least = {"seed": 0, "epoch": 0, "position": -state["rows"] if state["epoch"] else 0}
    for key, stop in {"seed": 1 << 64, "epoch": 1 << 64, "position": state["rows"] + 1}.items():
        if not least[key] <= state[key] < stop:
            raise StateError(f"the state is damaged: its {key} is {state[key]}")
