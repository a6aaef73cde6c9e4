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
        self.is_lost = False
        self._remove_if_dead()
        with suppress(FileExistsError):
            _storage.write(url, self._token, is_new=True)
        if not self._read().startswith(self._token):
            raise self._refusal
        self._heart = threading.Thread(target=self._beat, daemon=True)
        self._heart.start()

    def check(self) -> None:
        if self.is_lost:
            raise self._refusal

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        if not self.is_lost:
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
                self.is_lost = not self._read().startswith(self._token)
                if self.is_lost:
                    return
                _storage.write(self._url, b"%b %d" % (self._token, beat))
