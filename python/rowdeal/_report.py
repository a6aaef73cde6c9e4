"""What a job tells the user while it runs. All of it goes to stderr."""

from __future__ import annotations

import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rowdeal._formats import Table
from rowdeal._inputs.stored import CODEC_NAMES
from rowdeal._numbers import plural, show_size

if TYPE_CHECKING:
    from collections.abc import Sequence

    from rowdeal._inputs.columns import Column

_MOST_LISTED = 12
# A shorter stage gets no bar, and a short job never imports one.
_BAR_DELAY_SECONDS = 0.2


class Report:
    def __init__(self, *, quiet: bool) -> None:
        self._quiet = quiet
        self._shows_bars = not quiet and sys.stderr is not None and sys.stderr.isatty()
        self._bar: Any = None
        self._stage: tuple[str, int | None] = "", None
        self._bar_due = 0.0

    def say(self, text: str, *, always: bool = False) -> None:
        self.close()
        # With stderr closed, `print` would write among the rows on stdout.
        if (always or not self._quiet) and sys.stderr is not None:
            with suppress(BrokenPipeError):  # the job matters more than its messages
                print(text, file=sys.stderr, flush=True)

    def columns(self, columns: list[Column], skipped: Sequence[str]) -> None:
        if self._quiet:
            return
        rows = [
            (
                column.name,
                describe(column),
                plural(len(column.parts), "part"),
                show_size(column.stored_bytes),
            )
            for column in columns[:_MOST_LISTED]
        ]
        lines = [f"Found {plural(len(columns), 'column')}:", *table(rows, indent="  ")]
        if more := len(columns[_MOST_LISTED:]):
            lines.append(f"  and {more:,} more")
        if any(
            column.format.spec.startswith("csv") and column.format.has_header for column in columns
        ):
            lines.append(
                "A CSV's first record stays on top as its header; --no-header makes it a row."
            )
        if skipped:
            lines.append(f"Passed over: {listed(skipped)}")
        self.say("\n".join(lines))

    def stage(self, name: str, total_bytes: int | None) -> None:
        self.close()
        self._stage, self._bar_due = (name, total_bytes), time.monotonic() + _BAR_DELAY_SECONDS

    def progress(self, done_bytes: int) -> None:
        if self._bar is not None:
            self._bar.update(min(done_bytes, self._bar.total or done_bytes) - self._bar.n)
        elif self._shows_bars and time.monotonic() >= self._bar_due:
            self._bar = _open_bar(*self._stage, done_bytes)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None


def _open_bar(name: str, total: int | None, done: int) -> Any:
    import threading

    from tqdm import tqdm

    class Bar(tqdm):  # type: ignore[type-arg]
        monitor_interval = 0  # no thread that outlives the job

    Bar.set_lock(threading.RLock())  # the default lock starts multiprocessing's tracker
    return Bar(
        desc=name,
        total=total,
        initial=done,
        unit="B",
        unit_scale=True,
        unit_divisor=1024,
        leave=False,
        dynamic_ncols=True,
    )


def describe(column: Column) -> str:
    codec = f", {CODEC_NAMES[column.codec]}" if column.codec else ""
    if isinstance(column.format, Table) and column.format.compression != "none":
        codec = f", {CODEC_NAMES.get(column.format.compression, column.format.compression)}"
    return column.format.description + codec


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_LISTED:,} more" if len(names) > _MOST_LISTED else ""
    return ", ".join(names[:_MOST_LISTED]) + more


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    widths = [max(map(len, cells)) for cells in zip(*rows, strict=True)]
    return [(indent + "  ".join(map(str.ljust, row, widths))).rstrip() for row in rows]
