"""`unshuffle`: puts the rows of a shuffle back where they came from."""

from __future__ import annotations

import os
import re
from collections import Counter
from functools import reduce
from operator import and_
from typing import TYPE_CHECKING, Any, Unpack

from rowdeal import _places
from rowdeal._errors import AlignmentError, LayoutError
from rowdeal._jobs.job import Job, Operation, Result
from rowdeal._jobs.options import JobOptions
from rowdeal._jobs.shuffle import earlier_shuffle
from rowdeal._names import MANIFEST
from rowdeal._numbers import plural
from rowdeal._permutation import checked_seed

if TYPE_CHECKING:
    from rowdeal._engine.counting import Measured
    from rowdeal._engine.source import Input
    from rowdeal._inputs.discovery import Path, Source
    from rowdeal._output.layout import Cutting
    from rowdeal._output.manifest import Manifest
    from rowdeal._tasks import Order


def unshuffle(
    src: Source = None,
    out: Path | None = None,
    *,
    seed: int | None = None,
    like: Path | None = None,
    **options: Unpack[JobOptions],
) -> Result:
    """Restore the original order of shuffled rows, or of rows computed one by one from them.

    Args:
        src: The shuffled data, named as for `shuffle`. It must hold every row.
        out: As for `shuffle`.
        seed: The seed of the shuffle. Not needed where `src` has its manifest.
        like: The shuffle's output folder, for data that lies elsewhere.
        **options: As for `shuffle`.
    """
    if seed is not None and like is not None:
        raise ValueError("give --seed or --like, not both")
    operation = _Unshuffle(seed, None if like is None else _places.checked(like))
    job = Job(operation, src, out, options)
    operation.find_seed(job.input)
    return job.run()


class _Unshuffle(Operation):
    name, verb = "unshuffle", "Unshuffled"

    def __init__(self, seed: int | None, like: str | None) -> None:
        self.seed = None if seed is None else checked_seed(seed)
        self._like = like
        self._shuffles: dict[str, Manifest] = {}  # by folder

    def find_seed(self, source: Input) -> None:
        # With a seed given, a manifest counts only if it lists these very files.
        is_given = self.seed is not None or self._like is not None
        folders = [] if is_given and not source.recorded() else sorted(source.manifests)
        folders = [
            at for at in folders if not is_given or source.manifests[at].operation == "shuffle"
        ]
        for folder in [self._like, *folders] if self._like is not None else folders:
            earlier = earlier_shuffle(folder)
            name = folder or "."
            if self.seed not in (None, earlier.seed):
                raise LayoutError(f"{name} was shuffled with seed {earlier.seed}, not {self.seed}")
            if earlier.rows != earlier.source_rows:
                raise AlignmentError(
                    f"{name} holds {earlier.rows:,} of {plural(earlier.source_rows, 'row')}; "
                    "a sample or one split cannot be unshuffled"
                )
            self.seed, self._shuffles[name] = earlier.seed, earlier
        if self.seed is None:
            raise ValueError(f"there is no {MANIFEST} beside the input; give --seed or --like")

    def identity(self) -> Any:
        return self.seed

    def guarded_paths(self) -> list[str]:
        return [] if self._like is None else [os.path.join(self._like, MANIFEST)]

    def select(self, job: Job, rows: int) -> tuple[Order, Cutting]:
        for folder, earlier in self._shuffles.items():
            if rows != earlier.rows:
                name = job.input.found.columns[0].name
                raise AlignmentError(
                    f"{name} has {plural(rows, 'row')}, but {folder} has {earlier.rows:,}"
                )
            for column in job.measured:
                _check_part_order(column, folder, earlier)
        return unshuffle_order(rows, self.seed), job.layout.cut({None: rows}, job.came_in_parts)


def _check_part_order(column: Measured, folder: str, earlier: Manifest) -> None:
    """A shell lists `test train valid` by name, which is seldom the order of their positions."""
    sizes = [sum(split.part_rows) for split in earlier.splits]
    part_sizes = [rows for split in earlier.splits for rows in split.part_rows]
    given = column.part_rows
    by_size = given not in (sizes, part_sizes) and sorted(given) in map(sorted, (sizes, part_sizes))

    names = [split.name for split in earlier.splits if split.name]
    paths = [part.file.name for part in column.column.parts]
    named = [Counter({at: _uses(name, path) for at, name in enumerate(names)}) for path in paths]
    in_all = reduce(and_, named)
    places = [min(each - in_all) for each in named if len(each - in_all) == 1]
    if by_size or places != sorted(places):
        order = f"its splits, which is {', '.join(names)}" if names else "its parts"
        raise AlignmentError(
            f"the parts of {column.column.name} are not in the order of {folder}; "
            f"name them after --concat in the order of {order}"
        )


def _uses(word: str, path: str) -> int:
    return len(re.findall(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", path))


def unshuffle_order(rows: int, seed: int | None) -> Order:
    return {"kind": "unshuffle", "rows": rows, "seed": seed}
