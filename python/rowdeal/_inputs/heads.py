"""Opens files: finds the codec of each, and reads its head or its footer."""

from __future__ import annotations

import os
from queue import SimpleQueue
from threading import Thread
from typing import TYPE_CHECKING

from rowdeal._errors import FormatError
from rowdeal._formats import binary_kind, tables
from rowdeal._formats.base import FIRST_HEAD_BYTES, Head, Inspected
from rowdeal._inputs.stored import CODEC_NAMES, USUAL_WINDOW, Group, Stored
from rowdeal._names import split_codec
from rowdeal._numbers import MiB

if TYPE_CHECKING:
    from collections.abc import Iterator

    from rowdeal._core import Worker

# The first bytes as stored, the codec that they look like, and their decoding if that was easy.
Glance = tuple[bytes, str | None, bytes | None]

_FILES_AT_ONCE = 128
# Enough to keep ahead of the checks, which run on one thread.
_MOST_THREADS = 4


def glance(worker: Worker, files: list[Stored], threads: int = 1) -> list[Glance]:
    at = {
        "files": [(os.fsencode(file.path), file.size) for file in files],
        "bytes": FIRST_HEAD_BYTES,
        "window": USUAL_WINDOW,
        "threads": min(threads, _MOST_THREADS),
    }
    return worker.glance(at)


def glances(worker: Worker, files: list[Stored], threads: int) -> Iterator[Glance]:
    """A glance at each file. The next ones are read while the caller is busy with these."""
    results: SimpleQueue[list[Glance] | Exception] = SimpleQueue()

    def read(start: int) -> None:
        try:
            results.put(glance(worker, files[start : start + _FILES_AT_ONCE], threads))
        except Exception as error:
            results.put(error)

    read(0)
    for start in range(_FILES_AT_ONCE, len(files) + _FILES_AT_ONCE, _FILES_AT_ONCE):
        if isinstance(ready := results.get(), Exception):
            raise ready
        if start < len(files):
            # A new thread starts at once, where one of a pool would wait for the GIL.
            Thread(target=read, args=(start,), daemon=True).start()
        yield from ready


def open_head(worker: Worker, file: Stored, seen: Glance, *, sniff: bool) -> tuple[Stored, Head]:
    """The file with its codec, which its first bytes tell, and the head of its decoded bytes."""
    (data, codec, decoded), named = seen, split_codec(file.name)[1]
    if sniff and named and data and not codec:
        raise FormatError(f"{file.name} is not {CODEC_NAMES[named]} data, whatever its name says")
    if sniff and codec:
        encoded = Stored(file.name, file.path, file.size, codec, USUAL_WINDOW * (codec != "gz"))
        if codec == "xz" and not _states_block_sizes(data):
            encoded = encoded._replace(has_blocks=False)
        try:
            if decoded is None:
                encoded, decoded = encoded.read_widening(worker, 0, FIRST_HEAD_BYTES)
            file, data = encoded, decoded
        except FormatError:
            # The first numbers of a matrix may look like a magic number by chance.
            if named or not binary_kind(file.name):
                raise
    return file, Head(file.name, lambda limit: file.read(worker, 0, limit), data)


def open_table(worker: Worker, file: Stored, head: Head, spec: str) -> tuple[Stored, Inspected]:
    """The file with its groups, which its footer tells, and its format."""
    if file.codec:
        head.refuse(f"{spec.capitalize()} is not read through {CODEC_NAMES[file.codec]}; unpack it")
    container = tables.container(head, spec)
    found = worker.run({"task": "inspect", "path": os.fsencode(file.path), "container": container})
    groups = tuple(Group(**group) for group in found["groups"])
    window = max([MiB, *(group.memory for group in groups)])
    file = file._replace(container=container, groups=groups, window=window)
    return file, Inspected(tables.Table(spec, found), 0, found["rows"])


def _states_block_sizes(xz: bytes) -> bool:
    """Told by two flags of the first block, whose header follows that of the stream."""
    return xz[13:14] >= b"\xc0"
