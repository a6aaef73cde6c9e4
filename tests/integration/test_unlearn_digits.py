import re
import subprocess
import sys
from ast import literal_eval
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "unlearn_digits.py"


def test_the_example_retrains_by_the_plan_and_ends_with_the_models_of_a_fresh_start():
    said = subprocess.run(
        [sys.executable, EXAMPLE], capture_output=True, text=True, check=True
    ).stdout
    restarts = literal_eval(re.search(r"\{.*\}", said)[0])
    retrained = literal_eval(re.search(r"Retrained (\[.*\])", said)[1])
    assert 0 < len(restarts) < 5
    assert retrained == [(shard, at) for shard, first in restarts.items() for at in range(first, 6)]
    assert re.findall(r"hold them: (\d+)", said) == [str(len(retrained)), "0"]
    assert [float(each) > 90 for each in re.findall(r"accuracy ([\d.]+)%", said)] == [True, True]
    assert "bit-identical" in said
