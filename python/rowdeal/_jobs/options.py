"""The keywords that the jobs share."""

from __future__ import annotations

import errno
import os
import stat
from typing import TYPE_CHECKING, Any

from rowdeal import _places
from rowdeal._engine.budget import Budget
from rowdeal._engine.runner import Runner
from rowdeal._inputs.options import InputOptions
from rowdeal._output.layout import Layout
from rowdeal._report import Report

if TYPE_CHECKING:
    from rowdeal._inputs.discovery import Path


class RunOptions(InputOptions, total=False):
    """Keywords of every command. docs/commands.md explains them."""

    memory: int | str | None
    threads: int | None
    tmp_dir: Path | None
    quiet: bool
    executor: Any
    cluster: str | None


class JobOptions(RunOptions, total=False):
    """Keywords of the commands that write."""

    rows_per_shard: int | None
    shards: int | None
    compress: str | None
    level: int | None
    row_numbers: bool
    overwrite: bool


def runner_of(options: RunOptions) -> Runner:
    memory, threads = options.get("memory"), options.get("threads")
    executor, address = options.get("executor"), options.get("cluster")
    report = Report(quiet=options.get("quiet", True))
    if executor is None and address is None:
        return Runner(Budget.of(memory, threads), report)
    if executor is not None and address is not None:
        raise ValueError("give executor or cluster, not both")
    from rowdeal._engine.cluster import ClusterRunner

    budget = Budget.of(memory, 1 if threads is None else threads)
    executor = address if executor is None else executor
    return ClusterRunner(budget, report, executor, has_memory=memory is not None)


def layout_of(options: JobOptions) -> Layout:
    sharding = options.get("rows_per_shard"), options.get("shards")
    return Layout(*sharding, options.get("compress"), options.get("level"))


def input_options(options: Any, allowed: type) -> InputOptions:
    """Checks the keywords against the TypedDict `allowed`, and picks those about the input."""
    if unknown := options.keys() - allowed.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    picked: Any = {
        key: options[key] for key in options.keys() & InputOptions.__annotations__.keys()
    }
    return picked  # type: ignore[no-any-return]


def checked_tmp_dir(tmp_dir: Path | None) -> str | None:
    if tmp_dir is None:
        return None
    folder = _places.checked(tmp_dir)
    if not _places.is_url(folder) and not stat.S_ISDIR(os.stat(folder).st_mode):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
    return _places.absolute(folder)
