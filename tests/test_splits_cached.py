import os
import pickle
import subprocess
import sys

import numpy as np
import pytest

import rowdeal
from rowdeal.splits import cached

X = np.arange(3000, dtype=np.int16).reshape(500, 2, 3)
Y = np.arange(500) % 3


@pytest.fixture(params=["memory", "file"])
def path(request, tmp_path):
    return tmp_path / "out" if request.param == "file" else None


@pytest.mark.parametrize("rows", [0, 1, 500])
def test_each_row_is_transformed_once_and_the_input_is_kept(rows, path):
    seen, given = [], X[:rows].copy()

    def halve(batch):
        seen.append(len(batch))
        batch += 1
        return batch / 2

    result = cached(given, halve, path=path, batch_size=64)
    assert np.array_equal(result, (X[:rows] + 1) / 2)
    assert (sum(seen), max(seen)) == (rows, min(rows, 64))
    assert np.array_equal(given, X[:rows])
    assert isinstance(result, np.memmap) == bool(path)


def test_columns_give_a_dataset(path):
    view = rowdeal.Dataset({"x": X, "../y": Y}).subset(slice(None, None, -1))
    result = cached(view, {"x": np.negative}, path=path)[:]
    assert np.array_equal(result["x"], -X[::-1])
    assert np.array_equal(result["../y"], Y[::-1])
    if path:
        assert sorted(os.listdir(path)) == ["%2E%2E%2Fy.npy", "x.npy"]
        assert np.array_equal(np.load(path / "x.npy"), -X[::-1])


def test_a_function_of_the_batch_may_change_the_columns(path):
    data = {"text": ["a" * y for y in Y], "y": Y}
    result = cached(data, lambda batch: {"size": [len(text) for text in batch["text"]]}, path=path)
    assert result.columns == ("size",)
    assert np.array_equal(result[:]["size"], Y)


def test_text_stays_in_memory_only(tmp_path):
    data = {"text": [str(row) for row in range(500)]}
    assert cached(data)[:] == data
    with pytest.raises(TypeError, match="column 'text' is text"):
        cached(data, path=tmp_path / "out")


def test_files_are_mapped_read_only_and_pickle_as_paths(tmp_path):
    assert not cached(X, path=tmp_path / "x.npy").flags.writeable
    data = pickle.dumps(cached({"x": X}, path=tmp_path / "out"))
    assert len(data) < X.nbytes / 2
    assert np.array_equal(pickle.loads(data)[:]["x"], X)


@pytest.mark.parametrize(
    ("transform", "error", "message"),
    [
        (lambda x: x[1:], rowdeal.AlignmentError, "255 rows for a batch of 256"),
        (lambda x: None, TypeError, "Python objects"),
        (lambda x: x if len(x) == 256 else x / 2, rowdeal.FormatError, "from 256 came out as"),
        (lambda x: x if len(x) == 256 else 1 / 0, ZeroDivisionError, "zero"),
        (lambda x: {}, ValueError, "no columns"),
        ({"z": abs}, ValueError, "no column 'z'"),
    ],
)
def test_a_bad_transform_leaves_nothing(transform, error, message, path, tmp_path):
    with pytest.raises(error, match=message):
        cached(X, transform, path=path)
    assert not os.listdir(tmp_path)


def test_overwriting_loses_no_other_file(tmp_path):
    path = tmp_path / "out"
    cached({"x": X}, path=path)
    with pytest.raises(FileExistsError, match="overwrite=True"):
        cached({"x": -X}, path=path)
    assert np.array_equal(cached({"x": -X}, path=path, overwrite=True)[:]["x"], -X)
    (path / "notes.txt").write_text("mine")
    with pytest.raises(FileExistsError, match=r"notes\.txt"):
        cached({"x": X}, path=path, overwrite=True)
    assert (path / "notes.txt").read_text() == "mine"
    assert np.array_equal(np.load(path / "x.npy"), -X)


def test_the_next_run_clears_what_a_killed_one_left(tmp_path):
    killed = "cached({'x': [1, 2]}, lambda b: b if b['x'] == 1 else os._exit(9), batch_size=1, "
    script = f"import os; from rowdeal.splits import cached; {killed} path='out')"
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.rglob("x.npy"))) == 1
    cached({"y": Y}, path=tmp_path / "out")
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "y.npy"]


def test_a_private_file_stays_private_when_it_is_replaced(tmp_path):
    (path := tmp_path / "x.npy").touch(0o600)
    cached(X, path=path, overwrite=True)
    assert path.stat().st_mode & 0o777 == 0o600


@pytest.mark.usefixtures("here")
def test_a_url_is_not_taken_for_a_local_folder():
    with pytest.raises(ValueError, match="not a URL"):
        cached(X, path="memory://bucket/x.npy")
    assert not os.listdir()


def test_a_result_larger_than_memory_is_refused_at_the_first_batch():
    with pytest.raises(rowdeal.BudgetError, match="pass path="):
        cached(np.broadcast_to(1.0, (10**12, 100)))


def test_bad_arguments(tmp_path):
    with pytest.raises(TypeError, match="not str"):
        cached("x.npy")
    with pytest.raises(ValueError, match="not to both"):
        cached(X, device="cpu", path=tmp_path / "out")
    with pytest.raises(ValueError, match="is empty"):
        cached([])
