import pytest

from tests.lab import reuse


@pytest.fixture(scope="session", autouse=True)
def _reuse(tmp_path_factory):
    reuse.turn_on(tmp_path_factory.mktemp("reuse"))
