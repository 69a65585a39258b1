"""The checks of the environments in the host's record."""

import json
import sys
from dataclasses import asdict

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.environments import Build, Made

from .test_software import TORCH

CPU = TORCH + "version.cuda = None\n"
PLANNED = {"builds": (Build("torch", "2.8", "12.8"),), "packages": {"torch": "2.8.0"}}


@pytest.fixture
def with_environment(host, tmp_path, monkeypatch):
    path = tmp_path / "train"
    monkeypatch.setenv("PYTHONPATH", str(path))
    host.write("/var/lib/gpufleet/installed.json", json.dumps({"format": 1, "components": {f"venv-in-{path}": {}}}))

    def make(code, **fields):
        for name in ("bin", ".gpufleet-venv/current"):
            (path / name).mkdir(parents=True)
        (path / "bin/python").symlink_to(sys.executable)
        (path / "torch.py").write_text(code)
        made = Made("0123abcd", "", "3.11", "x86_64", "0@node", **fields)
        (path / ".gpufleet-venv/current/gpufleet.json").write_text(json.dumps({"format": 1, **asdict(made)}))

    host.with_gpus()
    return make


@pytest.mark.parametrize(
    ("code", "fields", "summary"),
    [
        (TORCH, PLANNED, "2 passed"),
        (CPU, PLANNED, "1 passed, 1 failed"),
        (CPU, {"packages": {"torch": "2.8.0"}}, "1 passed, 1 failed"),
        (CPU, {"packages": {"torch": "2.8.0+cpu"}, "cpu_only": ("torch",)}, "1 passed"),
        ("raise ImportError('gone')", PLANNED, "1 failed, 1 skipped"),
    ],
    ids=["planned", "planned, and no CUDA", "brought by another package", "asked for without CUDA", "no import"],
)
def test_each_framework_is_checked_as_it_was_asked_for(host, with_environment, code, fields, summary):
    with_environment(code, **fields)
    assert host.verify("framework", "framework_gpu")["summary"] == summary


def test_one_that_is_gone_fails(host, with_environment):
    assert "The environment is missing" in host.verify("framework")["failures"][0]
