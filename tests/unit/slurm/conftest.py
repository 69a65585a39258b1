import os

import pytest

from tests.unit.facts.hosts import uname
from tests.unit.installers.programs import Programs
from tests.unit.installers.repository import KERNEL

from .nodes import Node, nvidia_smi, scontrol


@pytest.fixture
def new_node(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "uname", uname(KERNEL))
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(Programs, "nvidia_smi", nvidia_smi)
    monkeypatch.setattr(Programs, "scontrol", scontrol, raising=False)
    monkeypatch.setattr(Programs, "nvidia_modprobe", lambda *_: None, raising=False)
    monkeypatch.setattr(Programs, "slurmd", lambda self, _: f"slurm {self.host.slurm_version}", raising=False)
    umask = os.umask(0o022)
    yield lambda name="gpu01", **options: Node(tmp_path / name, name, **options)
    os.umask(umask)


@pytest.fixture
def node(new_node):
    return new_node()
