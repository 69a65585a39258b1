import os
import shutil
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe import machine

from .hosts import FakeHost, uname

CAPTURES = Path(__file__).resolve().parents[4] / "shared" / "captures"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """Sees no command and no variable of the machine that runs the tests, which may have a GPU."""
    fake = FakeHost(tmp_path)
    for tool in ("cat", "sleep"):
        (fake.bin / tool).symlink_to(shutil.which(tool))
    monkeypatch.setenv("PATH", str(fake.bin))
    monkeypatch.setenv("HOME", "/home/ops")
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    monkeypatch.setattr(machine, "_SYSTEM_PATH", "")
    monkeypatch.setattr(os, "uname", uname())
    return fake


@pytest.fixture
def captures():
    if not CAPTURES.is_dir():
        pytest.skip("the captures from real hosts are not in ../shared/captures")
    return CAPTURES
