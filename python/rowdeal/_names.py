"""What one file name says by itself, and how output files are named."""

import os
from functools import lru_cache
from typing import NamedTuple

MANIFEST = "rowdeal.json"
WORK_FOLDER = ".rowdeal-unfinished"
STDIN = "-"
DEFAULT_STEM = "data"
DEFAULT_DIGITS = 4

_CODECS = {
    ".gz": "gz",
    ".gzip": "gz",
    ".bgz": "gz",
    ".zst": "zst",
    ".zstd": "zst",
    ".xz": "xz",
    ".bz2": "bz2",
}
_MARKERS = (MANIFEST, "_SUCCESS", "_metadata", "_common_metadata")
_MARKER_PREFIXES = ("_started_", "_committed_")
_NOTES = ("README", "LICENSE", "LICENCE", "COPYING")
_NOTE_SUFFIXES = ("", ".md", ".txt", ".rst", ".html", ".pdf")


class PartNames(NamedTuple):
    """The names of a column's output parts: `before`, a number, perhaps `of` a count, `after`."""

    before: str
    after: str
    digits: int = DEFAULT_DIGITS
    of: str = ""

    def name(self, index: int, count: int) -> str:
        digits = max(self.digits, len(str(count - 1)))
        total = f"{self.of}{count:0{digits}}" if self.of else ""
        return f"{self.before}{index:0{digits}}{total}{self.after}"


def split_codec(name: str) -> tuple[str, str | None]:
    """`a.jsonl.gz` gives `("a.jsonl", "gz")`."""
    stem, suffix = os.path.splitext(name)
    codec = _CODECS.get(suffix.lower())
    return (stem, codec) if codec else (name, None)


@lru_cache(maxsize=4)  # each check of a file asks
def format_suffix(name: str) -> str:
    """The lower-case suffix below the codec's and any part number: `.csv` for `a.CSV.007.gz`."""
    stem, suffix = os.path.splitext(split_codec(name)[0])
    while suffix[1:2].isdigit() and suffix[1:].replace("-of-", "").isdigit():
        stem, suffix = os.path.splitext(stem)
    return suffix.lower()


def split_suffixes(name: str) -> tuple[str, str]:
    """`a.b.jsonl.gz` gives `("a.b", ".jsonl.gz")`. A number is no suffix."""
    stem, suffix = os.path.splitext(split_codec(name)[0])
    if suffix[1:].isdigit():
        stem += suffix
    return stem, name[len(stem) :]


def numbered(name: str) -> PartNames:
    """Part names for a column that came without a number."""
    stem, suffixes = split_suffixes(name)
    return PartNames(stem + ".", suffixes)


def is_marker(name: str) -> bool:
    """Whether a tool left this file beside the data that it wrote."""
    return name in _MARKERS or name.startswith(_MARKER_PREFIXES)


def is_note(name: str) -> bool:
    """Whether this is a README or a licence, which `license.npy` is not."""
    stem, suffix = os.path.splitext(name)
    if suffix.lower() not in _NOTE_SUFFIXES:
        return stem in _NOTES
    first_word = stem.replace("-", ".").replace("_", ".").partition(".")[0]
    return stem.upper() in _NOTES or first_word in _NOTES


def visible(path: str) -> str:
    """A relative path like `path` that stays in its folder and is not passed over there."""
    names = [DEFAULT_STEM + name if name[0] == "." else name for name in path.split("/") if name]
    if is_marker(names[-1]) or is_note(names[-1]):
        names[-1] = f"{DEFAULT_STEM}-{names[-1]}"
    return "/".join(names)


def file_name(column: str, like: str) -> str:
    """A file name for the user's name of a column, with the suffixes of the file `like`."""
    stem = split_codec(column)[0].replace("/", "_").replace("\0", "_")
    suffix = format_suffix(like)
    if not suffix:
        stem = stem.replace(".", "_")  # or the name would claim a format
    elif stem.lower().endswith(suffix):
        stem = stem[: -len(suffix)]
    return visible(stem + suffix + like[len(split_codec(like)[0]) :])


def letters(index: int, count: int) -> str:
    """One of `count` labels that sort in order and cannot be taken for part numbers."""
    label = chr(ord("a") + index % 26)
    return label if count <= 26 else letters(index // 26, -(-count // 26)) + label
