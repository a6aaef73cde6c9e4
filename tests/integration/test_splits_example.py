import re
import subprocess
import sys


def test_skew_shows_in_the_digits(pytestconfig, tmp_path):
    example = pytestconfig.rootpath / "examples" / "skewed_digits.py"
    command = [sys.executable, example, "--plot", tmp_path / "clients.png"]
    report = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    *clients, any_model, closest = map(float, re.findall(r"([\d.]+)%", report))
    shares, scores = clients[::2], clients[1::2]
    assert shares[0] < 15 < shares[1] < 40 < shares[2], report
    assert scores[0] > 80 > 60 > scores[2], report
    assert closest > any_model + 10, report
    assert (tmp_path / "clients.png").read_bytes().startswith(b"\x89PNG")
