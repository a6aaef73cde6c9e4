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
_INTERVAL_SECONDS = 0.25
# After Ctrl-C or a full disk, less work than this is cleared away rather than kept.
WORTH_KEEPING_SECONDS = 10.0


class Journal:
    """A journal without a path remembers nothing."""

    def __init__(
        self,
        path: str | None = None,
        identity: Callable[[], str] = str,
        sync_files: Callable[[], None] = lambda: None,
    ) -> None:
        self._path, self._identity, self._sync_files = path, identity, sync_files
        self._earlier = _read(path, identity) if path and os.path.exists(path) else {}
        self._pending: dict[str, Any] = {}
        self._started = time.monotonic()
        self._due = self._started + FIRST_WRITE_SECONDS
        self.is_resumed = self._is_on_disk = bool(self._earlier)

    @property
    def is_worth_keeping(self) -> bool:
        is_long = time.monotonic() - self._started >= WORTH_KEEPING_SECONDS
        return self.is_resumed or (self._is_on_disk and is_long)

    def get(self, key: str) -> Any:
        """What an earlier run of this job recorded, or None."""
        return self._earlier.get(key)

    def record(self, key: str, value: Any) -> None:
        """Notes a result whose files are synced."""
        if self._path:
            self._pending[key] = value
            if time.monotonic() >= self._due:
                self._write(self._path)

    def commit(self) -> None:
        """Call this before destroying anything that the journal so far relies on."""
        if self._path and self._is_on_disk and self._pending:
            self._write(self._path)

    def _write(self, path: str) -> None:
        if not self._is_on_disk:
            self._pending["job"] = self._identity()
        self._sync_files()
        # The line end goes first, so that a torn line never runs into the next.
        durable.write_file(path, "\n" + json.dumps(self._pending), "a")
        self._is_on_disk, self._pending = True, {}
        self._due = time.monotonic() + _INTERVAL_SECONDS


def _read(path: str, identity: Callable[[], str]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    with open(path, "rb") as file:
        for line in file:
            try:
                results |= json.loads(line)
            except (ValueError, TypeError):
                continue
    return results if results.get("job") == identity() else {}
