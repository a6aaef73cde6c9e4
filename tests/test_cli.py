"""What the command says, where it says it, and how it exits."""

import os
import re
import shlex
import subprocess
import sys
import termios
import time
from pathlib import Path

import numpy as np
import pytest

import rowdeal
from rowdeal import _report
from rowdeal._cli.arguments import parse
from tests.hooks import before_task
from tests.support import COMMAND, SEED, cli, joined, numbered_lines, read_lines, shuffled, write

COMMANDS = "shuffle", "take", "unshuffle", "verify", "info"
LINES = numbered_lines(1200)


@pytest.fixture(autouse=True)
def text(here):
    return write("t.txt", LINES)


@pytest.fixture
def terminal():
    screen, device = os.openpty()
    termios.tcsetwinsize(device, (24, 100))
    os.set_blocking(screen, False)
    with open(screen, "rb", 0) as screen, open(device, "w") as device:
        yield screen, device


def test_the_first_help_lists_the_commands():
    help = cli("--help").stdout.decode()
    assert all(re.search(rf"^  {command} +\w", help, re.MULTILINE) for command in COMMANDS)
    assert cli(status=2).stderr == help
    assert cli("--version").stdout.decode() == f"rowdeal {rowdeal.__version__}\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_valid_examples_and_only_documented_flags(command, capsys):
    with pytest.raises(SystemExit, match="0"):
        parse([command, "--help"])
    options, _, examples = capsys.readouterr().out.partition("examples:\n")
    for example in examples.splitlines():
        words = re.search(r"rowdeal (.*?)(  | >|$)", example)[1].split()
        assert parse([*words, "-"] if "|" in example else words)[0] == command
    assert examples
    docs = "".join(page.read_text() for page in (Path(__file__).parents[1] / "docs").glob("*.md"))
    assert [flag for flag in re.findall(r"--[a-z-]+", options) if flag not in docs] == []


def test_a_run_names_its_columns_and_sums_up():
    write("in/a.00.txt.gz", LINES[:9])
    write("in/a.01.txt.gz", LINES[9:])
    write("in/b.npy", np.zeros((1200, 64), "f2"))
    write("in/LICENSE", b"MIT")
    done = cli("shuffle", "in", "-o", "out", "--seed", SEED, "--split", "x=200,y=rest")
    assert not done.stdout
    assert re.fullmatch(
        r"Found 2 columns:\n"
        r"  a.txt.gz +lines, gzip +2 parts .* KiB\n"
        r"  b.npy +float16 x 64 \(.npy\) +1 part +150.1 KiB\n"
        r"Passed over: in/LICENSE\n"
        rf"Shuffled 1,200 rows with seed {SEED} into out \(x 200, y 1,000, 4 files, .*\) in .* s\n",
        done.stderr,
    )
    assert cli("verify", "out").stderr.startswith("Verified 1,200 rows in 2 columns of out")


def test_quiet_prints_only_a_drawn_seed():
    assert not cli("shuffle", "t.txt", "-q", "--seed", SEED).stderr
    done = cli("shuffle", "t.txt", "-q")
    seed = int(re.fullmatch(r"Drew seed (\d+)\n", done.stderr)[1])
    assert done.stdout == joined(shuffled(LINES, seed))


def test_python_is_quiet_by_default(capfd):
    rowdeal.shuffle("t.txt", "a.txt", seed=SEED)
    assert capfd.readouterr() == ("", "")
    rowdeal.shuffle("t.txt", "b.txt", seed=SEED, quiet=False)
    assert "Shuffled 1,200 rows" in capfd.readouterr().err


def test_progress_shows_rate_and_time_left_only_on_a_terminal(terminal, monkeypatch, capfd):
    def slow_shuffle(out):
        before_task(monkeypatch, "gather", lambda: time.sleep(0.3))
        rowdeal.shuffle("t.txt", out, seed=SEED, quiet=False)

    monkeypatch.setattr(_report, "_BAR_DELAY_SECONDS", 0)
    slow_shuffle("a.txt")
    assert "B/s" not in capfd.readouterr().err
    screen, device = terminal
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", device)
        slow_shuffle("b.txt")
    termios.tcdrain(device)
    assert re.search(r"\d%\|.*\[\d\d:\d\d<.*B/s\]", screen.read(1 << 16).decode())


def test_a_terminal_is_no_input(terminal):
    assert "name an input" in cli("shuffle", stdin=terminal[1], status=2).stderr


def test_messages_never_mix_with_rows_when_stderr_is_closed():
    done = cli("shuffle", "t.txt", prefix=["sh", "-c", 'exec "$@" 2>&-', "sh"])
    assert sorted(done.stdout.splitlines()) == sorted(LINES)


@pytest.mark.parametrize(
    ("flags", "equivalent"),
    [("-i 1-9", "seq LOW HIGH |"), ("-e a b", "printf"), ("-r t.txt", "rowdeal take")],
)
def test_flags_of_shuf_get_their_equivalent(flags, equivalent):
    assert equivalent in cli("shuffle", *flags.split(), status=2).stderr


@pytest.mark.parametrize(
    ("words", "status", "message"),
    [
        ("shufle t.txt", 2, "invalid choice: 'shufle'"),
        ("shuffle t.txt --see 1", 2, "unrecognized arguments: --see"),
        ("shuffle t.txt --memory lots", 2, "See 'rowdeal shuffle --help'."),
        ("shuffle --column t.txt", 2, "NAME=GLOB"),
        ("take t.txt", 2, "either --rows or --drop"),
        ("shuffle lost.txt", 1, "rowdeal: lost.txt: No such file or directory\n"),
        ("verify .", 1, "rowdeal.json"),
    ],
)
def test_mistakes(words, status, message):
    done = cli(*words.split(), status=status)
    assert message in done.stderr
    assert not done.stdout


def test_inputs_from_process_substitution():
    command = f"{shlex.join(COMMAND)} shuffle <(cat t.txt) <(gzip <t.txt) -o out --seed {SEED}"
    subprocess.run(["bash", "-c", command], check=True, capture_output=True)
    paths = [column["parts"][0]["path"] for column in rowdeal.info("out")["columns"]]
    assert len(paths) == 2
    assert read_lines(paths[0]) == shuffled(LINES)
    rowdeal.verify("out")


def test_a_text_job_starts_without_numpy():
    done = cli(
        "shuffle", "t.txt", "-o", "out.gz", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    )
    imported = set(re.findall(r"\| +(\w+)", done.stderr))
    assert "rowdeal" in imported
    assert not imported & {"numpy", "tqdm", "zstandard", "pyarrow"}
