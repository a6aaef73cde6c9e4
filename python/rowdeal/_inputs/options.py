"""The options that say how to read an input, checked once for every command."""

import os
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from rowdeal._formats import check_spec
from rowdeal._formats.raw import Raw
from rowdeal._inputs.discovery import Paths
from rowdeal._names import split_codec


class InputOptions(TypedDict, total=False):
    """Keywords that every function with an input takes. docs/formats.md explains them."""

    dim: int | None
    dtype: Any
    format: str | Iterable[str] | Mapping[str, str] | None
    header: bool | None
    zero_terminated: bool
    concat: bool
    aligned: bool
    column: Mapping[str, Paths] | None
    exclude: Paths
    allow_gaps: bool


class FormatRules:
    """What the user said about formats."""

    def __init__(self, options: InputOptions) -> None:
        dim, dtype = options.get("dim"), options.get("dtype")
        self.dtype = "float32" if dtype is None else Raw(dtype, 1).dtype
        self.raw_spec = None if dim is None else Raw(self.dtype, dim).spec
        self.header = options.get("header")
        self.zero_terminated = bool(options.get("zero_terminated"))
        self.by_glob = [(glob, check_spec(spec)) for glob, spec in _pairs(options.get("format"))]

    def overrule(self, spec: str, has_header: bool) -> bool:
        """Whether the user asks to read a file otherwise than a manifest records it."""
        kind, _, dim = spec.partition(":")
        if kind not in ("lines", "nul", "csv"):
            return bool(dim) and self.raw_spec not in (None, spec)
        return self.header not in (None, has_header) or (self.zero_terminated and kind != "nul")

    def stated(self, *names: str) -> tuple[str, str] | None:
        """The last `--format` whose glob matches one of a file's names: the glob and the format."""
        if not self.by_glob:
            return None
        from fnmatch import fnmatchcase

        spellings = {split_codec(name)[0] for name in names} | set(names)
        spellings |= {os.path.basename(name) for name in spellings}
        for glob, spec in reversed(self.by_glob):
            if any(name == glob or fnmatchcase(f"/{name}", f"*/{glob}") for name in spellings):
                return glob, spec
        return None


def _pairs(given: str | Iterable[str] | Mapping[str, str] | None) -> list[tuple[str, str]]:
    if isinstance(given, Mapping):
        return [(os.fspath(glob), spec) for glob, spec in given.items()]
    texts = [given] if isinstance(given, str) else given or ()
    return [(glob or "*", spec) for glob, _, spec in (text.rpartition("=") for text in texts)]
