"""Runs tasks on threads, within limits on cores and memory, while the caller's thread stays free.

Python sees signals only on the main thread, so that one only waits, and Ctrl-C reaches it at once.
"""

from __future__ import annotations

import threading
import time
from contextlib import closing, contextmanager
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Any, NamedTuple

from rowdeal import _core
from rowdeal._errors import Error, UploadError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator

    from rowdeal._engine.budget import Budget
    from rowdeal._output.destination import Destination
    from rowdeal._report import Report
    from rowdeal._tasks import Task

_TICK_SECONDS = 0.1
_UPLOAD_RETRY_SECONDS = (1, 4, 16)


class Step(NamedTuple):
    task: Task
    done: Callable[[Any], Step | None]  # is given the result, and may name a step to run next
    memory: int = 0
    threads: float = 1


class Runner:
    # After an interrupt, a task that cannot stop at once, as in a sync or libzstd, is left behind.
    patience_seconds = 0.4

    def __init__(self, budget: Budget, report: Report) -> None:
        self.budget = budget
        self.report = report
        self.worker = _core.Worker()
        self.on_tick: Callable[[], None] = lambda: None

    @contextmanager
    def started(self, scratch: Destination) -> Iterator[None]:
        """Holds what tasks run on. `budget` is final from here on."""
        with closing(self.report):
            yield

    def run(self, stage: str, total: int | None, steps: Iterable[Step], taken: int = 0) -> None:
        """Runs `steps`, in order as far as they start. `taken` is memory that rows occupy."""
        results: SimpleQueue[tuple[threading.Thread, Any]] = SimpleQueue()
        running: dict[threading.Thread, Step] = {}
        upcoming, waiting = iter(steps), list[Step]()
        memory, already = self.budget.working - taken, self._progress()
        self.report.stage(stage, total)
        try:
            while True:
                if not waiting and (step := next(upcoming, None)):
                    waiting.append(step)
                if waiting and self._fits([*running.values(), waiting[0]], memory):
                    step = waiting.pop(0)
                    thread = threading.Thread(target=self._work, args=(step, results), daemon=True)
                    running[thread] = step
                    thread.start()
                elif not running:
                    return
                elif follow_up := self._collect(results, running):
                    waiting.insert(0, follow_up)
                self.report.progress(self._progress() - already)
                self.on_tick()
        except BaseException as error:
            self._stop(running, is_fault=isinstance(error, Error | OSError))
            raise

    def result(self, stage: str, task: Task, total: int | None = None) -> Any:
        """Runs one task by itself."""
        results: list[Any] = []
        self.run(stage, total, [Step(task, results.append)])
        return results[0]

    def _fits(self, steps: list[Step], memory: int) -> bool:
        return len(steps) == 1 or (
            sum(step.threads for step in steps) <= self.budget.threads
            and sum(step.memory for step in steps) <= memory
        )

    def _progress(self) -> int:
        return self.worker.progress()

    def _execute(self, task: Task) -> Any:
        return run_task(self.worker, task)

    def _work(self, step: Step, results: SimpleQueue[tuple[threading.Thread, Any]]) -> None:
        try:
            result = self._execute(step.task)
        except BaseException as error:
            result = error
        results.put((threading.current_thread(), result))

    def _collect(
        self,
        results: SimpleQueue[tuple[threading.Thread, Any]],
        running: dict[threading.Thread, Step],
    ) -> Step | None:
        try:
            thread, result = results.get(timeout=_TICK_SECONDS)
        except Empty:
            return None
        thread.join()
        step = running.pop(thread)
        if isinstance(result, BaseException):
            raise result
        return step.done(result)

    def _stop(self, running: Iterable[threading.Thread], *, is_fault: bool) -> None:
        """After a fault every task has ended, so the caller may go on, as with a wider window."""
        self.worker.set_cancelled(True)
        deadline = time.monotonic() + self.patience_seconds
        for thread in running:
            if thread.is_alive():
                thread.join(None if is_fault else max(0.0, deadline - time.monotonic()))
        if is_fault:
            self.worker.set_cancelled(False)


def run_task(worker: _core.Worker, task: Task) -> Any:
    """An upload cannot be continued, so a task that makes large ones starts again."""
    for seconds in _UPLOAD_RETRY_SECONDS if task["task"] in ("scatter", "gather") else ():
        try:
            return worker.run(task)
        except UploadError:
            time.sleep(seconds)
    return worker.run(task)
