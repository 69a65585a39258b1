"""Release 0.2.0, the first whose stored files every later one has to open."""

import subprocess

import pytest

from .fleet import ROOT

RELEASED = "8399b83"


def as_released(fleet):
    """The arguments with which a playbook runs that release. It knows no package index, and asks none."""
    folder = fleet.folder
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASED}")
    collection = folder / "released/ansible_collections/gpufleet/nvidia"
    collection.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", collection], input=archive.stdout, check=True)
    mirror = {name: url for name, url in fleet.mirror.urls.items() if name not in ("pypi", "pytorch")}
    return {"environment": {"ANSIBLE_COLLECTIONS_PATH": str(folder / "released")}, "gpufleet_mirror": mirror}
