import os

import pytest

from tests.lab import Lab

from .fleet import Fleet


@pytest.fixture
def fleet(tmp_path):
    with Lab(f"install-{os.getpid()}") as lab:
        yield Fleet(lab, tmp_path)
