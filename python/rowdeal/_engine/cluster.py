"""Runs a job's tasks on an executor, whose workers share a file system or a bucket with it.

Tasks are safe to repeat, so the executor may schedule, move and retry them as it likes. It cannot
stop one that runs, so each watches a file that the driver removes when the stage ends.
"""

from __future__ import annotations

import errno
import os
import pickle
import threading
from contextlib import ExitStack, contextmanager, suppress
from typing import TYPE_CHECKING, Any

from rowdeal import _core, _machine, _places
from rowdeal._engine.runner import Runner, run_task
from rowdeal._errors import Error
from rowdeal._extras import import_extra
from rowdeal._numbers import clamp, plural, show_size

if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from concurrent.futures import Future

    from rowdeal._engine.budget import Budget
    from rowdeal._engine.runner import Step
    from rowdeal._output.destination import Destination
    from rowdeal._report import Report
    from rowdeal._tasks import Task

# The others are small, or read what only the driver has.
_SHARED_TASKS = ("count", "scatter", "gather", "digest")
# Enough for a cluster that grows to see the demand, and few enough for a thread to await each.
_LEAST_SUBMITTED, _MOST_SUBMITTED = 64, 4096
_WATCH_SECONDS, _WATCH_URL_SECONDS = 0.1, 1.0


class ClusterRunner(Runner):
    """`executor` may be a Dask client, or the address of a Dask scheduler.

    The budget is that of one task. Without `has_memory`, its memory comes from the workers.
    """

    def __init__(self, budget: Budget, report: Report, executor: Any, *, has_memory: bool) -> None:
        if not isinstance(executor, str) and not hasattr(executor, "submit"):
            raise TypeError(f"executor must be an Executor or a Dask client, not {executor!r}")
        super().__init__(budget._replace(workers=1), report)
        self._executor, self._has_memory = executor, has_memory
        self._scratch: Destination
        self._signal = ""
        self._futures: set[Future[Any]] = set()
        self._lock = threading.Lock()
        self._bytes_done = 0

    @contextmanager
    def started(self, scratch: Destination) -> Iterator[None]:
        self._scratch = scratch
        with super().started(scratch), ExitStack() as stack:
            if isinstance(self._executor, str):
                dask = import_extra("distributed", "dask")
                client = dask.Client(self._executor, set_as_default=False)
                self._executor = stack.enter_context(client)
            self._size_up()
            yield

    def _size_up(self) -> None:
        executor, limits = self._executor, []
        if hasattr(executor, "scheduler_info"):
            if not executor.nthreads():
                self.report.say("Waiting for a worker")
                executor.wait_for_workers(1)
            workers = sum(executor.nthreads().values())
            described = executor.scheduler_info()["workers"].values()
            limits = [
                each["memory_limit"] // each["nthreads"]
                for each in described
                if each["memory_limit"]
            ]
            self._executor = executor.get_executor(pure=False)
        else:
            workers = getattr(executor, "num_workers", 0) or getattr(executor, "_max_workers", 1)
        with _as_os_errors():
            version, memory, cpus = self._executor.submit(_describe_worker).result()
        if version != _core.VERSION:
            reason = f"The workers have rowdeal {version}, and this is {_core.VERSION}"
            raise OSError(errno.EPROTO, reason)
        share = min([memory // min(workers, cpus), *limits]) // 2
        memory = self.budget.memory if self._has_memory else share
        self.budget = self.budget._replace(memory=memory, workers=workers)
        self.report.say(f"Using {plural(workers, 'worker')} with {show_size(memory)} each")

    def run(self, stage: str, total: int | None, steps: Iterable[Step], taken: int = 0) -> None:
        self._signal = self._scratch.scratch_file(f".running-{os.urandom(8).hex()}")
        with _places.open_binary(self._signal, "wb"):
            pass
        if _places.is_url(self._signal):
            self.patience_seconds = 2 * _WATCH_URL_SECONDS
        try:
            super().run(stage, total, steps, taken)
        finally:
            self._end_stage()

    def _end_stage(self) -> None:
        with self._lock:
            signal, self._signal = self._signal, ""
            futures = list(self._futures)
        for future in futures:
            future.cancel()
        with suppress(OSError):  # the storage may be what has failed
            _places.remove([signal] if signal else [])

    def _fits(self, steps: list[Step], memory: int) -> bool:
        return len(steps) <= clamp(2 * self.budget.workers, _LEAST_SUBMITTED, _MOST_SUBMITTED)

    def _progress(self) -> int:
        return super()._progress() + self._bytes_done

    def _execute(self, task: Task) -> Any:
        if task["task"] not in _SHARED_TASKS:
            return super()._execute(task)
        # Pickled, or Dask would search it for tasks of its own.
        payload = pickle.dumps(_for_any_folder(task))
        with _as_os_errors():
            with self._lock:
                if not self._signal:
                    raise InterruptedError
                future = self._executor.submit(_run_on_worker, payload, self._signal)
                self._futures.add(future)
            try:
                result, handled = future.result()
            finally:
                with self._lock:
                    self._futures.discard(future)
        with self._lock:
            self._bytes_done += handled
        return result

    def _stop(self, running: Iterable[threading.Thread], *, is_fault: bool) -> None:
        self._end_stage()
        super()._stop(running, is_fault=is_fault)


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """An executor reports lost workers with exceptions of its own."""
    try:
        yield
    except (Error, OSError, MemoryError, ImportError):
        raise
    except Exception as error:
        raise OSError(errno.EIO, f"The cluster failed: {error!r}") from error


def _for_any_folder(task: Task) -> Task:
    """Workers stand in other folders. Only the paths of inputs can be relative."""
    if "source" in task:
        return {**task, "source": _for_any_folder(task["source"])}
    pieces = [
        {**piece, "path": os.fsencode(_places.absolute(os.fsdecode(piece["path"])))}
        for piece in task.get("pieces", ())
    ]
    return {**task, "pieces": pieces} if pieces else task


def _describe_worker() -> tuple[str, int, int]:
    return _core.VERSION, _machine.available_memory(), _machine.usable_cpus()


def _run_on_worker(payload: bytes, signal: str) -> tuple[Any, int]:
    """The result of a task, and the bytes that it handled."""
    if not _places.is_file(signal):
        reason = "A worker cannot see this; the output and --tmp-dir must be on shared storage"
        raise FileNotFoundError(errno.ENOENT, reason, os.path.dirname(signal))
    worker, ended = _core.Worker(), threading.Event()

    def watch() -> None:
        while not ended.wait(_WATCH_URL_SECONDS if _places.is_url(signal) else _WATCH_SECONDS):
            with suppress(OSError):  # an outage is for the task to report
                worker.set_cancelled(not _places.is_file(signal))

    threading.Thread(target=watch, daemon=True).start()
    try:
        return run_task(worker, pickle.loads(payload)), worker.progress()
    finally:
        ended.set()
