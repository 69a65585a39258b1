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
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cdi import (
    is_stale,
    lacks_mig_instances,
    stale_specs,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import ledger

from tests.unit.prefix.conftest import write_tree
from tests.unit.system.attributes import acl_with_reader, attributes, restrict
from tests.unit.system.shell import installer_on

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
    monkeypatch.setattr(ledger, "RECORD_PATH", str(tmp_path / "installed.json"))
    exists = Machine.exists
    monkeypatch.setattr(Machine, "exists", lambda self, path: path.endswith("nvidia/version") or exists(self, path))

    def in_a_run(spec):
        installer = installer_on()
        if is_stale(Machine(), str(spec)):
            cdi.regenerate(installer.ledger, str(spec))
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


@pytest.mark.parametrize("value", ['{} # for "ticket 7"', "{}  # it's needed, path: /gone", '"{} #1" # a "b"'])
def test_a_comment_makes_no_specification_stale(tmp_path, refresh, value):
    (tmp_path / "data").touch()
    (tmp_path / "data #1").touch()
    (tmp_path / "fresh").write_text(fresh := STYLES["yaml"](specification(tmp_path)))
    spec = tmp_path / "etc/cdi/nvidia.yaml"
    spec.write_text(edited := f"{fresh}  - hostPath: {value.format(tmp_path / 'data')}\n")
    assert (refresh(spec), spec.read_text()) == ("", edited)


def with_devices(spec, *names):
    return {**spec, "devices": [{"name": name, "containerEdits": {"env": ["A=1"]}} for name in names]}


@pytest.mark.parametrize("style", STYLES)
def test_a_sites_own_devices_are_not_replaced_by_those_of_the_file_beside_it(tmp_path, refresh, style):
    """An engine uses neither of two devices that have one name in one directory."""
    fresh = STYLES[style](with_devices(specification(tmp_path), "0", "all"))
    own = STYLES[style](with_devices(specification(tmp_path, major=510), "training"))
    spec = tmp_path / f"etc/cdi/site.{style}"
    for path, text in ((tmp_path / "fresh", fresh), (spec.with_name(f"nvidia.{style}"), fresh), (spec, own)):
        path.write_text(text)
    assert (str(spec) in refresh(spec), spec.read_text()) == (True, own)


def test_a_kind_in_a_comment_does_not_count(tmp_path, refresh):
    (tmp_path / "fresh").write_text(fresh := STYLES["yaml"](specification(tmp_path)))
    (tmp_path / "etc/cdi/nvidia.yaml").write_text(fresh)
    spec, kind = tmp_path / "etc/cdi/site.yaml", {"kind": "example.com/gpu"}
    spec.write_text(own := "# kind: nvidia.com/gpu\n" + STYLES["yaml"](specification(tmp_path, major=510) | kind))
    assert (refresh(spec), spec.read_text()) == ("", own)


@pytest.mark.parametrize(("device", "stale"), [("0", ()), ("training", ("/etc/cdi/site.json",))])
def test_run_overrules_only_the_devices_that_it_has(tmp_path, device, stale):
    sound = {"kind": "nvidia.com/gpu"}
    write_tree(tmp_path, {"run/cdi/nvidia.yaml": STYLES["yaml"](with_devices(sound, "0", "all")).encode()})
    write_tree(tmp_path, {"etc/cdi/site.json": json.dumps(with_devices(specification("/gone"), device)).encode()})
    assert stale_specs(Machine(str(tmp_path))) == stale


@pytest.mark.parametrize("refresh", ["run"], indirect=True)
@pytest.mark.parametrize("edits", [[], ["NCCL_DEBUG=INFO"]])
@pytest.mark.parametrize("work", [cdi.refresh_cdi, lambda installer: cdi.remove_generated(installer.ledger)])
def test_a_dry_run_names_the_copy_that_the_run_keeps(tmp_path, refresh, monkeypatch, edits, work):
    spec = tmp_path / "etc/cdi/nvidia.yaml"
    (tmp_path / "fresh").write_text(STYLES["yaml"](specification(tmp_path)))
    spec.write_text(text := STYLES["yaml"](specification(tmp_path, major=510, env=edits)))
    monkeypatch.setattr(cdi, "GENERATED", str(spec))
    monkeypatch.setattr(cdi, "gpu_specs", lambda _: [str(spec)])
    monkeypatch.setattr(cdi, "read_loaded", lambda _: SimpleNamespace(version="580.1"))
    monkeypatch.setattr(cdi, "library_version", lambda _: "580.1")
    said = []
    for dry in (True, False):
        assert (spec.read_text(), os.listdir(spec.parent)) == (text, [spec.name])
        installer = installer_on(dry=dry, packages=[], host=SimpleNamespace(packages=[]))
        work(installer)
        said.append((installer.ledger.changes, re.findall(r"/\S+\.save", " ".join(installer.ledger.warnings))))
    assert said[0] == said[1] and len(said[0][1]) == len(edits)


@pytest.mark.parametrize("form", ["hard link", "default acl"])
def test_a_specification_and_its_copy_keep_their_readers(tmp_path, refresh, form):
    spec = tmp_path / "etc/cdi/nvidia.yaml"
    (tmp_path / "fresh").write_text(fresh := STYLES["yaml"](specification(tmp_path)))
    spec.write_text(edited := STYLES["yaml"](specification(tmp_path, major=510, env=["TOKEN=1"])))
    spec.chmod(0o640)
    restrict(tmp_path / "fresh")  # skips where there are no ACLs
    if form == "hard link":
        os.link(spec, tmp_path / "second")
    else:
        os.setxattr(spec.parent, "system.posix_acl_default", acl_with_reader())
    before = attributes(spec), spec.stat().st_nlink
    copy = Path(re.findall(r"/\S+\.save", refresh(spec))[0])
    assert (spec.read_text(), copy.read_text()) == (fresh, edited)
    assert (attributes(spec), spec.stat().st_nlink) == before and attributes(copy) == before[0]
