"""Decides from file names alone which files form which column, and what its output is called.

`files` lists the files, `series` groups them by their numbers, and `doubts` stops where the
names could mean two things.
"""

import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from rowdeal import _places
from rowdeal._errors import LayoutError
from rowdeal._inputs.files import Listing, list_files, refuse_link_beside_target
from rowdeal._inputs.series import Series, find_series, outline, shape
from rowdeal._names import (
    DEFAULT_STEM,
    STDIN,
    PartNames,
    file_name,
    letters,
    numbered,
    split_codec,
    split_suffixes,
    visible,
)

if TYPE_CHECKING:
    from rowdeal._inputs.doubts import Doubts

Path = str | os.PathLike[str]
Paths = Path | Iterable[Path]
Source = Paths | Mapping[str, Paths] | None


class FoundColumn(NamedTuple):
    name: str
    paths: tuple[str, ...]
    whole_name: str  # the relative output path, when the column is written as one file
    part_names: PartNames
    in_parts: bool


class Found(NamedTuple):
    columns: tuple[FoundColumn, ...]
    skipped: tuple[str, ...]
    one_file: bool  # the output may be a file


def discover(
    src: Source,
    *,
    concat: bool = False,
    aligned: bool = False,
    column: Mapping[str, Paths] | None = None,
    exclude: Paths = (),
    allow_gaps: bool = False,
    command: str = "rowdeal shuffle",
) -> Found:
    """The columns of `src` in order of name, then those that the caller names, as given."""
    if concat and aligned:
        raise ValueError("--concat and --aligned contradict each other")
    inputs = [] if src is None or isinstance(src, Mapping) else _texts(src)
    stated = _stated_columns(src if isinstance(src, Mapping) else {}, column or {})
    if not inputs and not stated:
        raise ValueError("no input was given")
    excluded = _texts(exclude)
    listings = {name: _list(texts, excluded) for name, texts in stated.items()}
    columns = [_joined(listing, allow_gaps, name) for name, listing in listings.items()]
    read = list(listings.values())
    one_file = False
    if inputs:
        listing = _list(inputs, excluded, taken=[path for each in read for path in each.files])
        read.append(listing)
        one_file = listing.named and not stated and (concat or len(listing.files) == 1)
        if listing.named and len(listing.files) == 1 and not listing.pipes:
            found = [_joined(listing, allow_gaps)]
        else:
            from rowdeal._inputs.doubts import Doubts

            doubts = Doubts(listing, command, inputs, excluded, stated, allow_gaps)
            found = _concatenated(doubts) if concat else _side_by_side(doubts, aligned)
        columns = sorted(found, key=lambda each: split_codec(each.name)[0]) + columns
    for pipe, uses in Counter(pipe for each in read for pipe in each.pipes).items():
        if uses > 1:
            raise LayoutError(f"{pipe} can be read only once, so it cannot be two columns")
    for each in columns:
        refuse_link_beside_target(each.paths)
    skipped = dict.fromkeys(path for each in read for path in each.skipped)
    return Found(_told_apart(columns), tuple(skipped), one_file)


def likely_missing(short: Sequence[str], long: Sequence[str]) -> str | None:
    """For two columns that differ in rows: the path of a part that only the longer one has."""
    ours, theirs = (_series(list_files(paths, ())) for paths in (short, long))
    return ours[0].missing_beside(theirs[0]) if len(ours) == len(theirs) == 1 else None


def _texts(paths: Paths) -> list[str]:
    if isinstance(paths, set | frozenset):
        raise TypeError("a set of paths has no order; give a list")
    if isinstance(paths, str | bytes | os.PathLike) or not isinstance(paths, Iterable):
        return [_places.checked(paths)]
    return [_places.checked(path) for path in paths]


def _stated_columns(*mappings: Mapping[str, Paths]) -> dict[str, list[str]]:
    stated: dict[str, list[str]] = {}
    for name, paths in (item for mapping in mappings for item in mapping.items()):
        if not isinstance(name, str):
            raise TypeError(f"a column's name must be a string, not {name!r}")
        if not name or name in stated:
            raise ValueError(f"each column needs a name of its own, not {name!r}")
        stated[name] = _texts(paths)
        if not stated[name]:
            raise ValueError(f"column {name!r} has no files")
    return stated


def _list(inputs: list[str], exclude: list[str], taken: Sequence[str] = ()) -> Listing:
    """The files of `inputs`, less those `taken` by a named column."""
    listing = list_files(inputs, exclude)
    if not listing.files:
        passed = f" (passed over: {', '.join(listing.skipped[:5])})" if listing.skipped else ""
        left = " that --exclude leaves" if exclude else ""
        raise LayoutError(f"there are no data files in {', '.join(inputs[:5])}{left}{passed}")
    if taken:
        claimed = set(map(os.path.abspath, taken))
        files = [path for path in listing.files if os.path.abspath(path) not in claimed]
        listing = listing._replace(files=tuple(files))
    return listing


def _series(listing: Listing) -> list[Series]:
    return find_series(listing, [path for path in listing.files if path not in listing.pipes])


def _concatenated(doubts: "Doubts") -> list[FoundColumn]:
    if not doubts.listing.files:
        return []
    doubts.check_concat(_series(doubts.listing))
    return [_joined(doubts.listing, doubts.allow_gaps)]


def _side_by_side(doubts: "Doubts", aligned: bool) -> list[FoundColumn]:
    listing = doubts.listing
    series, pipes = _series(listing), _pipe_columns(listing)
    if not aligned:
        doubts.check_columns(series)
    elif len(series) == 1 and not pipes and _may_be_columns(series[0]) and not doubts.is_output():
        # The caller says that there are several columns, so these numbers count no parts.
        return [_plain(listing.relative(path), [path]) for path in series[0].paths]
    for each in series:
        doubts.check_parts(each)
        if not doubts.allow_gaps:
            _refuse_gap(each)
    if not aligned:
        doubts.check_labels(series)
    return [*map(_numbered, series), *pipes]


def _may_be_columns(series: Series) -> bool:
    return len(series.paths) > 1 and not series.has_total


def _joined(listing: Listing, allow_gaps: bool, name: str | None = None) -> FoundColumn:
    """All the listing's files as one column, in the order given."""
    paths, series = listing.files, _series(listing)
    for each in series:
        # Files named one by one are a choice, unless they look like the shell's `part-*`.
        if not allow_gaps and (not listing.named or (each.padded and len(each.paths) > 1)):
            _refuse_gap(each)
    in_parts = len(paths) > 1 or any(each.in_parts for each in series)
    if name is not None:
        found = _plain(file_name(name, like=paths[0]), paths)._replace(name=name)
    elif any(each.partition_key() for each in series):
        # Under a folder such as year=0000, readers would give every row that year.
        found = _plain(file_name(DEFAULT_STEM, paths[0]), paths)
    elif len(series) == 1:
        found = _numbered(series[0])
    else:
        outlines = {outline(each.name()) for each in series}
        found = _plain(
            file_name(outlines.pop() if len(outlines) == 1 else DEFAULT_STEM, paths[0]), paths
        )
    return found._replace(paths=paths, in_parts=in_parts)


def _pipe_columns(listing: Listing) -> list[FoundColumn]:
    pipes = [path for path in listing.files if path in listing.pipes]
    columns = []
    for at, path in enumerate(pipes):
        name = "stdin" if path == STDIN else os.path.basename(path)
        if any(map(str.isdigit, split_codec(name)[0])):
            name = file_name(f"pipe-{letters(at, len(pipes))}" if pipes[1:] else "pipe", name)
        columns.append(_plain(name, [path]))
    return columns


def _plain(name: str, paths: Sequence[str]) -> FoundColumn:
    return FoundColumn(name, tuple(paths), visible(name), numbered(visible(name)), False)


def _numbered(series: Series) -> FoundColumn:
    return FoundColumn(
        series.name(), series.paths, series.whole_name(), series.part_names(), series.in_parts
    )


def _refuse_gap(series: Series) -> None:
    if path := series.missing():
        unless = "" if series.padded else ", and --column NAME=FILE makes a file its own column"
        raise LayoutError(f"part {path} is missing; --allow-gaps goes on without it{unless}")


def _told_apart(columns: list[FoundColumn]) -> tuple[FoundColumn, ...]:
    """Letters the columns that share a name, or whose outputs would collide or read as one."""
    while len(columns) > 1:
        claims = [{shape(c.whole_name), shape(c.part_names.name(0, 1))} for c in columns]
        uses = Counter(path for paths in claims for path in paths)
        uses.update({path[:at] for path in uses for at, char in enumerate(path) if char == "/"})
        names = Counter(each.name for each in columns)
        clashing = [
            at
            for at, paths in enumerate(claims)
            if names[columns[at].name] > 1 or any(uses[path] > 1 for path in paths)
        ]
        if not clashing:
            break
        for rank, at in enumerate(clashing):
            each = columns[at]
            stem, suffixes = split_suffixes(each.whole_name)
            renamed = _plain(f"{stem}-{letters(rank, len(clashing))}{suffixes}", each.paths)
            name = each.name if names[each.name] == 1 else renamed.name
            columns[at] = renamed._replace(name=name, in_parts=each.in_parts)
    return tuple(columns)
