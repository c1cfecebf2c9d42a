import pytest
from models import write_images, write_tiny_model


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return write_tiny_model(tmp_path_factory.mktemp("model"))


@pytest.fixture
def data(tmp_path):
    return write_images(tmp_path / "data", 7)


@pytest.fixture
def small_shards(monkeypatch):
    monkeypatch.setattr("harp_tools.ingest.encode.SHARD_ROWS", 2)
