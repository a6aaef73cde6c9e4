"""The caches that a container's data was read through, which need not be the auditor's own."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rowdeal import cache

if TYPE_CHECKING:
    from rowdeal._cache import CacheDir
    from rowdeal.sisa._database import Connection


class Caches(NamedTuple):
    examined: list[str]
    entries: list[cache.Entry]
    out_of_reach: list[str]  # those of other users and machines


def record(db: Connection, folders: set[Path]) -> None:
    db.execute("CREATE TABLE IF NOT EXISTS caches (place TEXT PRIMARY KEY)")
    for folder in folders:
        place = json.dumps([os.uname().nodename, os.fspath(folder)])  # a path need not be text
        db.execute("INSERT OR IGNORE INTO caches VALUES (?)", (place,))


def recorded(db: Connection) -> list[tuple[str, Path]]:
    """Each machine and folder."""
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'caches'").fetchall():
        return []
    places = [json.loads(place) for (place,) in db.execute("SELECT place FROM caches")]
    return sorted((host, Path(folder)) for host, folder in places)


def examine(places: list[tuple[str, Path]], cache_dir: CacheDir) -> Caches:
    """Lists the usual cache, `cache_dir`, and what this user and machine can see of `places`."""
    if cache_dir:
        os.listdir(cache_dir := os.path.expanduser(cache_dir))  # a typo must not pass as clean
    folders, out_of_reach = {cache.folder(), cache.folder(cache_dir)}, []
    for host, folder in places:
        is_own = cache.folder(folder.parent) == folder
        if is_own:
            folders.add(folder)
        if not is_own or host != os.uname().nodename:
            out_of_reach.append(f"{folder} on {host}")
    by_real_path = {os.path.realpath(folder): folder for folder in sorted(folders)}
    entries = [entry for each in by_real_path.values() for entry in cache.entries(each.parent)]
    return Caches(list(map(os.fspath, by_real_path.values())), entries, out_of_reach)
