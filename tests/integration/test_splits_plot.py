import io

import matplotlib
import numpy as np
import pytest

from rowdeal import splits

matplotlib.use("agg")


def test_few_classes_are_stacked_bars():
    labels = ["$x^$", "_b", "c"] * 100
    table = splits.class_counts(labels, splits.dirichlet(labels, 4, 1, seed=0))
    ax = table.plot()
    ax.figure.savefig(io.BytesIO())
    assert [[bar.get_height() for bar in bars] for bars in ax.containers] == table.counts.T.tolist()
    assert [bar.get_y() for bar in ax.containers[2]] == table.counts[:, :2].sum(axis=1).tolist()
    assert len(ax.get_legend().get_texts()) == 3


def test_many_classes_are_a_heat_map():
    labels = np.arange(3000) % 100
    table = splits.class_counts(labels, splits.shards(labels, 30, seed=0))
    ax = table.plot()
    ax.figure.savefig(io.BytesIO())
    assert np.array_equal(ax.images[0].get_array(), table.counts.T)
    with pytest.raises(ValueError, match="kind must be"):
        table.plot("pie")
