"""Carries out the plans of a job: first the columns in memory, then those that need the disk."""

from __future__ import annotations

from itertools import chain
from typing import TYPE_CHECKING

from rowdeal._engine import counting, disk
from rowdeal._engine.gathering import Gathering
from rowdeal._tasks import stored_bytes

if TYPE_CHECKING:
    from collections.abc import Callable

    from rowdeal._engine.gathering import Written
    from rowdeal._engine.plan import Plan
    from rowdeal._engine.runner import Runner
    from rowdeal._output.destination import Destination
    from rowdeal._tasks import Order


def move(
    runner: Runner,
    destination: Destination,
    plans: list[Plan],
    order: Order,
    before_scatter: Callable[[], None],
) -> list[list[Written]]:
    """Returns what was written for each part of each column."""
    destination.prepare([part.path for plan in plans for part in plan.target.parts])
    columns = [Gathering(destination, order, index, plan) for index, plan in enumerate(plans)]
    left = [column for column in columns if column.groups]
    demands = [column.demand() for column in left]
    disk.check_space(demands, destination.output_folder, destination.scratch_parent)
    destination.space_needed = disk.peak_disk(plans)

    for column in left:
        if column.spill:
            runner.worker.release(column.source.pieces)
    _gather_in_waves(runner, [c for c in left if c.plan.strategy == "memory"])
    _gather(runner, [c for c in left if c.plan.strategy in ("reads", "none")])
    if scatters := [step for column in left if column.spill for step in column.spill.steps()]:
        before_scatter()
        total = sum(stored_bytes(step.task["pieces"]) for step in scatters)
        runner.run("scattering", total, scatters)
    _gather(runner, [column for column in left if column.spill])
    return [column.results() for column in columns]


def _gather_in_waves(runner: Runner, columns: list[Gathering]) -> None:
    """A wave is the columns that fit in memory together. The first has all that counting kept."""
    budget = runner.budget
    columns.sort(key=lambda column: not column.source.is_kept)
    while columns:
        wave, taken, room = list[Gathering](), 0, budget.working
        for column in columns:
            room = min(room, budget.for_rows(column.plan.least_memory, column.source.window))
            size = column.source.footprint(budget.threads)
            if wave and not column.source.is_kept and taken + size > room:
                break
            wave.append(column)
            taken += size
        missing = [column.source for column in wave if not column.source.is_kept]
        if missing and not budget.workers:  # whose tasks load for themselves
            counting.load(runner, missing, taken)
        _gather(runner, wave, taken)
        for column in wave:
            runner.worker.release(column.source.pieces)
        columns = columns[len(wave) :]


def _gather(runner: Runner, columns: list[Gathering], taken: int = 0) -> None:
    if columns:
        memory = runner.budget.working - taken
        steps = chain.from_iterable(column.steps(memory) for column in columns)
        runner.run("writing", sum(column.bytes_left for column in columns), steps, taken)
