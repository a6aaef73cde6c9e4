"""The disk space that a plan takes."""

import errno
import os
from typing import NamedTuple

from rowdeal import _places
from rowdeal._engine.plan import Plan
from rowdeal._numbers import clamp, show_size

FREES_PER_COLUMN = 16
# For compression that the input gives no measure of. Too high a guess would refuse a job that fits.
_GUESSED_RATIO = 0.2


class Demand(NamedTuple):
    """What a column has yet to write."""

    output: int
    in_flight: int  # the most of that to be written while its spill is still there
    spill: int
    earlier_spill: int = 0  # is on disk already, and will be freed


def peak_disk(plans: list[Plan]) -> int:
    """About the most disk that spill and output take at once."""
    return _peak([Demand(output_bytes(p), in_flight(p), p.spill_bytes) for p in plans])


def output_bytes(plan: Plan) -> int:
    """The size of a column's output: exact for a plain shuffle, and otherwise an estimate."""
    if not plan.target.encoding:
        return plan.bytes
    if plan.source and not plan.source.is_plain:
        return round(plan.bytes * plan.source.column.stored_bytes / max(plan.source.bytes, 1))
    return round(plan.bytes * _GUESSED_RATIO)


def in_flight(plan: Plan) -> int:
    """Spill is freed once a task's parts are durable, and by then the next task has begun."""
    if not plan.spill_bytes:
        return 0
    if not plan.frees_spill:
        return output_bytes(plan)
    tasks, budget = len(plan.cuts.gathers), plan.budget
    shape = plan.shape(plan.bytes // tasks, budget.working)
    at_once = clamp(budget.working // shape.memory, 1, budget.threads // shape.cores)
    return (at_once + 1) * output_bytes(plan) // tasks


def check_space(demands: list[Demand], output_folder: str | None, spill_folder: str) -> None:
    output, spill = sum(each.output for each in demands), sum(each.spill for each in demands)
    spills = any(each.spill or each.earlier_spill for each in demands)
    if _places.is_url(spill_folder):
        spill = spills = False
    if spills and output_folder and os.stat(output_folder).st_dev == os.stat(spill_folder).st_dev:
        _require(_peak(demands), output_folder)
        return
    if output_folder:
        _require(output, output_folder)
    if spill:
        _require(spill, spill_folder)


def _peak(demands: list[Demand]) -> int:
    spilled = [each for each in demands if each.spill or each.earlier_spill]
    earlier = sum(each.earlier_spill for each in spilled)
    spill = earlier + sum(each.spill for each in spilled)
    output = sum(each.output for each in spilled)
    unfreed = max((each.in_flight for each in spilled), default=0)
    overlap = min(unfreed + min(spill, output) // FREES_PER_COLUMN, spill, output)
    unspilled = sum(each.output for each in demands) - output
    return unspilled + max(spill, output) + overlap - earlier


def _require(size: int, folder: str) -> None:
    usage = os.statvfs(folder)
    free = usage.f_bavail * usage.f_frsize
    # Some network file systems report no size at all.
    if usage.f_blocks and size > free:
        reason = f"the job needs {show_size(size)} and {show_size(free)} is free"
        raise OSError(errno.ENOSPC, f"Not enough space: {reason}", folder)
