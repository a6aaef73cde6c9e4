"""Keeps two runs from writing one output in object storage, which has no locks.

The run that holds a claim keeps changing it. One that stands still belongs to a dead run.
"""

import errno
import itertools
import os
import threading
import time
from contextlib import suppress

from rowdeal import _storage

BEAT_SECONDS = 2.0
_BEATS_UNTIL_DEAD = 4


class Claim:
    def __init__(self, url: str, output: str) -> None:
        self._url, self._token = url, os.urandom(8).hex().encode()
        self._refusal = OSError(errno.EBUSY, "Another run is writing this output", output)
        self._released = threading.Event()
        self._is_lost = False
        self._remove_if_dead()
        with suppress(FileExistsError):
            _storage.write(url, self._token, is_new=True)
        self.confirm()
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def confirm(self) -> None:
        if not self.is_held():
            raise self._refusal

    def check(self) -> None:
        """Makes no request, so it knows only what the last beat found."""
        if self._is_lost:
            raise self._refusal

    def is_held(self) -> bool:
        """Asks anew, since a run that stood still may have been taken for dead."""
        if not self._read().startswith(self._token):
            self._is_lost = True
        return not self._is_lost

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        if self.is_held():
            _storage.remove([self._url])

    def _read(self) -> bytes:
        try:
            return _storage.read(self._url)
        except FileNotFoundError:
            return b""

    def _remove_if_dead(self) -> None:
        if not (seen := self._read()):
            return
        for _ in range(2 * _BEATS_UNTIL_DEAD):
            time.sleep(BEAT_SECONDS / 2)
            if self._read() not in (seen, b""):
                raise self._refusal
        _storage.remove([self._url])

    def _beat(self) -> None:
        for beat in itertools.count():
            if self._released.wait(BEAT_SECONDS):
                return
            with suppress(OSError):  # an outage is for the job's own requests to report
                if not self.is_held():
                    return
                _storage.write(self._url, b"%b %d" % (self._token, beat))
