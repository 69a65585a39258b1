import json
import os
from pathlib import Path

import pytest

from tests.lab import Lab


@pytest.fixture(scope="session")
def lab():
    return Lab.attach("molecule-airgap")


@pytest.fixture(params=["ubuntu-node", "rocky-node"])
def node(lab, request):
    return lab.hosts[request.param]


@pytest.fixture(scope="session")
def fresh():
    return json.loads(Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"], "fresh.json").read_text())
