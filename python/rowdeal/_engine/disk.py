"""The disk space that a plan takes."""

import errno
import os

from rowdeal._engine.plan import Plan
from rowdeal._numbers import show_size

FREES_PER_COLUMN = 16
# For compression that the input gives no measure of. Too high a guess would refuse a job that fits.
_GUESSED_RATIO = 0.2


def peak_disk(plans: list[Plan]) -> int:
    """About the most disk that spill and output take at once."""
    spilled = [plan for plan in plans if plan.spill_bytes]
    spill = sum(plan.spill_bytes for plan in spilled)
    output = sum(map(output_bytes, spilled))
    # Spill is freed a task at a time, once that task's parts are durable.
    in_flight = max((output_bytes(plan) // len(plan.cuts.gathers) for plan in spilled), default=0)
    overlap = min(2 * in_flight + min(spill, output) // FREES_PER_COLUMN, spill, output)
    others = sum(output_bytes(plan) for plan in plans if not plan.spill_bytes)
    return others + max(spill, output) + overlap


def output_bytes(plan: Plan) -> int:
    """The size of a column's output: exact for a plain shuffle, and otherwise an estimate."""
    if not plan.target.encoding:
        return plan.bytes
    if plan.source and not plan.source.is_plain:
        return round(plan.bytes * plan.source.column.stored_bytes / max(plan.source.bytes, 1))
    return round(plan.bytes * _GUESSED_RATIO)


def check_space(plans: list[Plan], output: str | None, spill: str, in_place: int) -> None:
    """`output` and `spill` are folders, and an earlier run has already written `in_place` bytes."""
    needs = {output: sum(map(output_bytes, plans))} if output else {}
    if spill_bytes := sum(plan.spill_bytes for plan in plans):
        is_shared = output and os.stat(output).st_dev == os.stat(spill).st_dev
        needs |= {output: peak_disk(plans)} if output and is_shared else {spill: spill_bytes}
    for folder, needed in needs.items():
        usage = os.statvfs(folder)
        free = usage.f_bavail * usage.f_frsize
        # Some network file systems report no size at all.
        if usage.f_blocks and needed - in_place > free:
            reason = f"the job needs {show_size(needed - in_place)} and {show_size(free)} is free"
            raise OSError(errno.ENOSPC, f"Not enough space: {reason}", folder)
