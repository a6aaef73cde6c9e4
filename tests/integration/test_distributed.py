"""One job on Dask, MPI and S3, whole and with their processes killed: the digests never change."""

import os
import resource
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import distributed
import fsspec
import numpy as np
import pytest

import rowdeal
from rowdeal._storage import Upload
from tests import corpus, hooks, support
from tests.integration import servers
from tests.integration.test_mpi import LOCAL
from tests.support import SEED, cli, files_in, write

OPTIONS = {"seed": SEED, "shards": 2}
FLAGS = "--seed", SEED, "--shards", 2


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with servers.S3(tmp_path_factory.mktemp("s3")) as server, pytest.MonkeyPatch.context() as patch:
        for name, value in server.environment.items():
            patch.setenv(name, value)
        server.files = fsspec.filesystem("s3", use_listings_cache=False)
        server.files.mkdir("bucket")
        yield server


@pytest.fixture(scope="module")
def dask(s3, tmp_path_factory):
    """Started after S3, so that the workers have its environment."""
    with servers.Dask(tmp_path_factory.mktemp("dask")) as cluster:
        cluster.workers = [cluster.add_worker(), cluster.add_worker()]
        with distributed.Client(cluster.address, set_as_default=False) as cluster.client:
            cluster.client.wait_for_workers(2, hooks.PATIENCE_SECONDS)
            yield cluster


@pytest.fixture(scope="module")
def data(s3, tmp_path_factory):
    """The corpus and a matrix whose parts take several uploads, on disk and in the bucket."""
    folder = corpus.make(tmp_path_factory.mktemp("data") / "in")
    for part, rows in enumerate(np.split(np.random.default_rng(0).random((corpus.ROWS, 1000)), 3)):
        write(folder / f"wide.000{part}.npy", rows)
    rowdeal.shuffle(folder, folder.parent / "one", **OPTIONS)
    corpus.assert_holds(folder.parent / "one")
    s3.files.put(f"{folder}/", "bucket/in/", recursive=True)
    return folder


@pytest.fixture
def url(s3, here):
    return f"s3://bucket/{os.urandom(4).hex()}"


@pytest.fixture
def assert_same(data, s3):
    def check(out):
        if str(out).startswith("s3://"):
            s3.files.get(f"{out}/", "copy/", recursive=True)
            out = "copy"
        assert corpus.digests(out) == corpus.digests(data.parent / "one")
        assert files_in(out) == files_in(data.parent / "one")
        rowdeal.verify(out)

    return check


def test_dask_by_address(data, dask, here, assert_same):
    said = cli("shuffle", data, "-o", "out", *FLAGS, "--cluster", dask.address).stderr
    assert "Using 2 workers with 2.0 GiB each" in said
    assert_same("out")


def test_mpi(data, here, assert_same):
    Path("job.py").write_text(f"""
import rowdeal
from mpi4py.futures import MPIPoolExecutor

if __name__ == "__main__":
    with MPIPoolExecutor() as pool:
        rowdeal.shuffle({str(data)!r}, "out", executor=pool, quiet=False, **{OPTIONS})
""")
    mpiexec = Path(sys.executable).with_name("mpiexec.gforker")  # which opens no port
    words = [mpiexec, "-n", "3", sys.executable, "-m", "mpi4py.futures", "job.py"]
    done = subprocess.run(
        words, env=os.environ | LOCAL, capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
    assert "Using 2 workers" in done.stderr
    assert_same("out")


@pytest.mark.parametrize("memory", ["1G", "16M"])
def test_s3(data, url, assert_same, memory):
    cli("shuffle", "s3://bucket/in", "-o", url, *FLAGS, "--memory", memory)
    assert files_in(".") == []
    assert_same(url)
    cli("verify", url, "--against", "s3://bucket/in")
    assert servers.SECRET not in Path("copy/rowdeal.json").read_text()


def test_dask_on_s3_replaces_an_output(data, dask, url, assert_same):
    rowdeal.shuffle("s3://bucket/in/text.*", url, seed=1, shards=9)
    rowdeal.shuffle("s3://bucket/in", url, executor=dask.client, overwrite=True, **OPTIONS)
    assert_same(url)


@pytest.mark.parametrize("stage", ["scatter", "gather"])
def test_a_worker_killed_halfway_through_a_task(data, dask, here, assert_same, stage):
    def arm(marker=str(here / "killed")):
        """The first worker with a large task in `stage` is killed by the file that it writes."""
        from rowdeal._engine import cluster, runner

        def run_task(worker, task):
            if task["task"] == stage and "wide" in str(task):
                with suppress(FileExistsError):
                    os.mkdir(marker)
                    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
                    resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))
            return runner.run_task(worker, task)

        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        cluster.run_task = run_task

    dask.client.run(arm)
    rowdeal.shuffle(data, "out", executor=dask.client, **OPTIONS)
    alive = [worker for worker in dask.workers if worker.poll() is None]
    assert [each.returncode for each in dask.workers if each not in alive] == [-signal.SIGXFSZ]
    dask.workers = [*alive, dask.add_worker()]
    dask.client.wait_for_workers(2, hooks.PATIENCE_SECONDS)
    assert_same("out")


def test_the_s3_server_restarted_during_an_upload(data, s3, url, assert_same, monkeypatch):
    finish, restarts = Upload.finish, []

    def restart_first(upload):
        if "wide" in upload._url and not restarts:
            s3.kill()
            restarts.append(threading.Timer(1, s3.launch))
            restarts[0].start()
        finish(upload)

    monkeypatch.setattr(Upload, "finish", restart_first)
    rowdeal.shuffle("s3://bucket/in", url, memory="16M", **OPTIONS)
    restarts[0].join()
    assert_same(url)


def test_a_killed_run_on_s3_is_finished_by_the_same_command(data, s3, url, assert_same):
    words = [
        *support.COMMAND,
        "shuffle",
        "s3://bucket/in",
        "-o",
        url,
        *map(str, FLAGS),
        "--memory=16M",
    ]
    with subprocess.Popen(words, stderr=subprocess.DEVNULL) as run:
        hooks.wait_until(lambda: s3.files.exists(f"{url}/text.0000.txt.gz"))
        run.kill()
    assert "unfinished output" in cli("info", url, status=1).stderr
    subprocess.run(words, check=True)
    assert_same(url)


def test_a_listing_of_several_pages(s3, url):
    s3.files.pipe({f"{url}/part-{at:04}.txt": b"%d\n" % at for at in range(1100)})
    rowdeal.shuffle(url, "out", seed=SEED)
    assert support.read_lines("out/part-0000.txt") == support.shuffled(
        [b"%d" % at for at in range(1100)]
    )


@pytest.mark.parametrize("name", ["a::b", "a b#c+%20é", "a[1]*?"])
def test_odd_names(s3, url, name):
    s3.files.pipe_file(f"{url}/{name}/{name}.txt", b"1\n2\n3\n")
    for seed in (1, 2):
        rowdeal.shuffle(f"{url}/{name}", f"{url}/{name}-out", seed=seed, overwrite=True)
    assert rowdeal.verify(f"{url}/{name}-out", f"{url}/{name}").rows == 3
    assert len(s3.files.find(url)) == 3


def test_wrong_keys_are_not_repeated(data, url):
    environment = os.environ | {"AWS_SECRET_ACCESS_KEY": "wrong-secret"}
    said = cli("shuffle", "s3://bucket/in", "-o", url, status=1, env=environment).stderr
    assert said == "rowdeal: s3://bucket/in: Permission denied\n"


def test_ctrl_c_on_the_driver_frees_the_workers(dask, here):
    write("in.txt", [os.urandom(4000).hex().encode() for _ in range(8000)])
    words = ["shuffle", "in.txt", "-o", "out.zst", "--level=19", "--cluster", dask.address]
    with subprocess.Popen([*support.COMMAND, *words], stderr=subprocess.DEVNULL) as run:
        hooks.wait_until(lambda: list(here.glob(".out*/output/.tmp*")))
        run.send_signal(signal.SIGINT)
    assert run.returncode == 130
    hooks.wait_until(
        lambda: not any(dask.client.run(lambda dask_worker: dask_worker.active_keys).values())
    )
    assert os.listdir() == ["in.txt"]


def test_progress_reaches_the_driver(data, dask, here, monkeypatch):
    shown = []
    monkeypatch.setattr(
        "rowdeal._report.Report.progress", lambda report, done: shown.append((report._stage, done))
    )
    rowdeal.shuffle(data, "out", executor=dask.client, **OPTIONS)
    (name, total), done = shown[-1]
    assert name == "writing"
    assert done >= total >= 24_000_000
    assert len({done for (stage, _), done in shown if stage == "writing"}) > 3
