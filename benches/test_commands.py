"""Each job, peers first. A missed target shows in the table; only wrong output fails."""

import shutil
import tempfile
from collections.abc import Iterator
from dataclasses import asdict
from functools import partial
from pathlib import Path

import pytest
from pytest_benchmark.fixture import BenchmarkFixture

from benches import shapes
from benches.commands import OUT, Command
from benches.inputs import GB, Store
from benches.jobs import Job, all_jobs
from benches.measure import Trial, median_seconds
from benches.report import Figures, Result

BRIEF_ROUNDS_FACTOR = 20


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    jobs = [*all_jobs(metafunc.config.option.corpus_script), *shapes.jobs()]
    metafunc.parametrize("job", jobs, ids=[job.name for job in jobs])


@pytest.fixture
def result(job: Job, results: list[Result]) -> Result:
    results.append(Result(job.name, job.memory_limit))
    return results[-1]


@pytest.fixture
def scratch(job: Job, store: Store, result: Result) -> Iterator[Path]:
    """A folder for output beside the job's inputs, which are made if the disk has room."""
    sources = {job.expected.source}.union(*(side.inputs for side in (job.command, *job.peers)))
    needed = sum(store.size(source) for source in sources if not store.path(source).exists())
    needed += store.size(job.expected.source) * (2.2 if job.memory_limit else 1.05)  # with spill
    if needed > shutil.disk_usage(store.folder).free:
        result.notes.append(f"skipped, needs {needed / GB:.0f} GB free in {store.folder}")
        pytest.skip(result.notes[-1])
    try:
        for source in sources:
            store.make(source)
        with tempfile.TemporaryDirectory(prefix="output-", dir=store.folder) as folder:
            yield Path(folder)
    finally:
        for source in sources:
            if not source.keep:
                store.path(source).unlink(missing_ok=True)


def test_command(
    job: Job,
    store: Store,
    scratch: Path,
    result: Result,
    benchmark: BenchmarkFixture,
    pytestconfig: pytest.Config,
) -> None:
    rounds = pytestconfig.option.rounds * (BRIEF_ROUNDS_FACTOR if job.brief else 1)

    def start(command: Command) -> Trial:
        name = command.out_name or job.out_name or job.expected.source.name
        trial = Trial(command, store, scratch / "round" / name, job.cold)
        trial.warm_up()
        return trial

    for peer, target in {} if pytestconfig.option.no_peers else job.peers.items():
        if missing := peer.missing():
            result.notes += missing
            continue
        trial = start(peer)
        seconds = median_seconds(partial(trial.run, not job.brief), trial.prepare, rounds)
        if OUT in peer.words:
            job.expected.check_count(store, trial.out)
        result.peers.append((peer.name, Figures(seconds, trial.peak, trial.size()), target))

    trial = start(job.command)
    benchmark.pedantic(partial(trial.run, not job.brief), setup=trial.prepare, rounds=rounds)
    job.expected.check(store, trial.out)
    result.ours = Figures(benchmark.stats.stats.median, trial.peak, trial.size())
    benchmark.extra_info.update(asdict(result))
