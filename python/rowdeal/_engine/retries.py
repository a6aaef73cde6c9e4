"""Starts reading again where a guess about a file proves wrong.

A later frame, page or batch may need more memory than the first, and a cut may split a record.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, TypeVar

from rowdeal._engine.cutting import has_guessed_cuts
from rowdeal._errors import BudgetError, FormatError, WindowError
from rowdeal._places import absolute

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._inputs.columns import Column

    T = TypeVar("T")


def adapting(attempt: Callable[[list[Column]], T], columns: list[Column], memory: int) -> T:
    """Repeats `attempt` with wider windows, up to `memory`, and once without guessed cuts."""
    while True:
        try:
            return attempt(columns)
        except WindowError as error:
            columns = [_widened(column, absolute(error.args[0]), memory) for column in columns]
        except (FormatError, BudgetError):
            if not any(has_guessed_cuts(part, each) for each in columns for part in each.parts):
                raise
            columns = list(map(_uncut, columns))


def _uncut(column: Column) -> Column:
    return column.with_files(
        part.file._replace(is_uncut=has_guessed_cuts(part, column)) for part in column.parts
    )


def _widened(column: Column, path: str, memory: int) -> Column:
    narrow = next((part.file for part in column.parts if absolute(part.file.path) == path), None)
    if narrow is None:
        return column
    wide = narrow.widened()
    wide.check_window(memory, exact=False)
    # The other parts are probably alike, and each would start the work again.
    return column.with_files(
        part.file._replace(window=wide.window) if 0 < part.file.window < wide.window else part.file
        for part in column.parts
    )
