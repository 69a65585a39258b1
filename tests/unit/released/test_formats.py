"""What a release has stored opens whole in every later one. Add a sample for a new format; never change one."""

import json
import shutil
from dataclasses import asdict
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.bundle_manifest import (
    dump_manifest,
    read_manifest,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.install_record import load_record
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import file_list
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda import state as conda_state
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import read_nodes

SAMPLES = Path(__file__).parent


def holds(written, sample):
    """A later release may add keys."""
    if isinstance(sample, dict):
        return all(key in written and holds(written[key], value) for key, value in sample.items())
    if isinstance(sample, list):
        return len(written) == len(sample) and all(map(holds, written, sample))
    return written == sample


def stored(name):
    return json.loads((SAMPLES / name).read_text())


def in_prefix(home, name):
    (home / ".gpufleet").mkdir()
    shutil.copy(SAMPLES / name, home / ".gpufleet/toolkit.json")
    return str(home), "toolkit"


def test_install_record():
    record = load_record((SAMPLES / "install-record-1.json").read_text(), "here")
    assert json.loads(record.dumps()) == stored("install-record-1.json")


def test_unfinished_steps_keep_their_stored_words():
    """Every key and value as release 0.2.0 spells them."""
    pending = {"packages": "replace", "going": "a b", "replaces": "", "reload": "580.95.05", "restore": "packages"}
    pending |= {
        "initramfs": "6.8.0-51",
        "systemd": "reload",
        "services": "a.service b.service",
        "modules": "nvidia_uvm",
    }
    pending |= {"header_metas": "linux-headers-generic 6.8.0-51 2026-01-01", "default": "", "restart": "0f"}
    wanted = {"version": "12.4.1", "pins": "a=1:2-1 b=3", "cuda_major": "12", "compute_only": "true", "default": ""}
    text = json.dumps({"format": 1, "components": {"driver": {"pending": pending, "wanted": wanted}}})
    entry = load_record(text, "here").entry("driver")
    assert (entry.pending.packages.name, entry.pending.going, entry.pending.systemd) == ("REPLACE", ["a", "b"], True)
    assert (entry.wanted.pins, entry.wanted.cuda_major) == ({"a": "1:2-1", "b": "3"}, 12)
    assert (entry.pending.as_stored(), entry.wanted.as_stored()) == (pending, wanted)


def test_prefix_record(tmp_path):
    record = file_list.read_record(*in_prefix(tmp_path, "prefix-record-1.json"))
    assert holds({"format": 1, **asdict(record)}, stored("prefix-record-1.json"))


def test_prefix_record_with_content(tmp_path):
    record = file_list.read_record(*in_prefix(tmp_path, "prefix-record-2.json"))
    assert holds({"format": 2, **asdict(record)}, stored("prefix-record-2.json"))


def test_conda_record(tmp_path):
    record = asdict(conda_state.read_record(*in_prefix(tmp_path, "conda-record-1.json")))
    assert holds({"format": 1, "installed": record["installed"], "conda": record}, stored("conda-record-1.json"))


def test_bundle_manifest():
    sections = read_manifest((SAMPLES / "bundle-manifest-1.json").read_bytes(), "here")
    assert holds(json.loads(dump_manifest(sections)), stored("bundle-manifest-1.json"))


def test_a_report_still_describes_its_hosts_to_a_bundle():
    (host,), (node,) = stored("report-1.json")["hosts"], read_nodes(str(SAMPLES / "report-1.json"), [])
    assert (node.name, node.system) == (host["name"], "debian-12-x86_64")
    assert node.facts["host"]["kernel"] == host["facts"]["host"]["kernel"]
