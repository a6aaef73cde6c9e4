"""Imports between the packages that move files point one way."""

import re
from pathlib import Path

import pytest

import rowdeal

LAYERS = ["_formats", "_inputs", "_output", "_engine", "_jobs", "_cli"]


@pytest.mark.parametrize("layer", LAYERS[:-1])
def test_a_layer_imports_none_above_it(layer):
    above = "|".join(LAYERS[LAYERS.index(layer) + 1 :])
    modules = list(Path(rowdeal.__file__).with_name(layer).rglob("*.py"))
    assert modules
    assert not [path for path in modules if re.search(rf"rowdeal\.({above})\b", path.read_text())]
