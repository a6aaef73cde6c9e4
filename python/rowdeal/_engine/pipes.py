"""Inputs that can be read only once. A shuffle reads twice, so they are drained first."""

from __future__ import annotations

import os
import stat
from functools import partial
from typing import TYPE_CHECKING, Any

from rowdeal import _places
from rowdeal._engine.runner import Step
from rowdeal._inputs.stored import Stored
from rowdeal._names import STDIN

if TYPE_CHECKING:
    from rowdeal._engine.runner import Runner
    from rowdeal._output.destination import Destination
    from rowdeal._tasks import Task


def label(path: str) -> str:
    return "stdin" if path == STDIN else path


def as_file(path: str) -> str | None:
    """The path at which an input can be read twice, or None for a pipe."""
    if _places.is_url(path):
        return path
    if path != STDIN:
        return path if stat.S_ISREG(os.stat(path).st_mode) else None
    is_whole_file = stat.S_ISREG(os.fstat(0).st_mode) and os.lseek(0, 0, os.SEEK_CUR) == 0
    return "/dev/stdin" if is_whole_file and os.access("/dev/stdin", os.R_OK) else None


def drain(runner: Runner, scratch: Destination, pipes: list[str]) -> dict[str, Stored]:
    """Reads all pipes at once, since one writer may feed several. Half the budget may hold them."""
    stored: dict[str, Stored] = {}

    def done(pipe: str, task: Task, result: Any) -> Step | None:
        if not result["ended"]:
            path = scratch.scratch_file(f"pipe-{os.urandom(4).hex()}")
            task = {**task, "overflow": os.fsencode(path)}
            return Step(task, partial(done, pipe, task), threads=0)
        path = os.fsdecode(task["overflow"] or task["name"])
        stored[pipe] = Stored(label(pipe), path, result["bytes"])
        if not task["overflow"]:
            runner.budget = runner.budget._replace(held=runner.budget.held + result["bytes"])
        return None

    steps: list[Step] = []
    try:
        for pipe in pipes:
            task = {
                "task": "spool",
                "descriptor": _open(pipe),
                "name": os.fsencode("/dev/stdin" if pipe == STDIN else pipe),
                "memory": max(0, runner.budget.memory // 2 - runner.budget.held) // len(pipes),
                "overflow": None,
            }
            steps.append(Step(task, partial(done, pipe, task), threads=0))
        if steps:
            runner.run("reading", None, steps)
    finally:
        for step in steps:
            os.close(step.task["descriptor"])
    return stored


def _open(pipe: str) -> int:
    # Opening a named pipe would otherwise wait for its writer, who may be waiting for another.
    return os.dup(0) if pipe == STDIN else os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
