"""`ArrayCache`: changes nothing, and keeps what passes through it."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from rowdeal._cache import Cache
from rowdeal._engine.budget import Budget
from rowdeal.transforms import _entries, _writing
from rowdeal.transforms._base import Step
from rowdeal.transforms._boxes import Array
from rowdeal.transforms._plan import Plan
from rowdeal.transforms._source import Source


class ArrayCache(Step):
    """Passes an array on unchanged. In a chain, it caches the result of the steps before it.

    By itself it also takes a tuple or list of arrays, which share one entry.

    Args:
        cache: False, True, or 2 to store the result anew.
        cache_dir: Default: `ROWDEAL_CACHE_DIR`, or the user's cache folder.
        compress: Store with zstandard. Such an entry is decoded instead of mapped.
    """

    def parameters(self) -> list[Any]:
        return []

    def plan(self, source: Source) -> Plan:
        return Plan(source)

    def __call__(self, input: Any, **options: Any) -> Any:
        is_listed = isinstance(input, tuple | list) and len(input) > 0
        if not (is_listed and all(isinstance(each, np.ndarray) for each in input)):
            return super().__call__(input, **options)
        if options:
            raise TypeError(f"{min(options)}= is for one array, not for {len(input)} of them")
        if not self.cache:
            return input
        key = ["arrays", [Source(each).digest() for each in input], self.compress]
        arrays = self._fetch(key, self._writer(input), refresh=self.cache == 2)
        return tuple(arrays) if isinstance(input, tuple) else arrays

    def save(self, signature: str, *arrays: Any) -> None:
        """Store arrays as one entry under any text, in place of what it stood for before."""
        if not arrays:
            raise ValueError("there is no array to save")
        self._fetch(["saved", signature], self._writer(arrays), refresh=True, read=lambda _: [])

    def load(self, signature: str) -> Array | list[Array]:
        """What `save` stored: one array, or a list of several. KeyError if it is not there."""

        def missing(_: Path) -> NoReturn:
            raise KeyError(signature)

        arrays = self._fetch(["saved", signature], missing, refresh=False)
        return arrays[0] if len(arrays) == 1 else arrays

    def _writer(self, arrays: Sequence[Any]) -> Callable[[Path], None]:
        def write(folder: Path) -> None:
            for number, array in enumerate(arrays):
                path = _entries.file(folder, number, self.compress)
                _writing.write(Plan(Source(array)), path, Budget.of(None, None))

        return write

    def _fetch(
        self,
        key: list[Any],
        write: Callable[[Path], None],
        *,
        refresh: bool,
        read: Callable[[Path], list[Array]] = _entries.read,
    ) -> list[Array]:
        return Cache(self.cache_dir).fetch(
            [_entries.FORMAT, *key], write, read, label="ArrayCache", refresh=refresh
        )
