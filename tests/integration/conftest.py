import pytest

from tests.lab import reuse
from tests.lab.reuse import commands

from .install.fleet import environment


@pytest.fixture(scope="session", autouse=True)
def _reuse(tmp_path_factory):
    reuse.turn_on(tmp_path_factory.mktemp("reuse"))
    with commands.starter(environment()):
        yield
