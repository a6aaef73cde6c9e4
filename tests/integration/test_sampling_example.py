import re
import subprocess
import sys


def test_the_example_learns_the_digits(pytestconfig):
    example = pytestconfig.rootpath / "examples" / "adaptive_digits.py"
    command = [sys.executable, example, "--seeds", "2", "--steps", "160"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    lines = [re.split(r"\s{2,}", re.sub(r"\(.*?\)", " ", line)) for line in report.splitlines()[2:]]
    final = {name: float(last) for name, _, _, last, *_ in lines}
    # That run shows what weights that are too sharp do, so it may well diverge.
    assert 0 < final.pop("singleton, loss_scaling=1") <= 100
    assert final.keys() == {"uniform", "singleton", "singleton, priority", "pairwise"}
    assert min(final.values()) > 88, report
