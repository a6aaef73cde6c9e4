import struct
import zlib

import numpy as np
import pytest

import rowdeal
from rowdeal.sampling import AdaptiveLoader, AdaptiveSampler, PairSampler

LABELS = [0, 1, 1, 0]
GENERATOR = {
    "bit_generator": "PCG64",
    "state": {"state": 12345, "inc": 67891},
    "has_uint32": 0,
    "uinteger": 0,
}
SINGLETONS = {
    "version": 1,
    "settings": {
        "type": "AdaptiveSampler",
        "n": 4,
        "rule": "exponential",
        "decay": 0.9,
        "loss_scaling": 100.0,
        "alpha": 0.6,
        "epsilon": 1e-6,
    },
    "generator": GENERATOR,
    "weights": [struct.pack("<4d", 1, 0, 2, 5)],
}
PAIRS = {
    "version": 1,
    "settings": {
        "type": "PairSampler",
        "n": 4,
        "labels_checksum": zlib.crc32(struct.pack("<4I", *LABELS)),
        "kernel": "inverse",
        "scale": 1.0,
        "pool": None,
        "anchors": "uniform",
    },
    "generator": GENERATOR,
    "width": 1,
    "embeddings": [struct.pack("<4f", 0, 1, 2, 3)],
}
LOADER = {
    "version": 1,
    "settings": {
        "type": "AdaptiveLoader",
        "splits": {
            "test": {
                "rows": 2,
                "checksum": zlib.crc32(struct.pack("<2q", 4, 5)) ^ zlib.crc32(b"\1\0"),
            },
            "train": {
                "rows": 4,
                "checksum": zlib.crc32(struct.pack("<4q", *range(4))) ^ zlib.crc32(bytes(LABELS)),
            },
        },
    },
    "generator": GENERATOR,
    "singletons": SINGLETONS,
    "pairs": PAIRS,
    "order_seed": 7,
    "positions": {"test": 3},
}


def new_loader():
    return AdaptiveLoader({"x": np.arange(6), "y": [*LABELS, 1, 0]}, splits={"test": [4, 5]})


def test_version_1_loads_and_is_written_alike():
    loader = new_loader()
    loader.load_state_dict(LOADER)
    assert loader.state_dict() == LOADER
    assert loader.singletons.weights.tolist() == [1, 0, 2, 5]
    assert loader.pairs.embeddings.tolist() == [[0], [1], [2], [3]]
    assert loader.load_batch(12).rows.tolist() == [0, 2, 0, 3, 3, 3, 3, 2, 3, 3, 3, 3]
    assert loader.pairs.partners([0, 1, 2, 3] * 3).tolist() == [1, 3, 3, 2, 1, 0, 3, 2, 1, 0, 0, 2]
    assert loader.load_batch(1, split="test").rows == 4 + rowdeal.Permutation(2, 7)[1]


def without(state, key):
    return {name: value for name, value in state.items() if name != key}


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({}, "not the state_dict"),
        (SINGLETONS, "type 'AdaptiveSampler', not 'AdaptiveLoader'"),
        (LOADER | {"version": 2}, "version 2"),
        (LOADER | {"settings": None}, "damaged"),
        (LOADER | {"generator": GENERATOR | {"state": {}}}, "damaged"),
        (LOADER | {"positions": {}}, "damaged"),
        (LOADER | {"order_seed": -1}, "damaged"),
        (LOADER | {"singletons": AdaptiveSampler(5).state_dict()}, "n 5, not 4"),
        (LOADER | {"singletons": AdaptiveSampler(4, 0.5).state_dict()}, "decay 0.5, not 0.9"),
        (LOADER | {"singletons": SINGLETONS | {"weights": [b"short"]}}, "5 bytes, not 32"),
        (LOADER | {"singletons": SINGLETONS | {"weights": [b"\xff" * 32]}}, "not nan"),
        (LOADER | {"pairs": PAIRS | {"embeddings": ["x" * 16]}}, "damaged"),
        *((LOADER | {"pairs": without(PAIRS, key)}, "damaged|not the") for key in PAIRS),
        *((without(LOADER, key), "damaged|not the") for key in LOADER),
    ],
)
def test_a_refused_state_changes_nothing(state, message):
    loader = new_loader()
    before = loader.state_dict()
    with pytest.raises(rowdeal.StateError, match=message):
        loader.load_state_dict(state)
    assert loader.state_dict() == before


def test_a_state_from_before_any_embeddings_does_not_drop_a_given_table():
    with pytest.raises(rowdeal.StateError, match="width 0, not 3"):
        PairSampler(LABELS, np.ones((4, 3))).load_state_dict(PairSampler(LABELS).state_dict())
