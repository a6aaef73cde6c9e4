"""What a format module is given, and what it gives back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

from rowdeal._errors import FormatError

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._tasks import Splitting

FIRST_HEAD_BYTES = 4096
WIDEST_ROW = (1 << 63) - 1


class Head:
    """The first decoded bytes of a file, as many as a format asks for."""

    def __init__(self, name: str, read: Callable[[int], bytes], data: bytes) -> None:
        self.name = name
        self.data = data
        self.is_whole = len(data) < FIRST_HEAD_BYTES
        self._read = read

    def extend(self, limit: int) -> bytes:
        """The first `limit` bytes or more, or the whole file."""
        if len(self.data) < limit and not self.is_whole:
            self.data = self._read(limit)
            self.is_whole = len(self.data) < limit
        return self.data

    def extend_until(self, is_enough: Callable[[bytes], bool], limit: int) -> bool:
        """Reads on until `is_enough` holds; false if the file or `limit` comes first."""
        while not is_enough(self.data):
            if self.is_whole or len(self.data) >= limit:
                return False
            self.extend(min(8 * len(self.data), limit))
        return True

    def refuse(self, reason: str) -> NoReturn:
        raise FormatError(f"{self.name}: {reason}")


class Format:
    """How a column's files are cut into rows, and what goes on top of each output part."""

    spec: str  # as `--format` takes it
    description: str
    splitting: Splitting
    width: int | None = None
    has_header = False
    row_prefix = b""

    def header(self, rows: int) -> bytes:
        return b""

    def difference(self, other: Format) -> str | None:
        """Why a part in format `other` cannot join one in this, if so."""
        if self.description == other.description:
            return None
        return f"{self.description} against {other.description}"

    def absorb(self, other: Format) -> None:
        """Takes over what the output needs from another part, which does not differ."""


class Matrix(Format):
    """Rows of one width: `row_prefix`, and then items of `dtype` in the given `shape`."""

    width: int

    def __init__(self, spec: str, dtype: Any, shape: tuple[int, ...], width: int) -> None:
        self.spec, self.dtype, self.shape, self.width = spec, dtype, shape, width
        self.splitting = {"kind": "fixed", "width": width}
        self.description = " x ".join(map(str, (dtype, *shape)))

    def difference(self, other: Format) -> str | None:
        difference = super().difference(other)
        if difference and other.width is not None:
            return f"{difference}, rows of {self.width:,} and {other.width:,} bytes"
        return difference


class Inspected(NamedTuple):
    format: Format
    start: int  # the offset of the first row in the decoded bytes
    stated_rows: int | None = None  # as a header gives them
    column_major: bool = False
