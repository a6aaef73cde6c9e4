"""Rounds of one command: its time until the output is on disk, and its peak memory."""

import os
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from benches.commands import Command
from benches.inputs import Store


@dataclass
class Trial:
    command: Command
    store: Store
    out: Path
    cold: bool = False
    peak: int = 0

    def prepare(self) -> None:
        """Put the disk and the page cache in the state that every round starts from."""
        shutil.rmtree(self.out.parent, ignore_errors=True)
        self.out.parent.mkdir(parents=True)
        if self.command.before:
            run(self.command.before.argv(self.store, self.out))
        os.sync()
        for path in files(self.out, *map(self.store.path, self.command.inputs)):
            (evict if self.cold else warm)(path)

    def run(self, metered: bool = True) -> None:
        argv = self.command.argv(self.store, self.out)
        if metered:
            self.peak = max(self.peak, peak_memory(argv))
        else:
            run(argv)
        for path in files(self.out):
            with path.open("rb", buffering=0) as file:
                os.fsync(file.fileno())

    def warm_up(self) -> None:
        """First touch of memory is slow in a virtual machine, so each side gets a round free."""
        if not self.cold:
            self.prepare()
            self.run()

    def size(self) -> int:
        return sum(path.stat().st_size for path in files(self.out))


def median_seconds(work: Callable[[], object], setup: Callable[[], None], rounds: int) -> float:
    seconds = []
    for _ in range(rounds):
        setup()
        start = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - start)
    return median(seconds)


def take_turns(sides: list[Callable[[], object]], rounds: int, calls: int) -> list[float]:
    """Each side's median seconds a call, after a round that is not counted."""
    seconds: list[list[float]] = [[] for _ in sides]
    for _ in range(1 + rounds):
        for side, times in zip(sides, seconds, strict=True):
            time.sleep(0.15)  # BLAS threads keep spinning for a while after a product
            start = time.perf_counter()
            for _ in range(calls):
                side()
            times.append((time.perf_counter() - start) / calls)
    return [median(times[1:]) for times in seconds]


def run(argv: list[str]) -> None:
    done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{argv} exited with {done.returncode}:\n{done.stderr}"


def peak_memory(argv: list[str]) -> int:
    """Run a command, and return the resident bytes of its largest process at their highest.

    GNU time stands between, since a child of this process would start from our high-water mark.
    """
    with tempfile.NamedTemporaryFile("r") as report:
        run(["time", "--format=%M", f"--output={report.name}", *argv])
        return int(report.read()) << 10


def files(*roots: Path) -> list[Path]:
    return [path for root in roots for path in (root, *root.rglob("*")) if path.is_file()]


def warm(path: Path) -> None:
    buffer = bytearray(1 << 20)
    with path.open("rb", buffering=0) as file:
        while file.readinto(buffer):
            pass


def evict(path: Path) -> None:
    with path.open("rb", buffering=0) as file:
        os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
