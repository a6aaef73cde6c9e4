"""The `rowdeal` command: parses arguments, calls the public function, and explains a failure."""

import gc
import os
import signal
import sys
from contextlib import suppress
from typing import Any, NoReturn

import rowdeal
from rowdeal._cli.arguments import parse

_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130
_OBJECTS_PER_COLLECTION = 50_000  # more than importing makes
_SIGNALS = signal.SIGINT, signal.SIGTERM, signal.SIGHUP


def main() -> NoReturn:
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        for number in _SIGNALS:
            # Under nohup, a hang-up is meant to be ignored.
            if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, _interrupt)
        status = _run(*parse(sys.argv[1:]))
    except KeyboardInterrupt as error:
        status = _explain(error, "interrupted", _INTERRUPTED)
    # Python's own exit would flush a closed pipe again, wait for a task that has yet to stop, and
    # take a tenth of a small job's time.
    _flush()
    os._exit(status)


def _run(command: str, options: dict[str, Any]) -> int:
    try:
        if command == "info":
            from rowdeal._cli.info import show

            as_json = options.pop("json", False)
            show(rowdeal.info(**options), as_json=as_json)
        elif command.startswith("sisa "):
            from rowdeal._cli.sisa_actions import run

            run(command.removeprefix("sisa "), options)
        else:
            getattr(rowdeal, command)(**options)
    except BrokenPipeError:
        pass  # the reader has all that it wants
    except OSError as error:
        reason = error.strerror or str(error)
        return _explain(error, f"{error.filename}: {reason}" if error.filename else reason, _FAILED)
    except MemoryError as error:
        return _explain(error, "the system has no more memory; give a smaller --memory", _FAILED)
    except (rowdeal.Error, ModuleNotFoundError) as error:
        return _explain(error, str(error), _FAILED)
    except ValueError as error:
        return _explain(error, f"{error}\nSee 'rowdeal {command} --help'.", _WRONG_USAGE)
    return 0


def _interrupt(*_: object) -> None:
    for number in _SIGNALS:
        if signal.getsignal(number) is _interrupt:
            signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the clean-up
    raise KeyboardInterrupt


def _explain(error: BaseException, message: str, status: int) -> int:
    notes = getattr(error, "__notes__", ())
    if sys.stderr:
        with suppress(OSError):  # the terminal or the pipe may be gone
            print(f"rowdeal: {message}", *notes, sep="\n", file=sys.stderr)
    return status


def _flush() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        with suppress(OSError):
            stream.flush()
