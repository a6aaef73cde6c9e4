"""Ways to make something happen at a chosen moment of a run."""

import faulthandler
import itertools
import os
import signal
import sys
import threading
import time
import traceback
import warnings

import pytest

from rowdeal._engine.runner import Runner
from rowdeal._output.staging import Staging

PATIENCE_SECONDS = 60
_FILE_EVENTS = {"open", "os.rename", "os.remove", "os.mkdir", "os.rmdir", "os.chmod"}


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def before_call(monkeypatch, owner, name, action):
    original = getattr(owner, name)

    def hooked(*arguments):
        action()
        return original(*arguments)

    monkeypatch.setattr(owner, name, hooked)


def before_task(monkeypatch, kind, action, nth=0):
    """Calls `action` on the thread of the `nth` task of that kind, or of any if that is None."""
    work, numbers = Runner._work, itertools.count()

    def hooked(runner, step, results):
        try:
            if kind in (None, step.task["task"]) and next(numbers) == nth:
                action()
        finally:
            work(runner, step, results)

    monkeypatch.setattr(Runner, "_work", hooked)


def exit_status(job):
    """Runs `job` in a child process. An exception gives 1, and a signal its negative number."""
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        child = os.fork()  # the child uses nothing that another thread could hold
    if not child:
        try:
            faulthandler.disable()
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(PATIENCE_SECONDS)
            job()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def killed(job, stage, nth, delay=0.0):
    """Runs `job` in a child that gets SIGKILL in `stage`. False if the job ended before that.

    A stage is a kind of task, and the kill comes `delay` seconds into its `nth`. For "publish" it
    comes before the `nth` operation on a file, counted on through the clean-up.
    """

    def armed():
        _arm(stage, nth, delay)
        job()

    status = exit_status(armed)
    assert status in (0, -signal.SIGKILL)
    return bool(status)


def _arm(stage, nth, delay):
    def die():
        os.kill(os.getpid(), signal.SIGKILL)

    def on_event(event, _):
        if event in _FILE_EVENTS and next(numbers) == nth:
            die()

    patch, numbers, timer = pytest.MonkeyPatch(), itertools.count(), threading.Timer(delay, die)
    if stage == "publish":
        before_call(patch, Staging, "publish", lambda: sys.addaudithook(on_event))
    else:
        before_task(patch, stage, timer.start if delay else die, nth)
        before_call(patch, Staging, "publish", lambda: timer.is_alive() and timer.join())
