"""`shuffle`: output row `j` is input row `Permutation(n, seed)[j]`."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any, Unpack

from rowdeal import _places
from rowdeal._errors import AlignmentError, LayoutError
from rowdeal._jobs.job import Job, Operation, Result
from rowdeal._jobs.options import JobOptions
from rowdeal._names import MANIFEST
from rowdeal._numbers import at_least, plural
from rowdeal._output import manifest as manifests
from rowdeal._output.layout import Cutting
from rowdeal._output.splits import Splits, SplitSizes
from rowdeal._permutation import checked_seed

if TYPE_CHECKING:
    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._output.layout import Layout
    from rowdeal._output.manifest import Manifest
    from rowdeal._tasks import Order

# Short enough to type, and to survive JSON readers that use floats.
_DRAWN_SEED_BYTES = 5


def shuffle(
    src: Source = None,
    out: Path | None = None,
    *,
    seed: int | None = None,
    n: int | None = None,
    split: SplitSizes | None = None,
    like: Path | None = None,
    **options: Unpack[JobOptions],
) -> Result:
    """Write the rows of `src` to `out` in one random order, the same for every column.

    Args:
        src: A path, a glob, a list of them, or `{column: paths}`. `"-"` is stdin.
        out: A file or folder that does not exist yet or is empty. None is stdout.
        seed: From 0 to 2**64 - 1. By default one is drawn, printed on stderr and recorded.
        n: Write only the first `n` rows of the order, which are an exact sample.
        split: Sub-folders for consecutive ranges of the order, such as
            `{"valid": 1000, "test": "1%", "train": "rest"}` or the same as the command takes it.
        like: An earlier output folder, whose seed, splits and part cuts to repeat.
        **options: Each further flag of the command, such as `memory="2G"`, `shards=8`,
            `compress="zst"`, `dim=1024` or `overwrite=True`. `quiet=False` shows progress.

    Raises:
        rowdeal.Error: The data is damaged, misaligned, ambiguous or too large for `memory`.
        OSError: The output exists, or the system failed. Nothing was published.
    """
    if like is None:
        return Job(Shuffle(seed, n, split), src, out, options).run()
    given = seed, n, split, options.get("shards"), options.get("rows_per_shard")
    if any(option is not None for option in given):
        raise ValueError(
            "--like sets the seed, sample, splits and shards; give none of those with it"
        )
    return Job(_ShuffleLike(_places.checked(like)), src, out, options).run()


class Shuffle(Operation):
    name, verb = "shuffle", "Shuffled"

    def __init__(self, seed: int | None, n: int | None, split: SplitSizes | None) -> None:
        self.seed = self._given_seed = None if seed is None else checked_seed(seed)
        self._limit = None if n is None else at_least(0, "n", n)
        self._splits = None if split is None else Splits(split)
        self.needs_folder = split is not None

    def identity(self) -> Any:
        return self._given_seed, self._limit, self._splits

    def begin(self, job: Job) -> None:
        if self.seed is None:
            earlier = job.destination.journal.get("seed")
            self.seed = (
                int.from_bytes(os.urandom(_DRAWN_SEED_BYTES)) if earlier is None else earlier
            )
            job.destination.journal.record("seed", self.seed)
            job.report.say(f"Drew seed {self.seed}", always=True)

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        cutting = self.cut(job.layout, rows, job.came_in_parts)
        return shuffle_order(rows, self.seed, (0, cutting.rows)), cutting

    def cut(self, layout: Layout, rows: int, came_in_parts: bool) -> Cutting:
        kept = rows if self._limit is None else min(rows, self._limit)
        sizes: Any = self._splits.sizes(kept) if self._splits else {None: kept}
        return layout.cut(sizes, came_in_parts)


class _ShuffleLike(Operation):
    name, verb = Shuffle.name, Shuffle.verb

    def __init__(self, folder: str) -> None:
        self._folder, self._earlier = folder, earlier_shuffle(folder)
        self.seed = self._earlier.seed
        self.needs_folder = self._earlier.in_parts or self._earlier.splits[0].name is not None

    def identity(self) -> Any:
        return self._earlier

    def guarded_paths(self) -> list[str]:
        return [os.path.join(self._folder, MANIFEST)]

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        earlier = self._earlier
        if rows != earlier.source_rows:
            raise AlignmentError(
                f"{job.input.found.columns[0].name} has {plural(rows, 'row')}, "
                f"but {self._folder} was shuffled from {earlier.source_rows:,}"
            )
        cutting = Cutting(earlier.positions[0], earlier.splits, earlier.in_parts)
        return shuffle_order(rows, self.seed, earlier.positions), cutting


def shuffle_order(rows: int, seed: int | None, positions: tuple[int, int]) -> Order:
    return {"kind": "shuffle", "rows": rows, "seed": seed, "positions": positions}


def earlier_shuffle(folder: str) -> Manifest:
    if _places.is_file(folder):
        raise LayoutError(
            f"{folder} is a single file, which has no manifest; give its --seed instead"
        )
    manifest = manifests.read(folder)
    if manifest.operation != Shuffle.name:
        raise LayoutError(f"{folder} was written by {manifest.operation}, not by shuffle")
    return manifest
