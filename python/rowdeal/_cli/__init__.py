"""The `rowdeal` command: parses arguments, calls the public function, and explains a failure."""

import os
import signal
import sys
import threading
from typing import Any, NoReturn

import rowdeal
from rowdeal._cli.arguments import parse

_FAILED, _WRONG_USAGE, _INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    command, options = parse(sys.argv[1:])
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # Under nohup, a hang-up is meant to be ignored.
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _interrupt)
    status = _run(command, options)
    if threading.active_count() > 1:
        os._exit(status)  # a task is stuck in a system call or a long compression
    sys.exit(status)


def _run(command: str, options: dict[str, Any]) -> int:
    try:
        if command == "info":
            from rowdeal._cli.info import show

            as_json = options.pop("json", False)
            show(rowdeal.info(**options), as_json=as_json)
        else:
            getattr(rowdeal, command)(**options)
    except KeyboardInterrupt as error:
        return _explain(error, "interrupted", _INTERRUPTED)
    except BrokenPipeError:
        os._exit(0)  # the reader has all it wants, and flushing would only fail again
    except OSError as error:
        reason = error.strerror or str(error)
        return _explain(error, f"{error.filename}: {reason}" if error.filename else reason, _FAILED)
    except MemoryError as error:
        return _explain(error, "the system has no more memory; give a smaller --memory", _FAILED)
    except rowdeal.Error as error:
        return _explain(error, str(error), _FAILED)
    except ValueError as error:
        return _explain(error, f"{error}\nSee 'rowdeal {command} --help'.", _WRONG_USAGE)
    return 0


def _interrupt(*_: object) -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)  # a second signal does not wait for the clean-up
    raise KeyboardInterrupt


def _explain(error: BaseException, message: str, status: int) -> int:
    print(f"rowdeal: {message}", *getattr(error, "__notes__", ()), sep="\n", file=sys.stderr)
    return status
