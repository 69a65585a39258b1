"""Records, manifests and configuration read back as they were written, and damage to them is refused."""

import json
import random
from dataclasses import asdict
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn import manifest as cudnn_manifest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit import archive as toolkit_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats import (
    bundle_manifest,
    containerd_config,
    docker_config,
    install_record,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan import record
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix import file_list, journal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda import state as conda_state
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.damage.prefix_changes import find_changes
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Driver, Host, System
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.prefix_records import Installed, read_installed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._version import numbers

from . import damage

INSTALLED = {"version": "12.4.1", "method": "conda", "cuda_major": 12, "components": ["full"], "source": None}
CONDA = {"packages": ["a"], "asked": ["a"], "made": True, "before": ["b"]}
PREFIX_RECORD = {
    "format": 1,
    "installed": INSTALLED,
    "files": {"a": 1},
    "directories": ["d"],
    "levels": 1,
    "conda": CONDA,
}
ARCHIVE = {"relative_path": "a/a-9.1.0.70_cuda12-archive.tar.xz", "sha256": "ab" * 32, "size": "12"}
ITEM = bundle_manifest.Item("r/a.deb", "package", "ab" * 32, 1, "https://a/a.deb", "a")
SECTION = bundle_manifest.Section(
    ("580",), ("6.8",), (bundle_manifest.Archive("r", "distro", "x", ("main",)),), (ITEM,)
)
CRI = 'plugins."io.containerd.grpc.v1.cri".containerd'
CONTAINERD = f"""version = 2
[{CRI}]
  default_runtime_name = "runc"
[{CRI}.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
[{CRI}.runtimes.runc.options]
  SystemdCgroup = true
"""


def context(folder):
    return RunContext(True, Location(f"file://{folder}"), "x86_64")


def host_record(text):
    found = install_record.load_record(text, "installed.json")
    host = Host(System(), driver=Driver("not_loaded", installed_version="580.95.05"))
    return sorted(found.packages), sorted(found.holds), found.dumps(), record.as_recorded(host, found)


def installed(found):
    return found and (
        numbers(found.version),
        sorted(found.components),
        found.method.lower(),
        (found.cuda_major or 0) + 1,
    )


def conda_record(home):
    found = conda_state.read_record(home, "toolkit")
    return installed(found.installed), sorted({*found.packages, *found.asked, *(found.before or ())})


def conda_package(home):
    packages = conda_state.read_packages(home)
    return conda_state.needed_by(["a"], packages), conda_state.is_damaged(packages["a"], {"bin/a"})


def changes(home):
    """The facts take no refusal."""
    try:
        return find_changes(Machine(), home)
    except Refusal as refusal:
        raise AssertionError from refusal


def conda_changes(home):
    Path(home, ".gpufleet").mkdir(exist_ok=True)
    Path(home, ".gpufleet/toolkit.json").write_text(json.dumps(CONDA_RECORD))
    Path(home, "liba.so.1").write_bytes(bytes(9))
    return changes(home)


def file_changes(home):
    for name in ("include/cudnn.h", "lib64/libcudnn.so.9.10.2"):
        Path(home, name).parent.mkdir(exist_ok=True)
        Path(home, name).write_bytes(b"text\n")
    return changes(home)


def docker(text):
    config = docker_config.parse(text.encode(), "daemon.json")
    merged, _ = docker_config.merge(config, install_record.Wanted(), True, True)
    return docker_config.parse(docker_config.render(merged, text.encode()), "daemon.json")


def toolkit_manifest(text):
    try:
        manifest = json.loads(text)
    except (ValueError, RecursionError):
        return None  # the download refuses it
    return toolkit_archive.choose_parts(context("/"), "12.4.1", manifest, ["runtime"])


RELEASED = Path(__file__).parents[1] / "released"
CONDA_RECORD = json.loads((RELEASED / "conda-record-1.json").read_text())
TEXTS = {
    "installed.json": (host_record, (Path(__file__).parents[1] / "released/install-record-1.json").read_text()),
    "bundle manifest": (
        lambda text: bundle_manifest.dump_manifest(bundle_manifest.read_manifest(text.encode(), "manifest.json")),
        bundle_manifest.dump_manifest({"ubuntu-24.04-x86_64": SECTION}).decode(),
    ),
    "daemon.json": (docker, '{"runtimes": {"kata": {"path": "k"}}, "default-runtime": "kata", "mtu": 1500}'),
    "toolkit manifest": (
        toolkit_manifest,
        json.dumps({name: {"linux-x86_64": ARCHIVE} for name in ("cuda_cudart", "libcublas")}),
    ),
}
FILES = {
    "prefix record, for facts": (
        ".gpufleet/toolkit.json",
        lambda home: installed(read_installed(Machine(), home, "toolkit")),
        PREFIX_RECORD,
    ),
    "prefix record": (
        ".gpufleet/toolkit.json",
        lambda home: installed(file_list.read_record(home, "toolkit").installed),
        PREFIX_RECORD,
    ),
    "changes in a prefix": (
        ".gpufleet/cudnn.json",
        file_changes,
        json.loads((RELEASED / "prefix-record-2.json").read_text()),
    ),
    "changes by a conda record": (".gpufleet/toolkit.json", lambda home: [changes(home)], CONDA_RECORD),
    "changes by a conda package": (
        "conda-meta/cuda-nvcc-1-0.json",
        conda_changes,
        {
            "files": ["liba.so.1"],
            "paths_data": {
                "paths": [{"_path": "liba.so.1", "path_type": "hardlink", "sha256": "0f", "size_in_bytes": 9}]
            },
        },
    ),
    "conda record": (".gpufleet/toolkit.json", conda_record, PREFIX_RECORD),
    "conda package": ("conda-meta/a-1-0.json", conda_package, {"files": ["bin/a"], "depends": ["b >=1"]}),
    "prefix journal": (
        ".gpufleet/work/journal.json",
        journal.settle,
        {"format": 1, "leaving": ["a"], "arriving": ["b"], "directories": ["c"], "stale": ["d"]},
    ),
    "cuDNN manifest": (
        "compute/cudnn/redist/redistrib_9.1.0.json",
        lambda home: cudnn_manifest.find_archive(context(home), "9.1.0", 12),
        {"cudnn": {"version": "9.1.0.70", "linux-x86_64": {"cuda12": ARCHIVE}}},
    ),
}


@pytest.mark.parametrize("name", TEXTS)
def test_damaged_text(name):
    parse, sample = TEXTS[name]
    damage.require_value_or_refusal(parse, damage.stored, sample, rounds=600)


@pytest.mark.parametrize("name", FILES)
def test_a_damaged_file(tmp_path, name):
    path, read, sample = FILES[name]
    (tmp_path / path).parent.mkdir(parents=True)

    def parse(text):
        (tmp_path / path).write_bytes(text.encode())
        return read(str(tmp_path))

    damage.require_value_or_refusal(parse, damage.stored, json.dumps(sample), rounds=600)


def odd_names(rng):
    return ["n" + "".join(rng.choices("a .\"'\\\n\u00e4\u8f6f\udcff", k=4)) for _ in range(rng.randint(1, 3))]


def test_records_read_back(tmp_path):
    rng, home = random.Random(1), str(tmp_path)
    (tmp_path / ".gpufleet").mkdir()
    for _ in range(25):
        names = odd_names(rng)
        host = install_record.InstallRecord(
            {name: install_record.Entry(packages=names, displaced=dict.fromkeys(names, name)) for name in names}
        )
        assert install_record.load_record(host.dumps(), "installed.json") == host
        what = Installed("12.4.1", "conda", 12, ("full",), names[0])
        files = file_list.PrefixRecord(what, dict.fromkeys(names, rng.randrange(1 << 40)), names, 2)
        file_list.write_record(f"{home}/.gpufleet/toolkit.json", files)
        assert (file_list.read_record(home, "toolkit"), read_installed(Machine(), home, "toolkit")) == (files, what)
        conda = conda_state.CondaRecord(what, tuple(names), (), True, rng.choice([None, tuple(names)]))
        conda_state.write_record(home, "cudnn", conda)
        assert conda_state.read_record(home, "cudnn") == conda


def test_a_bundles_manifest_reads_back():
    rng = random.Random(2)
    for _ in range(50):
        paths = ["r/a" + "".join(rng.choices("a1.+~%:_-", k=8)) for _ in range(3)]
        items = (bundle_manifest.Item(**{**asdict(ITEM), "path": path, "origin": odd_names(rng)[0]}) for path in paths)
        sections = {"s": bundle_manifest.Section(tuple(odd_names(rng)), (), SECTION.repositories, tuple(items))}
        assert bundle_manifest.read_manifest(bundle_manifest.dump_manifest(sections), "manifest.json") == sections


def test_dockers_settings_are_as_before_once_ours_are_gone():
    rng = random.Random(3)
    settings = {"runtimes": {"kata": {"path": "k"}}, "default-runtime": "kata", "labels": ["\u8f6f"], "mtu": 1500}
    for _ in range(100):
        config = dict(rng.sample(sorted(settings.items()), rng.randint(0, 4)))
        data = json.dumps(config, indent=rng.choice([None, 2, "\t"]), ensure_ascii=False).encode(
            rng.choice(["utf-8", "utf-8-sig"])
        )
        merged, ours = docker_config.merge(
            docker_config.parse(data, "daemon.json"), install_record.Wanted(), True, rng.random() < 0.5
        )
        written = docker_config.parse(docker_config.render(merged, data), "daemon.json")
        assert docker_config.has_runtime(written)
        assert docker_config.merge(written, ours, False, False) == (config, install_record.Wanted())


def test_containerds_text_is_as_before_once_ours_is_gone():
    def parse(text):
        text += "\n"
        for as_default in (False, True):
            ours = containerd_config.with_ours(text, containerd_config.Dump.parse(text), as_default)
            assert containerd_config.without_ours(ours) == text
        return containerd_config.Dump.parse(ours).default == "nvidia" or "replaced" in ours

    damage.require_value_or_refusal(parse, damage.text, CONTAINERD, CONTAINERD.replace("\n", "\r\n"))
