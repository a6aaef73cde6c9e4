"""Saved states. They hold only built-in types, so `torch.load` reads them without running code."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rowdeal._errors import StateError
from rowdeal._random import generator

State = Mapping[str, Any]

_VERSION = 1
# The pickle protocol that torch.save uses holds no bytes object of 4 GiB.
_PIECE = 1 << 28


class Stateful(ABC):
    """Something that draws from a generator of its own, and can be saved and restored."""

    def __init__(self, seed: int | None) -> None:
        self._generator = generator(seed)

    def state_dict(self) -> dict[str, Any]:
        """A copy of everything that later draws depend on."""
        return self._state(self._contents())

    def load_state_dict(self, state: State) -> None:
        """Goes on exactly from `state`. All arguments but the seed must be as they were then.

        Raises:
            StateError: The state is damaged, too new, or another sampler's. Nothing has changed.
        """
        try:
            self._check(state)
        except StateError:
            raise
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            raise StateError(f"the state is damaged: {error!r}") from None
        self._restore(state)
        self._generator.bit_generator.state = state["generator"]

    def _state(self, contents: dict[str, Any]) -> dict[str, Any]:
        drawn = self._generator.bit_generator.state
        return {"version": _VERSION, "settings": self._settings(), "generator": drawn, **contents}

    def _check(self, state: State) -> None:
        """Refuses a state before any of it is loaded."""
        if not isinstance(state, Mapping) or not {"version", "settings"} <= state.keys():
            raise StateError("this is not the state_dict() of a sampler")
        if state["version"] != _VERSION:
            raise StateError(
                f"the state has version {state['version']}, and this rowdeal reads {_VERSION}"
            )
        for name, value in self._settings().items():
            if (saved := state["settings"].get(name)) != value:
                raise StateError(f"the state was saved with {name} {saved!r}, not {value!r}")
        np.random.PCG64(0).state = state["generator"]  # raises if it is damaged

    @abstractmethod
    def _settings(self) -> dict[str, Any]: ...

    @abstractmethod
    def _contents(self) -> dict[str, Any]: ...

    @abstractmethod
    def _restore(self, state: State) -> None: ...


def pack(array: NDArray[Any]) -> list[bytes]:
    data = _as_bytes(array)
    return [data[start : start + _PIECE].tobytes() for start in range(0, len(data), _PIECE)]


def check_packed(pieces: list[bytes], size: int) -> None:
    if (found := sum(memoryview(piece).nbytes for piece in pieces)) != size:
        raise StateError(f"the state is damaged: an array has {found:,} bytes, not {size:,}")


def unpack(pieces: list[bytes], out: NDArray[Any]) -> None:
    data, start = _as_bytes(out), 0
    for piece in pieces:
        data[start : start + len(piece)] = np.frombuffer(piece, np.uint8)
        start += len(piece)


def checksum(array: NDArray[Any]) -> int:
    return zlib.crc32(_as_bytes(array).data)


def _as_bytes(array: NDArray[Any]) -> NDArray[np.uint8]:
    return array.reshape(-1).view(np.uint8)
