import os

import pytest

from rowdeal._engine.runner import Runner

pytest.register_assert_rewrite("tests.resuming", "tests.support")

from tests import support  # noqa: E402


@pytest.fixture(scope="session", autouse=True)
def cached_bytecode(tmp_path_factory):
    """Where Python may not save bytecode, compiling would be most of each command's time."""
    with pytest.MonkeyPatch.context() as patch:
        if os.environ.get("PYTHONDONTWRITEBYTECODE"):
            patch.delenv("PYTHONDONTWRITEBYTECODE")
            patch.setenv("PYTHONPYCACHEPREFIX", str(tmp_path_factory.mktemp("bytecode")))
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Runs the test in an empty folder, with a second one for scratch that has no other place."""
    for name in ("here", "scratch"):
        (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    yield tmp_path / "here"
    assert not os.listdir(tmp_path / "scratch")


@pytest.fixture(params=support.ROUTES, ids=str)
def route(request, here, monkeypatch):
    if request.param.spills:
        support.shrink(monkeypatch)
    return request.param


class Tasks(list):
    """Each task that ran in this process. Its outcome is under the key `result`."""

    def named(self, name):
        return [task for task in self if task["task"] == name]

    @property
    def sources(self):
        """Where output rows were gathered from: memory, reads, spill or row_numbers."""
        return {task["source"]["kind"] for task in self.named("gather")}


@pytest.fixture
def tasks(monkeypatch):
    ran, create = Tasks(), Runner.__init__

    class Spy:
        def __init__(self, worker):
            self._worker = worker

        def __getattr__(self, name):
            return getattr(self._worker, name)

        def run(self, task):
            result = self._worker.run(task)
            ran.append({**task, "result": result})
            return result

    def create_with_spy(runner, *arguments):
        create(runner, *arguments)
        runner.worker = Spy(runner.worker)

    monkeypatch.setattr(Runner, "__init__", create_with_spy)
    return ran
