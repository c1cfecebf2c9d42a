"""Keeps every test out of the user's cache, and offers the synthetic data."""

import pytest
from synthetic import TINY, write_data, write_ontology


@pytest.fixture(scope="session", autouse=True)
def _session_cache(tmp_path_factory):
    """For fixtures of a wider scope, which run before a test has its own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HARP_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("HARP_CACHE", str(tmp_path_factory.mktemp("cache")))
    monkeypatch.setenv("HARP_RESULTS", str(tmp_path_factory.mktemp("results")))
    for name in ("HARP_UPDATE", "HARP_DEVICE", "HARP_SCHEDULER"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def data_folder(tmp_path):
    return write_data(tmp_path / "data")


@pytest.fixture
def tiny(tmp_path, data_folder):
    """The parameters of a whole study on the synthetic data."""
    return TINY | {"data": str(data_folder), "ontology": str(write_ontology(tmp_path / "t.obo"))}
