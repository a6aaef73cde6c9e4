"""Lists of row numbers as users give them, written out as the core reads them."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, NoReturn

from rowdeal import _places
from rowdeal._engine import rewriting
from rowdeal._engine.source import Input
from rowdeal._errors import AlignmentError, FormatError
from rowdeal._formats import Matrix, Text
from rowdeal._names import STDIN, format_suffix

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from numpy.typing import NDArray

    from rowdeal._engine.runner import Runner
    from rowdeal._output.destination import Destination

BLOCK_ROWS = 1 << 19


class RowFile:
    """A `.npy` of integers, or text with one number a line. Either may be compressed or piped."""

    def __init__(self, path: str) -> None:
        self._name, self.is_stdin = path, path == STDIN
        self._input = Input({"rows": path}, {}, "rowdeal take")
        if len(self._input.paths) > 1:
            raise ValueError(f"the row numbers must be in one file, which {path} is not")
        self.paths = list(self._input.stamps.stats)
        self.is_repeatable = not self._input.has_pipes

    def identity(self) -> Any:
        return self._input.identity()

    def write(self, runner: Runner, scratch: Destination, path: str) -> tuple[int, int]:
        """Returns how many numbers there are, and the largest."""
        is_csv = format_suffix(self._name) == ".csv"  # no header is expected, and one is refused
        (column,) = self._input.open(runner, scratch, {"rows": "lines"} if is_csv else None)
        format, (part,) = column.format, column.parts
        if not isinstance(format, Matrix):
            if not isinstance(format, Text):
                raise FormatError(f"{self._name} holds {format.description}; give .npy or text")
            part.file.check_window(runner.budget.memory)
            task = {
                "task": "parse_rows",
                "piece": part.file.piece(part.start),
                "list": os.fsencode(path),
            }
            with self._input.explaining_errors():
                listed = runner.result("listing", task, part.file.size)
            return listed["count"], listed["largest"]
        is_integers = (
            format.spec == "npy" and format.dtype.kind in "iu" and format.shape in ((), (1,))
        )
        if part.rows and not is_integers:
            raise FormatError(f"{self._name} holds {format.description}, not a list of integers")
        if not part.rows:
            return _write_blocks(self, [], path)
        source, start = rewriting.seekable(runner, scratch, part, format.width)
        return _write_blocks(self, _read_blocks(source, start, format.dtype), path)

    def refuse(self, reason: str) -> NoReturn:
        raise AlignmentError(f"{self._name}: {reason}")


class RowArray:
    is_repeatable, is_stdin = True, False

    def __init__(self, rows: Any) -> None:
        import numpy as np

        self.paths: list[str] = []
        self._rows = np.asarray(sorted(rows) if isinstance(rows, set | frozenset) else rows)
        if self._rows.dtype.kind not in "iu" and self._rows.size:
            hint = "; numpy.flatnonzero turns a mask into them" if self._rows.dtype == bool else ""
            raise TypeError(f"row numbers must be integers, not {self._rows.dtype}{hint}")
        if self._rows.ndim != 1:
            raise ValueError(f"row numbers must be one list, not of shape {self._rows.shape}")

    def identity(self) -> Any:
        import hashlib

        digest = hashlib.sha256()
        for block in self._blocks():
            digest.update(block.tobytes())
        return self._rows.dtype.str, digest.hexdigest()

    def write(self, runner: Runner, scratch: Destination, path: str) -> tuple[int, int]:
        return _write_blocks(self, self._blocks(), path)

    def refuse(self, reason: str) -> NoReturn:
        raise IndexError(reason)

    def _blocks(self) -> Iterator[NDArray[Any]]:
        return (self._rows[at : at + BLOCK_ROWS] for at in range(0, len(self._rows), BLOCK_ROWS))


def _read_blocks(path: str, start: int, dtype: Any) -> Iterator[NDArray[Any]]:
    import numpy as np

    with _places.open_binary(path, "rb") as file:
        file.seek(start)
        while data := file.read(BLOCK_ROWS * dtype.itemsize):
            yield np.frombuffer(data, dtype)


def _write_blocks(
    origin: RowFile | RowArray, blocks: Iterable[NDArray[Any]], path: str
) -> tuple[int, int]:
    count = largest = 0
    with _places.open_binary(path, "wb") as file:
        for block in blocks:
            if block.min() < 0:
                origin.refuse(f"row {block.min()} is negative")
            count, largest = count + len(block), max(largest, int(block.max()))
            file.write(block.astype("<u8").tobytes())
    return count, largest
