"""How many rows of each class the parts of a split hold, as a table or a plot."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from rowdeal._extras import import_extra
from rowdeal._labels import encode
from rowdeal._rounding import Counts
from rowdeal._rows import checked_rows
from rowdeal.splits._holdout import TrainValidTest
from rowdeal.splits._market import Market, Sample, Uploader

_MOST_COLOURS = 20
_MOST_BARS = 200
_MOST_TICKS = 25


@dataclass(frozen=True, eq=False, repr=False)
class ClassCounts:
    """`counts[p, c]` rows of `parts[p]` have `classes[c]`. Printing it shows the table."""

    parts: list[Any]
    classes: NDArray[Any]
    counts: Counts

    def __repr__(self) -> str:
        lines = [["", *_names(self.classes), "total"]]
        for name, counts in zip(_names(self.parts), self.counts.tolist(), strict=True):
            lines.append([name, *(f"{count:,}" for count in (*counts, sum(counts)))])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.rjust, line, widths)) for line in lines)

    def plot(self, kind: Literal["bars", "heatmap"] | None = None, ax: Any = None) -> Any:
        """Draws on matplotlib axes, by default new ones, and returns them.

        Without `kind`, the plot has stacked bars where they can be told apart, else a heat map.
        """
        if kind not in (None, "bars", "heatmap"):
            raise ValueError(f"kind must be 'bars' or 'heatmap', not {kind!r}")
        pyplot = import_extra("matplotlib.pyplot", "plot")
        ax = ax or pyplot.subplots(layout="constrained")[1]
        parts, classes = self.counts.shape
        if kind == "bars" or (not kind and classes <= _MOST_COLOURS and parts <= _MOST_BARS):
            colours = pyplot.get_cmap("tab10" if classes <= 10 else "tab20")
            bottoms = self.counts.cumsum(axis=1) - self.counts
            bars = [
                ax.bar(range(parts), counts, bottom=bottom, color=colours(code % colours.N))
                for code, (counts, bottom) in enumerate(zip(self.counts.T, bottoms.T, strict=True))
            ]
            names = [name.replace("$", r"\$") for name in _names(self.classes)]
            ax.legend(bars, names, title="class", loc="upper left", bbox_to_anchor=(1, 1))
            ax.set_ylabel("rows")
            ax.use_sticky_edges = False
            ax.set_ylim(bottom=0)
        else:
            image = ax.imshow(self.counts.T, aspect="auto", origin="lower", cmap="Blues")
            ax.figure.colorbar(image, ax=ax, label="rows")
            _set_ticks(ax.yaxis, self.classes)
            ax.set_ylabel("class")
        _set_ticks(ax.xaxis, self.parts)
        ax.set_xlabel("part")
        return ax


def class_counts(labels: Any, split: Any) -> ClassCounts:
    """Counts the classes in a list or dict of row arrays, a `TrainValidTest` or a `Sample`."""
    encoded, parts = encode(labels), _named_parts(split)
    counts = np.zeros((len(parts), len(encoded.classes)), np.int64)
    for line, rows in zip(counts, parts.values(), strict=True):
        codes = encoded.codes[checked_rows(rows, len(encoded.codes))]
        line[:] = np.bincount(codes, minlength=len(line))
    return ClassCounts(list(parts), encoded.classes, counts)


def _named_parts(split: Any) -> Mapping[Any, Any]:
    if isinstance(split, Sample):
        return {"rows": split.rows}
    if isinstance(split, TrainValidTest):
        return split._asdict()
    if isinstance(split, Mapping):
        return split
    if any(isinstance(item, Uploader) for item in (split, *split[:1])) or isinstance(split, Market):
        raise TypeError(
            "uploaders' rows may number two sets of labels; count those of one, "
            "such as [uploader.train for uploader in market.uploaders]"
        )
    if len(split) and not isinstance(split[0], Sample) and np.ndim(split[0]) == 0:
        return {"rows": split}
    return dict(enumerate(part.rows if isinstance(part, Sample) else part for part in split))


def _names(values: Any) -> list[str]:
    return [v.decode(errors="replace") if isinstance(v, bytes) else str(v) for v in values]


def _set_ticks(axis: Any, values: Any) -> None:
    step = len(values) // _MOST_TICKS + 1
    axis.set_ticks(range(0, len(values), step), _names(values[::step]), parse_math=False)
