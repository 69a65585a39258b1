"""Release 0.2.0, the first whose stored files every later one has to open."""

import subprocess

import pytest

from .fleet import ROOT

RELEASED = "8399b83"


def released_environment(folder):
    """The environment in which Ansible runs that release."""
    archive = subprocess.run(["git", "archive", RELEASED], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        pytest.skip(f"this checkout lacks commit {RELEASED}")
    collection = folder / "released/ansible_collections/gpufleet/nvidia"
    collection.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", collection], input=archive.stdout, check=True)
    return {"ANSIBLE_COLLECTIONS_PATH": str(folder / "released")}
