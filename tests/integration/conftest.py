import pytest

from tests.lab import reuse
from tests.lab.reuse import commands

from .install.fleet import environment


@pytest.fixture(scope="session", autouse=True)
def _reuse(tmp_path_factory):
    reuse.turn_on(tmp_path_factory.mktemp("reuse"))
    with commands.starter(environment()):
        yield


def pytest_collection_modifyitems(items):
    """What takes longest starts first, so that the workers end together. A group runs on one worker."""
    items.sort(key=lambda item: (not item.get_closest_marker("long"), not item.get_closest_marker("xdist_group")))
