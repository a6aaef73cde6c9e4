"""The results of finished tasks, from which a killed job resumes.

Nothing is written until a job has run for a while, so short jobs pay nothing. Each line of the
file is one batch of results, which therefore counts whole or not at all.
"""

import json
import os
import time
from collections.abc import Callable
from typing import Any

from rowdeal._output import durable

FIRST_WRITE_SECONDS = 1.0
# After Ctrl-C or a full disk, less work than this is cleared away rather than kept.
WORTH_KEEPING_SECONDS = 10.0


class Journal:
    """A journal without a path remembers nothing.

    `identity` covers rowdeal's version, so no release reads the journal of another.
    `sync_folders` makes the names of finished files durable before a line refers to them.
    """

    interval_seconds = 0.25

    def __init__(
        self,
        path: str | None = None,
        identity: Callable[[], str] = str,
        sync_folders: Callable[[], None] = lambda: None,
    ) -> None:
        self._path, self._identity, self._sync_folders = path, identity, sync_folders
        self._earlier = _results(self._read_lines(path), identity) if path else {}
        self._pending: dict[str, Any] = {}
        self._started = time.monotonic()
        self._due = self._started + FIRST_WRITE_SECONDS
        self.is_resumed = self.is_on_disk = bool(self._earlier)

    @property
    def is_worth_keeping(self) -> bool:
        is_long = time.monotonic() - self._started >= WORTH_KEEPING_SECONDS
        return self.is_resumed or (self.is_on_disk and is_long)

    def get(self, key: str) -> Any:
        """What an earlier run of this job recorded, or None."""
        return self._earlier.get(key)

    def record(self, key: str, value: Any) -> None:
        """Notes a result whose files are synced."""
        if self._path:
            self._pending[key] = value

    def tick(self) -> None:
        """Call this often, so that no result waits for a long task to end."""
        if time.monotonic() >= self._due:
            self._write()

    def commit(self) -> None:
        """Call this before destroying anything that the file so far relies on."""
        if self.is_on_disk:
            self._write()

    def _write(self) -> None:
        if not (self._path and self._pending):
            return
        if not self.is_on_disk:
            self._pending["job"] = self._identity()
        self._sync_folders()
        # Set first: an interrupted write may have reached the disk, and then `commit` must write.
        self.is_on_disk = True
        self._append_line(self._path, json.dumps(self._pending))
        self._pending = {}
        self._due = time.monotonic() + self.interval_seconds

    def _read_lines(self, path: str) -> list[bytes]:
        if not os.path.exists(path):
            return []
        with open(path, "rb") as file:
            return file.readlines()

    def _append_line(self, path: str, line: str) -> None:
        # The line end goes first, so that a torn line never runs into the next.
        durable.write_file(path, "\n" + line, "a")


def _results(lines: list[bytes], identity: Callable[[], str]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    for line in lines:
        try:
            results |= json.loads(line)
        except (ValueError, TypeError):
            continue
    return results if results and results.get("job") == identity() else {}
