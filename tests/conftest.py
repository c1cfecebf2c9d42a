"""Keeps every test out of the user's cache, and offers the synthetic data."""

from unittest.mock import patch

import pytest
from synthetic import TINY, write_data, write_ontology

from harp_core.methods import TABLE
from harp_tools.render.columns import COLUMNS
from harp_tools.study.measure import METRICS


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


@pytest.fixture(autouse=True)
def _own_tables():
    """Takes out the methods and metrics that a test added, or an example or chapter that it ran."""
    with patch.dict(TABLE), patch.dict(COLUMNS), patch.dict(METRICS):
        yield


@pytest.fixture
def data_folder(tmp_path):
    return write_data(tmp_path / "data")


@pytest.fixture
def tiny(tmp_path, data_folder):
    """The parameters of a whole study on the synthetic data."""
    return TINY | {"data": str(data_folder), "ontology": str(write_ontology(tmp_path / "t.obo"))}
