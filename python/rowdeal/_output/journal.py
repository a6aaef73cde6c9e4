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
INTERVAL_SECONDS = 0.25
# After Ctrl-C or a full disk, less work than this is cleared away rather than kept.
WORTH_KEEPING_SECONDS = 10.0


class Journal:
    """A journal without a path remembers nothing.

    `identity` covers rowdeal's version, so no release reads the journal of another.
    `sync_folders` makes the names of finished files durable before a line refers to them.
    """

    def __init__(
        self,
        path: str | None = None,
        identity: Callable[[], str] = str,
        sync_folders: Callable[[], None] = lambda: None,
    ) -> None:
        self._path, self._identity, self._sync_folders = path, identity, sync_folders
        self._earlier = _read(path, identity) if path and os.path.exists(path) else {}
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
        # The line end goes first, so that a torn line never runs into the next.
        durable.write_file(self._path, "\n" + json.dumps(self._pending), "a")
        self._pending = {}
        self._due = time.monotonic() + INTERVAL_SECONDS


def _read(path: str, identity: Callable[[], str]) -> dict[str, Any]:
    results: dict[str, Any] = {}
    with open(path, "rb") as file:
        for line in file:
            try:
                results |= json.loads(line)
            except (ValueError, TypeError):
                continue
    return results if results.get("job") == identity() else {}
