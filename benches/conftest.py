"""The benchmarks' options, their fixtures and the closing table."""

from pathlib import Path

import pytest

from benches.commands import lacking
from benches.inputs import Store
from benches.report import Result, table

RESULTS = pytest.StashKey[list[Result]]()


def pytest_addoption(parser: pytest.Parser) -> None:
    add = parser.getgroup("rowdeal benchmarks").addoption
    add("--data", type=Path, help="folder for inputs and output (default: .bench)")
    add("--scale", type=float, default=1, help="shrink the inputs, as in 0.01 for a smoke run")
    add("--rounds", type=int, default=3, help="timed rounds of each side (default: 3)")
    add("--no-peers", action="store_true", help="time rowdeal alone")
    add("--corpus-script", type=Path, help="one more peer for A, run as `python PATH IN OUT`")
    add("--sharded-module", type=Path, help="one more peer for M, with upstream's functions")


def pytest_configure(config: pytest.Config) -> None:
    if advice := lacking("time"):
        raise pytest.UsageError(advice)
    config.stash[RESULTS] = []
    config.option.benchmark_quiet = True  # its table would show rowdeal without the peers


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    config = terminalreporter.config
    if results := sorted(config.stash[RESULTS], key=lambda result: result.job):
        terminalreporter.section(f"rowdeal and its peers, at scale {config.option.scale:g}")
        for line in table(results):
            terminalreporter.line(line)


@pytest.fixture
def store(pytestconfig: pytest.Config) -> Store:
    folder = pytestconfig.option.data or pytestconfig.rootpath / ".bench"
    folder.mkdir(parents=True, exist_ok=True)
    return Store(folder.resolve(), pytestconfig.option.scale)


@pytest.fixture
def results(pytestconfig: pytest.Config) -> list[Result]:
    return pytestconfig.stash[RESULTS]
