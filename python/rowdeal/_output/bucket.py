"""An output in object storage, which cannot rename.

The parts of a new folder are written in place, and its manifest marks it complete. Until then, a
work folder in it makes rowdeal refuse it as input. Whatever replaces objects is staged in the work
folder, and copied by the server once all of it is there.
"""

from __future__ import annotations

import errno
import json
import os
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from rowdeal import _places, _storage
from rowdeal._errors import Error, FormatError, LayoutError
from rowdeal._names import MANIFEST, WORK_FOLDER
from rowdeal._output.claim import Claim
from rowdeal._output.destination import Destination, new_scratch, remove_scratch
from rowdeal._output.journal import Journal
from rowdeal._output.manifest import listed_files

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._inputs.stamps import Stamps

_VERSION = 1
# What the work folder holds, beside `output/` and `scratch/`.
_CLAIM = "claim"
_JOURNAL = "journal"
_PLACED = "placed.json"  # the parts that are being written in place
_LINK = "scratch.json"  # where the spill is, under `--tmp-dir`
_INTENT = "publishing.json"


class Bucket(Destination):
    def __init__(
        self, out: str, *, is_folder: bool, overwrite: bool, tmp_dir: str | None, inputs: Stamps
    ) -> None:
        super().__init__(tmp_dir)
        self._url = _places.absolute(out)
        is_whole_bucket = "/" not in self._url.partition("://")[2]
        self.is_folder = is_folder = is_folder or is_whole_bucket
        self._overwrite, self._tmp_dir = overwrite, tmp_dir
        for path in filter(_places.is_url, inputs.stats):
            if _storage.is_within(path, self._url):
                raise LayoutError(f"the output would replace or join {path}, which is an input")
        if is_folder and _places.is_file(self._url):
            # Both could exist, and readers would find the object.
            raise NotADirectoryError(errno.ENOTDIR, "This output must be a folder", self._url)
        parent, name = os.path.split(self._url)
        self._top = self._url if is_folder else parent
        self._work = f"{self._top}/{'' if is_folder else f'.{name}'}{WORK_FOLDER}"
        self.scratch_parent = tmp_dir or self._work
        self._scratch: str | None = None
        self._present: set[str] = set()  # what lay under the output's name before this job
        self._parts: list[str] = []
        self._is_open = False
        self._claim = Claim(f"{self._work}/{_CLAIM}", out)

    def open(self, identity: Callable[[], str], *, resumable: bool) -> bool:
        self._finish_publishing()
        if self._is_complete():
            self._clear()
        self._present = self._find_present()
        is_staged = self._is_staged
        if resumable:
            self.journal = _Journal(f"{self._work}/{_JOURNAL}", lambda: f"{identity()} {is_staged}")
        self._is_open = True
        if not self.journal.is_resumed:
            self._clear()
        return False

    def close(self, error: BaseException | None) -> None:
        try:
            if not (self._is_open and self._claim.is_held()):
                return
            if error and self._is_worth_keeping(error):
                error.add_note(f"The work so far is in {self._work}; the same command resumes it.")
            else:
                self._clear()
        except OSError:
            if not error:
                raise
        finally:
            with suppress(OSError):  # the next run waits it out
                self._claim.release()

    def tick(self) -> None:
        self._claim.check()
        super().tick()

    def scratch(self) -> str:
        if not self._tmp_dir:
            return f"{self._work}/scratch"
        if not self._scratch:
            self._scratch = str(self._recall(_LINK) or new_scratch(self._tmp_dir))
            self._record(_LINK, self._scratch)
            if not _places.is_url(self._scratch):
                os.makedirs(self._scratch, 0o700, exist_ok=True)
        return self._scratch

    def staged(self, part: str) -> str:
        return f"{self._work}/output/{part}" if self._is_staged else self._final(part)

    def prepare(self, parts: list[str]) -> None:
        self._parts = parts
        if not self._is_staged:
            self._record(_PLACED, list(map(self._final, parts)))
        else:
            self._refuse_strays(self._present, parts)

    def publish(self, manifests: dict[str, str]) -> None:
        self._claim.confirm()
        if self._is_staged:  # objects may have appeared during the run
            self._refuse_strays(self._find_present(), [*self._parts, *manifests])
        for path, text in manifests.items():
            _storage.write(self.staged(path), text.encode())
        if self._is_staged:
            self._record(_INTENT, {"old": self._old(), "new": [*self._parts, *manifests]})
            self._finish_publishing()

    @property
    def _is_staged(self) -> bool:
        return bool(self._present) or not self.is_folder

    def _final(self, part: str) -> str:
        return f"{self._top}/{part}"

    def _find_present(self) -> set[str]:
        """What others have put into the output's folder. That takes `--overwrite`."""
        found = _storage.files_below(self._url) if self.is_folder else []
        present = {url for url in found if not url.startswith(f"{self._work}/")}
        present -= set(self._placed())
        if (present or _places.is_file(self._url)) and not self._overwrite:
            reason = "The output exists; --overwrite replaces it"
            raise FileExistsError(errno.EEXIST, reason, self._url)
        return present

    def _refuse_strays(self, present: set[str], files: list[str]) -> None:
        if strays := present.intersection(map(self._final, files)) - set(self._old()):
            reason = "This is in the way, and no manifest lists it as an earlier output"
            raise FileExistsError(errno.EEXIST, reason, min(strays))

    def _old(self) -> list[str]:
        """What may be replaced, with the manifest last."""
        return list(map(self._final, listed_files(self._url))) if self.is_folder else []

    def _is_complete(self) -> bool:
        return self._recall(_PLACED) is not None and _places.is_file(self._final(MANIFEST))

    def _is_worth_keeping(self, error: BaseException) -> bool:
        if self._recall(_INTENT):
            return True
        return not isinstance(error, Error) and self.journal.is_worth_keeping

    def _finish_publishing(self) -> None:
        """Safe to repeat, since the staged objects stay until it is done."""
        if not (intent := self._recall(_INTENT)):
            return
        old = self._ours(intent["old"])
        _storage.remove(old[-1:])
        _storage.remove(old[:-1])
        *first, last = intent["new"]
        for files in (first, [last]):
            list(_places.each(self._copy_in, files, [self._url]))
        _storage.remove([f"{self._work}/{_INTENT}"])
        self._clear()

    def _copy_in(self, file: str) -> None:
        _storage.copy(f"{self._work}/output/{file}", self._final(file))

    def _clear(self) -> None:
        """The journal goes first, as it vouches for the rest, and the records of the rest last."""
        _storage.remove_tree(f"{self._work}/{_JOURNAL}")
        if not self._is_complete():
            _storage.remove(self._placed())
        if scratch := self._recall(_LINK):
            remove_scratch(scratch)
        self._scratch = None
        claim = f"{self._work}/{_CLAIM}"
        _storage.remove([url for url in _storage.files_below(self._work) if url != claim])

    def _placed(self) -> list[str]:
        """The parts, and the manifests of splits, which are written before the output's own."""
        parts = self._ours(self._recall(_PLACED) or [])
        paths = (url.removeprefix(f"{self._url}/") for url in parts)
        splits = {path.partition("/")[0] for path in paths if "/" in path}
        return [*parts, *(self._final(f"{split}/{MANIFEST}") for split in splits)]

    def _ours(self, urls: list[str]) -> list[str]:
        """A record is only data, and must not lead to the deletion of anything else."""
        return [url for url in urls if url.startswith(f"{self._url}/")]

    def _record(self, name: str, value: object) -> None:
        text = json.dumps({"version": _VERSION, "value": value})
        _storage.write(f"{self._work}/{name}", text.encode())

    def _recall(self, name: str) -> Any:
        try:
            record = json.loads(_storage.read(f"{self._work}/{name}"))
        except FileNotFoundError:
            return None
        if record["version"] > _VERSION:
            raise FormatError(f"{self._work} was left by a newer rowdeal; finish with that one")
        return record["value"]


class _Journal(Journal):
    """Each line is an object of its own, since objects cannot grow."""

    interval_seconds = 5.0

    def _read_lines(self, path: str) -> list[bytes]:
        urls = sorted(_storage.files_below(path))
        self._number = int(os.path.basename(urls[-1])) if urls else 0
        return list(_places.each(_storage.read, urls))

    def _append_line(self, path: str, line: str) -> None:
        self._number += 1
        _storage.write(f"{path}/{self._number:09}", line.encode())
