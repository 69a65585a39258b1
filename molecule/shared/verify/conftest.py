"""Fixtures beside testinfra's `host`. Each folder here is one verify step of the test sequence."""

import json
import os
from pathlib import Path

import pytest
import yaml

from tests.lab import Lab


@pytest.fixture(scope="session")
def scratch():
    return Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])


@pytest.fixture(scope="session")
def lab():
    return Lab.attach(f"molecule-{os.environ['MOLECULE_SCENARIO_NAME']}")


@pytest.fixture(scope="session")
def expected():
    return yaml.safe_load(Path(os.environ["MOLECULE_SCENARIO_DIRECTORY"], "lab/expected.yml").read_text())


@pytest.fixture(scope="module")
def node(lab, host):
    """The lab's side of `host`."""
    return lab.hosts[host.backend.get_hostname()]


@pytest.fixture(scope="module")
def fresh(scratch, node):
    """The host's snapshot from before the first run."""
    return json.loads((scratch / "fresh.json").read_text())[node.name]


@pytest.fixture(scope="module")
def now(node):
    return node.snapshot()


@pytest.fixture
def simulated_kernel(lab):
    if lab.real:
        pytest.skip("the real images run on another kernel than the one that the module is built for")
