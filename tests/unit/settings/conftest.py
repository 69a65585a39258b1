import pytest

from tests.unit.facts.conftest import captures  # noqa: F401
from tests.unit.installers.conftest import host, with_driver  # noqa: F401

from .node import Node


@pytest.fixture
def plug(with_driver, monkeypatch):  # noqa: F811
    return lambda *models, **more: Node(with_driver, monkeypatch, models, **more)


@pytest.fixture
def node(plug):
    return plug("h100", "h100")
