import pytest
from loopback import Loopback


@pytest.fixture(scope="session")
def running(tmp_path_factory):
    with Loopback(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster
