"""Tables that Hugging Face datasets saves and loads."""

import pytest

import rowdeal
from tests.support import SEED, shuffled


@pytest.fixture
def datasets(here, monkeypatch):
    for name in ("HF_HUB_OFFLINE", "HF_DATASETS_OFFLINE", "HF_HUB_DISABLE_TELEMETRY"):
        monkeypatch.setenv(name, "1")
    monkeypatch.setenv("HF_HOME", str(here / "home"))
    import datasets

    return datasets


def test_features_survive_in_parquet_and_arrow(datasets):
    features = {"text": datasets.Value("string"), "label": datasets.ClassLabel(names=["no", "yes"])}
    columns = {"text": [f"row {row}" for row in range(3000)], "label": [0, 1, 1] * 1000}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    data.to_parquet("in.parquet")
    data.save_to_disk("saved")
    rowdeal.shuffle("in.parquet", "out.parquet", seed=SEED)
    rowdeal.shuffle("saved/data-00000-of-00001.arrow", "out.arrow", seed=SEED)
    parquet = datasets.Dataset.from_parquet("out.parquet", cache_dir="cache")
    for found in (parquet, datasets.Dataset.from_file("out.arrow")):
        assert found.features == data.features
        assert found.to_list() == shuffled(data.to_list())
