"""Containers whose data is Parquet or Arrow."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import feather, parquet

import rowdeal
from rowdeal.sisa import Container, DatasetError, Trainer
from tests.support import SPILLING
from tests.tables import SUFFIXES, every_type, read_table, write_table

ROWS = 60
NAMES = [f"user{row}@example.org" for row in range(ROWS)]
WRITERS = {"t.parquet": parquet.write_table, "t.arrow": feather.write_feather}


@pytest.fixture
def box(here, monkeypatch):
    monkeypatch.setenv("ROWDEAL_CACHE_DIR", str(here / "cache"))
    return Container.create("box", ROWS, 1, 2)


def stream_bytes(table):
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


def test_a_table_is_known_by_its_rows(box):
    table = pa.table({"name": NAMES, "score": np.arange(ROWS) / 2})
    parquet.write_table(table, "a.parquet")
    parquet.write_table(table, "b.parquet", compression="zstd", row_group_size=7)
    feather.write_feather(table, "c.arrow")
    parquet.write_table(table.take([1, 0, *range(2, ROWS)]), "swapped.parquet")
    box.accept("a.parquet")
    box.accept(rowdeal.open("b.parquet"))
    box.accept(rowdeal.open("c.arrow").subset(np.arange(ROWS)))
    with pytest.raises(DatasetError):
        box.accept(rowdeal.open("swapped.parquet"))
    box.forget(5)
    (finding,) = box.audit().findings
    assert (len(finding.data), len(finding.cached)) == (3, 2)


@pytest.mark.parametrize("memory", ["1G", SPILLING])
@pytest.mark.parametrize("suffix", SUFFIXES)
def test_an_erased_table_has_no_trace_of_the_row(box, suffix, memory):
    required = pa.struct([pa.field("on", pa.bool_(), False), pa.field("text", pa.string(), False)])
    table = every_type(ROWS).append_column("name", pa.array(NAMES).dictionary_encode())
    values = pa.array([{"on": True, "text": name} for name in NAMES], required)
    table = table.append_column(pa.field("required", required, False), values)
    source = write_table(f"in{suffix}", table)
    box.forget([0, 5])
    box.erase(source, f"out{suffix}", memory=memory, compress="none")
    expected = table.to_pylist()
    kept = {"id": 0, "vector": [None] * 3, "required": {"on": False, "text": ""}}
    expected[0] = expected[5] = dict.fromkeys(table.column_names) | kept
    assert read_table(f"out{suffix}").to_pylist() == expected
    data = Path(f"out{suffix}").read_bytes()
    assert [name for name in NAMES if name.encode() not in data] == [NAMES[0], NAMES[5]]
    box.accept(f"out{suffix}")


@pytest.mark.parametrize("name", WRITERS)
def test_no_dictionary_brings_a_forgotten_value_into_a_batch(box, name):
    coded, ends = pa.array(NAMES).dictionary_encode(), np.arange(ROWS + 1)
    table = pa.table(
        {
            "top": coded,
            "struct": pa.StructArray.from_arrays([coded], ["name"]),
            "list": pa.ListArray.from_arrays(ends, coded),
            "large": pa.LargeListArray.from_arrays(ends, coded),
            "fixed": pa.FixedSizeListArray.from_arrays(coded, 1),
            "map": pa.MapArray.from_arrays(ends, pa.array(["key"] * ROWS), coded),
        }
    )
    if name == "t.arrow":
        wrapped = pa.ExtensionArray.from_storage(pa.opaque(coded.type, "a", "b"), coded)
        table = table.append_column("extension", wrapped)
    WRITERS[name](table, name)
    box.forget(5)
    (batch,) = box.batches(rowdeal.open(name), 0, batch_size=ROWS)
    assert batch[name].to_pylist() == [r for at, r in enumerate(table.to_pylist()) if at != 5]
    assert NAMES[5].encode() not in stream_bytes(batch[name])


def test_a_model_does_not_learn_a_forgotten_category(box):
    pd.DataFrame({"name": pd.Categorical(NAMES)}).to_parquet("t.parquet")

    def fit(seen, step):
        frames = [batch["t.parquet"].to_pandas() for batch in step.batches()]
        return " ".join([seen or "", *pd.get_dummies(pd.concat(frames)).columns])

    options = {"save": lambda model, path: path.write_text(model), "load": Path.read_text}
    trainer = Trainer(box, rowdeal.open("t.parquet"), fit=fit, epochs=3, **options)
    box.forget(5)
    trainer.train()
    assert [name for name in NAMES if name not in trainer.model(0)] == [NAMES[5]]
