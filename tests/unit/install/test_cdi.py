"""Stale and edited CDI specifications, in a run and in the boot script. Both work on a tree of their own here."""

import json
import os
import re
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers import cdi, cdi_boot
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cdi import is_stale, lacks_mig_instances
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from tests.unit.system.attributes import attributes, restrict
from tests.unit.system.shell import SHELL

STYLES = {
    "yaml": lambda spec: yaml.safe_dump(spec, sort_keys=False),
    "sorted.yaml": lambda spec: "# hostPath: /gone\n" + yaml.safe_dump(spec),
    "json": json.dumps,
    "indented.json": lambda spec: json.dumps(spec, indent=2),
}


def specification(root, library="libnvidia-egl-gbm.so.1.1.2", major=1, env=()):
    """The shape of nvidia-ctk 1.19. /dev/null, whose numbers are 1 and 3, stands for a GPU's device file."""
    mount = {"hostPath": f"{root}/{library}", "containerPath": "/usr/lib/libegl.so", "options": ["ro", "rbind"]}
    edits = {
        "env": ["NVIDIA_VISIBLE_DEVICES=void", *env],
        "deviceNodes": [{"path": "/dev/nvidia-absent", "hostPath": "/dev/null", "major": major, "minor": 3}],
        "hooks": [{"hookName": "createContainer", "path": "/bin/sh", "args": ["hook", "--folder", "/not/on/the/host"]}],
        "mounts": [mount],
    }
    return {"cdiVersion": "0.5.0", "kind": "nvidia.com/gpu", "containerEdits": edits}


@pytest.fixture(params=["run", "boot"])
def refresh(request, tmp_path, monkeypatch):
    """Returns what the operator is told."""
    (tmp_path / "libnvidia-egl-gbm.so.1.1.2").touch()
    (tmp_path / "etc/cdi").mkdir(parents=True)
    program, settings = tmp_path / "nvidia-ctk", tmp_path / "refresh.env"
    program.write_text(f'#!/bin/sh\nenv >{tmp_path}/seen\ncp {tmp_path}/fresh "${{3#--output=}}"\n')
    program.chmod(0o755)
    settings.write_text('# A=1\nNVIDIA_CTK_CDI_GENERATE_DEVICE_NAME_STRATEGIES="uuid"\n')
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setattr(cdi, "SITE_SETTINGS", str(settings))
    exists = Machine.exists
    monkeypatch.setattr(Machine, "exists", lambda self, path: path.endswith("nvidia/version") or exists(self, path))

    def in_a_run(spec):
        installer = SimpleNamespace(shell=SHELL, ledger=SimpleNamespace(warnings=[]))
        if is_stale(Machine(), str(spec)):
            cdi.regenerate(installer, str(spec))
        return " ".join(installer.ledger.warnings)

    def at_boot(_spec):
        script = cdi_boot.SCRIPT_TEXT.replace(cdi_boot.SITE_SETTINGS, str(settings))
        script = re.sub(r"/(etc|run)/cdi", rf"{tmp_path}/\1/cdi", script)
        return subprocess.run(["sh", "-c", script], check=True, capture_output=True, text=True).stdout

    return in_a_run if request.param == "run" else at_boot


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("fault", [{}, {"library": "libnvidia-egl-gbm.so.1.1.1"}, {"major": 510}])
def test_a_stale_specification_is_generated_again(tmp_path, refresh, style, fault):
    spec, fresh = tmp_path / f"etc/cdi/nvidia.{style}", STYLES[style](specification(tmp_path))
    (tmp_path / "fresh").write_text(fresh)
    spec.write_text(STYLES[style](specification(tmp_path, **fault)))
    assert (refresh(spec), spec.read_text(), os.listdir(spec.parent)) == ("", fresh, [spec.name])
    assert (tmp_path / "seen").exists() == bool(fault)


def test_edits_are_kept_in_a_named_copy(tmp_path, refresh):
    spec, real = tmp_path / "etc/cdi/nvidia.yaml", tmp_path / "site.yaml"
    (tmp_path / "fresh").write_text(fresh := STYLES["yaml"](specification(tmp_path)))
    spec.symlink_to(real)
    copies = {}
    for edit in ("NCCL_DEBUG=INFO", "NCCL_DEBUG=WARN"):
        real.write_text(edited := STYLES["yaml"](specification(tmp_path, major=510, env=[edit])))
        before = restrict(real)
        copies[re.findall(r"/\S+\.save", refresh(spec))[0]] = edited
        assert (real.read_text(), attributes(real), spec.is_symlink()) == (fresh, before, True)
    assert {name: Path(name).read_text() for name in copies} == copies and len(copies) == 2
    assert "NVIDIA_CTK_CDI_GENERATE_DEVICE_NAME_STRATEGIES=uuid\n" in (tmp_path / "seen").read_text()


def test_a_changed_mig_layout(tmp_path):
    def write(path, text=""):
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(text)

    def instance(gpu_instance, minor):
        for number, name in enumerate(("access", "ci0/access"), minor):
            write(f"proc/driver/nvidia/capabilities/gpu0/mig/gi{gpu_instance}/{name}", f"DeviceFileMinor: {number}\n")
            write(f"dev/nvidia-caps/nvidia-cap{number}")

    write("proc/driver/nvidia/version")
    write("spec", "kind: nvidia.com/gpu\n" + "".join(f"- path: /dev/nvidia-caps/nvidia-cap{n}\n" for n in (12, 13)))
    machine = Machine(str(tmp_path))
    instance(1, 12)
    assert (is_stale(machine, "/spec"), lacks_mig_instances(machine, "/spec")) == (False, False)
    instance(2, 21)
    assert (is_stale(machine, "/spec"), lacks_mig_instances(machine, "/spec")) == (False, True)
    (tmp_path / "proc/driver/nvidia/capabilities/gpu0/mig/gi1/ci0/access").unlink()
    assert is_stale(machine, "/spec")
