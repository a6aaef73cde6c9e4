"""Targets, results and the table that sets one against the other."""

from collections.abc import Iterator
from dataclasses import dataclass, field

MIB = 1 << 20
HEADINGS = ("job", "rowdeal", "MiB", "peer", "time", "MiB", "ratio", "target", "")


@dataclass(frozen=True)
class Target:
    """Against one peer: so many times faster, or within so many times its time or its size."""

    faster: float | None = None
    within: float | None = None
    size: float | None = None


@dataclass(frozen=True)
class Figures:
    seconds: float
    peak: int
    size: int = 0

    def cells(self) -> tuple[str, str]:
        time = f"{self.seconds:.2f} s" if self.seconds >= 1 else f"{self.seconds * 1000:.1f} ms"
        time = f"{self.seconds * 1e6:.1f} us" if self.seconds < 1e-3 else time
        return time, f"{self.peak / MIB:.0f}" if self.peak else ""


@dataclass
class Result:
    job: str
    memory_limit: int | None = None
    ours: Figures | None = None  # set once the output has passed its check
    peers: list[tuple[str, Figures, Target]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def table(results: list[Result]) -> list[str]:
    rows = [HEADINGS, *(row for result in results for row in _rows(result))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map("{:{}{}}".format, row, "<>><>>>><", widths)).rstrip() for row in rows]
    return [
        *lines,
        "Medians, synced. MiB: peak resident memory of the largest process. "
        "Ratio: times faster, or times the peer's where the target is <=.",
        *(f"{result.job}: {note}" for result in results for note in result.notes),
    ]


def _rows(result: Result) -> Iterator[tuple[str, ...]]:
    if result.ours:
        lead = (result.job, *result.ours.cells())
        for comparison in list(_comparisons(result, result.ours)) or [("",) * 6]:
            yield *lead, *comparison
            lead = ("", "", "")


def _comparisons(result: Result, ours: Figures) -> Iterator[tuple[str, ...]]:
    for name, theirs, target in result.peers:
        if target.within:
            yield name, *theirs.cells(), *_at_most(ours.seconds / theirs.seconds, target.within)
        else:
            yield name, *theirs.cells(), *_at_least(theirs.seconds / ours.seconds, target.faster)
        if target.size:
            yield f"{name}: size", "", "", *_at_most(ours.size / theirs.size, target.size)
    if limit := result.memory_limit:
        yield "memory bound", "", f"{limit / MIB:.0f}", *_at_most(ours.peak / limit, 1)


def _at_least(ratio: float, bound: float | None) -> tuple[str, str, str]:
    if bound is None:
        return f"{ratio:.2f}", "", ""
    return f"{ratio:.2f}", f">= {bound:g}", "met" if ratio >= bound else "MISSED"


def _at_most(ratio: float, bound: float) -> tuple[str, str, str]:
    return f"{ratio:.2f}", f"<= {bound:g}", "met" if ratio <= bound else "MISSED"
