"""Looks for what still holds forgotten rows, and says where it could not look."""

from __future__ import annotations

import functools
import os
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from rowdeal._numbers import plural
from rowdeal._report import listed
from rowdeal.sisa import _caches, _ledger

if TYPE_CHECKING:
    from rowdeal._cache import CacheDir
    from rowdeal.sisa._container import Container


class Finding(NamedTuple):
    """The paths that hold a row of one request."""

    request: _ledger.Request
    checkpoints: tuple[str, ...]  # of any label, and those whose rows are not on record
    cached: tuple[str, ...]  # cache entries made from files that hold the row
    data: tuple[str, ...]  # the dataset's own files, which only their owner can replace

    @property
    def is_clean(self) -> bool:
        """No checkpoint and no cached copy holds the rows."""
        return not (self.checkpoints or self.cached)


class Audit(NamedTuple):
    findings: tuple[Finding, ...]  # one for each request, oldest first
    not_examined: tuple[str, ...]

    @property
    def is_clean(self) -> bool:
        return all(finding.is_clean for finding in self.findings)


def audit(container: Container, cache_dir: CacheDir) -> Audit:
    store = container._checkpoints
    with container._database.reading() as db:
        db.execute("BEGIN")  # one moment's view
        requests = _ledger.requests(db, container.label)
        tainted, unknown = store.tainted(db, requests), store.unrecorded(db) + store.unfinished()
        copies, cache_places = container._datasets.copies(db), _caches.recorded(db)
    examined, entries, out_of_reach = _caches.examine(cache_places, cache_dir)
    checkpoints = {request.id: list(map(os.fspath, unknown)) for request in requests}
    for key, ids in sorted(tainted.items()):
        for id in ids if (store.folder / key).exists() else ():
            checkpoints[id].append(os.fspath(store.folder / key))

    intact = {path for copy in copies for path in copy.intact}
    changed = {path for copy in copies for path in copy.changed} - intact

    @functools.cache
    def places(holders: tuple[bool, ...]) -> tuple[tuple[str, ...], tuple[str, ...]]:
        """Cache entries and files, given which copies hold the rows. A changed file still may."""
        held = list(compress(copies, holders))
        files = {path for copy in held for path in copy.intact}
        sources = files | {path for copy in held for path in copy.changed & changed}
        made = [e for e in entries if not sources.isdisjoint(map(os.path.realpath, e.sources))]
        return tuple(sorted(os.fspath(entry.path) for entry in made)), tuple(sorted(files))

    findings = []
    for request in requests:
        holders = tuple(not copy.absent.holds(request.rows).all() for copy in copies)
        findings.append(Finding(request, tuple(checkpoints[request.id]), *places(holders)))

    gaps = [f"{path}, which has changed since the container met it" for path in sorted(changed)]
    if not intact:
        gaps.append("the data and its cached copies, since the container knows no file of it")
    known = intact | changed
    if others := sum(known.isdisjoint(map(os.path.realpath, each.sources)) for each in entries):
        gaps.append(f"{plural(others, 'item')} in the cache, made from other files or from arrays")
    gaps += [f"the cache {place}; audit there too, as its user" for place in out_of_reach]
    gaps += [
        "models and predictions that are in memory, or were not stored by the trainer",
        f"caches other than {listed(examined)}",
        "backups, snapshots, freed disk blocks, and copies that the container never met",
    ]
    return Audit(tuple(findings), tuple(gaps))
