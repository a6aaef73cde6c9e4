"""Stops where file names could mean two things, and prints the command for each meaning."""

import glob
import os
import re
import shlex
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import takewhile
from typing import NamedTuple, NoReturn, TypeVar

from rowdeal._errors import LayoutError
from rowdeal._inputs.files import Listing, list_files, numeric_order
from rowdeal._inputs.series import Series, outline
from rowdeal._names import MANIFEST, format_suffix, letters, split_codec

_SPLITS = {
    word: split
    for split, words in {
        "train": "train training trainset",
        "valid": "valid validation val validset valset",
        "dev": "dev devset newsdev",
        "test": "test testing testset tst newstest",
        "devtest": "devtest",
        "holdout": "holdout heldout",
        "eval": "eval",
    }.items()
    for word in words.split()
}
_SELF_CONTAINED = {
    ".jsonl": "JSONL",
    ".ndjson": "JSONL",
    ".json": "JSONL",
    ".csv": "CSV",
    ".parquet": "Parquet",
    ".pq": "Parquet",
    ".arrow": "Arrow",
    ".feather": "Arrow",
    ".ipc": "Arrow",
}
_FEW = 4  # so many files read better than a glob
_MOST_CHOICES = 8

T = TypeVar("T")
Choices = dict[str, list[str]]  # a meaning, and the arguments that state it


class Doubts(NamedTuple):
    """The checks on one listing. Each returns only if the names leave no doubt."""

    listing: Listing
    command: str
    inputs: Sequence[str]
    exclude: Sequence[str]
    stated: Mapping[str, Sequence[str]]
    allow_gaps: bool

    def check_columns(self, columns: list[Series]) -> None:
        """Whether `columns` hold the same rows, rather than more rows or another dataset's."""
        self._check_output_inside([], self._aligned())
        if len(outputs := self._outputs()) > 1:
            self._check_outputs(outputs)
        self._check_splits(columns)
        if not self.is_output():
            self._check_digits(columns)
            self._check_letters(columns)
            self._check_formats(columns)

    def is_output(self) -> bool:
        """Whether the files lie in a folder that rowdeal wrote, whose names need no asking."""
        is_listed = MANIFEST in map(self.listing.relative, self.listing.skipped)
        return is_listed or os.path.exists(os.path.join(self.listing.root, MANIFEST))

    def check_concat(self, columns: list[Series]) -> None:
        """One folder or glob must not sweep held-out rows in with the rest."""
        self._check_output_inside(["--concat"], {})
        splits = self._splits(columns)
        if len(self.inputs) == 1 and len(splits.keys() - {""}) > 1:
            alone = {name: self._select(_paths(members)) for name, members in splits.items()}
            choices = {f"only {name or 'the rest'}": ["--concat", *alone[name]] for name in alone}
            choices["mixed all the same"] = ["--concat", *(p for ps in alone.values() for p in ps)]
            self._ask(self._separate(splits), choices)

    def check_parts(self, column: Series) -> None:
        if (key := column.partition_key()) and not self.is_output():
            self._ask(
                f"the field {key} is in the names of folders such as "
                f"{os.path.dirname(column.paths[0])}, and rows that move would lose it",
                {"shuffle the rows without it": ["--concat", *self._select(column.paths)]},
            )
        if rivals := column.rivals():
            self._ask(
                f"{rivals[0]} and {rivals[1]} are not parts of one set; "
                "leave one set out with --exclude",
                {"or read them all, one after another": ["--concat", *self._select(column.paths)]},
            )

    def check_labels(self, columns: list[Series]) -> None:
        """Parts 0 and 1 against 1 and 2 may agree in length, and still hold other rows."""
        in_parts = [column for column in columns if column.in_parts]
        for first, *others in _grouped(in_parts, lambda column: len(column.paths)):
            labels = first.labels()
            for other in others:
                for at, (ours, theirs) in enumerate(zip(labels, other.labels(), strict=True)):
                    if ours != theirs:
                        absent = other.missing_beside(first) or first.missing_beside(other)
                        self._ask(
                            f"{first.paths[at]} would be paired with {other.paths[at]}, which is "
                            "numbered differently" + (f"; is {absent} missing?" if absent else ""),
                            self._joined(_grouped(columns, lambda c: format_suffix(c.paths[0])))
                            | self._aligned(),
                        )

    def _outputs(self) -> list[str]:
        return [os.path.dirname(p) for p in self.listing.skipped if os.path.basename(p) == MANIFEST]

    def _check_output_inside(self, flags: list[str], others: Choices) -> None:
        """`data/shuffled` has as many rows as the rest of `data`, but in another order."""
        outputs = [at for at in self._outputs() if self.listing.relative(at)]
        if len(self.inputs) > 1 or len(outputs) < len(self._outputs()):
            return
        below = tuple(os.path.join(folder, "") for folder in outputs)
        if below and not all(path.startswith(below) for path in self.listing.files):
            tops = [folder for folder in outputs if not folder.startswith(below)]
            without = [word for top in tops for word in ("--exclude", glob.escape(top))]
            self._ask(
                f"{tops[0]} is an earlier output inside the input",
                {"without it": [*flags, *self.inputs, *without]} | others,
            )

    def _check_outputs(self, folders: list[str]) -> None:
        # An output that holds others, such as its splits, would only raise this doubt again.
        inner = [at for at in folders if not any(os.path.dirname(f) == at for f in folders)]
        alone = {f"only {folder}": [folder] for folder in inner[:_MOST_CHOICES]}
        first, second, *_ = inner if inner[1:] else folders
        self._ask(f"{first} and {second} are separate outputs", alone | self._aligned())

    def _splits(self, columns: list[Series]) -> dict[str, list[Series]]:
        def split(column: Series) -> str:
            words = re.findall("[A-Z]?[a-z]+|[A-Z]+", self.listing.relative(column.paths[0]))
            return "+".join(sorted({_SPLITS.get(word.lower(), "") for word in words} - {""}))

        return {split(group[0]): group for group in _grouped(columns, split)}

    def _separate(self, splits: dict[str, list[Series]]) -> str:
        first, *_, last = (splits[name][0].paths[0] for name in sorted(splits))
        return f"{first} and {last} look like separate datasets"

    def _check_splits(self, columns: list[Series]) -> None:
        splits = self._splits(columns)
        if len(splits) > 1 and splits.keys() != {"", "train"}:  # train.txt beside labels.npy
            choices = {
                f"only {name or 'the rest'}": self._select(_paths(members))
                for name, members in splits.items()
            }
            self._ask(self._separate(splits), choices | self._aligned())

    def _check_digits(self, columns: list[Series]) -> None:
        def key(column: Series) -> str:
            return outline(split_codec(self.listing.relative(column.paths[0]))[0])

        groups = _grouped(columns, key)
        for group in groups:
            # a.txt beside a.txt.gz differs in no number
            if len({split_codec(column.paths[0])[0] for column in group}) > 1:
                self._parts_or_columns(group, groups, "differ only in a number")

    def _check_letters(self, columns: list[Series]) -> None:
        """`split` counts its pieces aa, ab, ..., and they have as many lines as each other."""
        paths = {column.paths[0] for column in columns}
        patterns = [
            re.compile(f"{re.escape(before)}[a-z]{{{len(count[0])}}}{re.escape(after)}")
            for path in sorted(paths)
            for count in re.finditer("aa+(?![a-z])", path)
            for before, after in [(path[: count.start()], path[count.end() :])]
            if f"{before}{count[0][:-1]}b{after}" in paths
        ]

        def key(column: Series) -> Hashable:
            return next((each for each in patterns if each.fullmatch(column.paths[0])), column)

        groups = _grouped(columns, key)
        for group in groups:
            if len(group) > 1:
                self._parts_or_columns(group, groups, "are lettered as split names its pieces")

    def _check_formats(self, columns: list[Series]) -> None:
        def key(column: Series) -> Hashable:
            return _SELF_CONTAINED.get(format_suffix(column.paths[0]), column)

        groups = _grouped(columns, key)
        for group in groups:
            if len(group) > 1:
                self._parts_or_columns(group, groups, f"are both {key(group[0])}")

    def _parts_or_columns(self, group: list[Series], groups: list[list[Series]], why: str) -> None:
        self._ask(
            f"{group[0].paths[0]} and {group[1].paths[0]} {why}, so they could be parts or columns",
            self._joined(groups) | self._aligned() | self._without_json(group),
        )

    def _without_json(self, group: list[Series]) -> Choices:
        """A `.json` beside data of another suffix is most often a description of it."""
        if {path.endswith(".json") for path in _paths(group)} != {True, False}:
            return {}
        return {"without the .json files": [*self.inputs, "--exclude", "*.json"]}

    def _aligned(self) -> Choices:
        return {"columns of the same rows, side by side": ["--aligned", *self.inputs]}

    def _joined(self, groups: list[list[Series]]) -> Choices:
        """The choice that makes one column of each group, unless that changes nothing."""
        if all(len(group) == 1 for group in groups):
            return {}
        meaning = "parts, one after another"
        if len(groups) == 1 and not self.listing.pipes:
            return {meaning: ["--concat", *self.inputs]}
        names = [outline(group[0].name()).replace("=", "_") for group in groups]
        arguments = [path for path in self.listing.files if path in self.listing.pipes]
        for at, (name, group) in enumerate(zip(names, groups, strict=True)):
            if not name or names.count(name) > 1:
                name = f"{letters(at, len(groups))}-{name}"
            for text in self._select(_paths(group), few=1):
                arguments += ["--column", f"{name}={text}"]
        return {meaning: arguments}

    def _select(self, paths: Sequence[str], few: int = _FEW) -> list[str]:
        """Arguments for just these files: a glob if a simple one does it."""
        paths = sorted(paths, key=numeric_order)
        split = [path.split("/") for path in paths]
        if len(paths) > few and len(set(map(len, split))) == 1:
            pattern = "/".join(map(_wildcard, zip(*split, strict=True)))
            if list(list_files([pattern], self.exclude).files) == paths:
                return [pattern]
        return ["./" + path if path.startswith("-") else path for path in paths]

    def _ask(self, doubt: str, choices: Choices) -> NoReturn:
        kept = [f"--column={name}={text}" for name, texts in self.stated.items() for text in texts]
        kept += [word for text in self.exclude for word in ("--exclude", text)]
        kept += ["--allow-gaps"] * self.allow_gaps
        lines = [
            f"  {meaning}:\n    {self.command} {' '.join(map(_quote, arguments + kept))}"
            for meaning, arguments in choices.items()
        ]
        stop = "" if doubt.endswith("?") else "."
        raise LayoutError("\n".join([f"{doubt}{stop} Say which is meant:", *lines]))


def _grouped(items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    groups: dict[Hashable, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return list(groups.values())


def _paths(columns: list[Series]) -> list[str]:
    return [path for column in columns for path in column.paths]


def _wildcard(names: Sequence[str]) -> str:
    """What all `names` start and end with, around a star that takes in whole numbers."""
    if len(set(names)) == 1:
        return glob.escape(names[0])
    start = _shared_start(names).rstrip("0123456789")
    end = _shared_start([name[len(start) :][::-1] for name in names])[::-1]
    return f"{glob.escape(start)}*{glob.escape(end.lstrip('0123456789'))}"


def _shared_start(names: Sequence[str]) -> str:
    pairs = zip(min(names), max(names), strict=False)
    return "".join(low for low, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))


def _quote(word: str) -> str:
    if word.isprintable():
        return shlex.quote(word)
    # Bytes that are not UTF-8, and control characters, don't survive a trip through a terminal.
    plain = [byte for byte in range(32, 127) if chr(byte) not in "'\\"]
    return "$'" + "".join(chr(b) if b in plain else f"\\x{b:02x}" for b in os.fsencode(word)) + "'"
