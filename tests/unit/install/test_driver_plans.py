"""The driver's choice on special hosts, under Secure Boot, with NVSwitches, and where it was set up by hand."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.driver import requested_driver
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Driver, Gpu, Host, Package, System

from .hosts import IDS, brief, host, running

SUM = "sha256:" + "ab" * 32
UBUNTU = "Ubuntu Core Developers <ubuntu-devel-discuss@lists.ubuntu.com>"


def with_system(facts, **system):
    return {**facts, "host": {**facts["host"], **system}}


def plan(*packages, source="nvidia", version="auto", gpu="H100", nvswitch=False, **options):
    """With the package list, which the facts do not have."""
    driver = Driver("ready", "580.95.05", "580.95.05", "open", source) if source else Driver()
    system = System("ubuntu", "24.04", "x86_64", "6.8.0-51-generic", "linux", False)
    installed = tuple(Package(*row.split(" ", 2)) for row in ("bash 5.2", *packages))
    node = Host(system, (Gpu(pci_device_id=IDS[gpu]),), nvswitch, driver, packages=installed)
    return resolve(
        node,
        read_requested_stack(Catalog(), driver=version, manage=("driver",), **requested_driver(options)),
        Catalog(),
    )


@pytest.mark.parametrize(("owner", "word"), [("dgx", "DGX OS"), ("vgpu", "vGPU"), ("gpu_operator", "GPU Operator")])
def test_a_driver_with_another_owner_is_left_alone_and_bounds_the_toolkit(owner, word):
    facts = with_system(running("570.211.01", "H100"), driver_owner=owner)
    stack = resolve_stack(facts, driver=620, allow_replace=True)
    assert (stack["driver"], stack["toolkits"][0]["cuda"]) == (None, "12.8")
    assert word in stack["warnings"][0]
    assert resolve_stack(facts, driver="none")["warnings"] == []


def test_a_jetson_gets_nothing_and_a_reason():
    stack = resolve_stack(host(platform="jetson", architecture="aarch64"), cuda="12.6")
    assert (stack["driver"], stack["toolkits"], stack["conflicts"]) == (None, [], [])
    assert "JetPack" in stack["reasons"][0]


def test_secure_boot_takes_signed_modules_or_a_trusted_key():
    facts = host("H100", secure_boot=True)
    assert brief(facts, cuda="none") == "580 open distro"
    assert any("Secure Boot" in reason for reason in resolve_stack(facts)["reasons"])
    assert brief(facts, cuda="none", site_key=True) == "580 open nvidia"
    assert brief(with_system(facts, dkms_key_enrolled=True), cuda="none") == "580 open nvidia"
    assert brief(running("580.95.05", "H100", secure_boot=True), cuda="none") == "580 proprietary distro"


@pytest.mark.parametrize(
    ("system", "asked"), [("rocky 9", {}), ("debian 12", {}), ("ubuntu 24.04", {"source": "nvidia"})]
)
def test_secure_boot_without_a_key_stops_with_the_steps(system, asked):
    (conflict,) = resolve_stack(host("H100", system=system, secure_boot=True), **asked)["conflicts"]
    assert "mokutil --import" in conflict and "nvidia_driver_signing_key" in conflict
    assert ("nvidia_driver_prebuilt: true" in conflict) == system.startswith("ubuntu")


def test_fabric_manager_follows_the_switches():
    def wanted(facts, **asked):
        return resolve_stack(facts, **asked)["driver"]["fabric_manager"]

    assert wanted(host("H100", nvswitch=True))
    assert not wanted(host("H100")) and not wanted(host("H100", nvswitch=True), fabric_manager="no")
    assert wanted(host(), assume_gpus="H100", fabric_manager=True)
    refused = resolve_stack(host("H100"), fabric_manager=True)
    assert "no NVSwitch" in refused["conflicts"][0] and refused["alternatives"] == [{"fabric_manager": "auto"}]
    kinds = [plan(source=None, gpu=gpu, nvswitch=True).driver.fabric for gpu in ("H100", "B200", "Future")]
    assert kinds == ["nvswitch", "nvlink5", "nvlink5"]


def test_a_runfile_driver_is_reported_and_replaced_only_by_taking_over():
    kept = plan(source="runfile")
    assert kept.driver.installed and "nvidia_driver_take_over" in kept.warnings[0]
    assert "nvidia_driver_take_over: true" in str(plan(source="runfile", version=595, allow_replace=True).conflict)
    taken = plan(source="runfile", take_over=True).driver
    assert (taken.takes_over, taken.source, taken.branch, taken.compute_only) == (True, "nvidia", 580, False)
    assert plan("nvidia-dkms-580-open 580.95.05-0ubuntu1", take_over=True).driver.installed


@pytest.mark.parametrize(
    ("source", "packages"),
    [
        ("runfile", ["libnvidia-compute-580 580.95.05-0ubuntu1"]),
        ("distro", ["nvidia-dkms-580-open 580.95.05-0ubuntu1", f"nvidia-utils-580-server 580.95.05-0ubuntu1 {UBUNTU}"]),
    ],
)
def test_mixed_sources_are_refused_until_taken_over(source, packages):
    assert "two sources" in str(plan(*packages, source=source).conflict)
    assert plan(*packages, source=source, take_over=True).driver.takes_over


def test_what_rightly_lies_beside_a_driver_is_no_mix():
    assert plan("nvidia-fabricmanager 580.95.05-1", "libnvidia-nscq 580.95.05-1", source="runfile").conflict is None
    beside = ("nvidia-fabricmanager-dev-570 570.211.01-1", "nvidia-firmware-535-535.104.05 535.104.05-0ubuntu1")
    assert plan(*beside, source="runfile").conflict is None
    leftover = f"nvidia-firmware-535-535.104.05 535.104.05-0ubuntu0.24.04.1 {UBUNTU}"
    assert plan("nvidia-dkms-580-open 580.95.05-0ubuntu1", leftover).conflict is None


def test_leftovers_of_prebuilt_modules_do_not_make_a_driver_prebuilt():
    leftovers = [f"linux-{part}-6.8.0-31-generic 6.8.0-31.31" for part in ("objects-nvidia-580", "modules-nvidia-535")]
    assert not plan("nvidia-dkms-580-open 580.95.05-0ubuntu1", *leftovers).driver.prebuilt
    assert not plan(*leftovers, source=None).driver.prebuilt


@pytest.mark.parametrize(
    ("packages", "options", "shape"),
    [
        (["nvidia-driver-580-open 580.95.05-0ubuntu1"], {}, (False, False)),
        (["libnvidia-compute-580 580.95.05-0ubuntu1"], {}, (True, False)),
        (["libnvidia-compute-580 580.95.05-0ubuntu1"], {"compute_only": "false"}, (False, False)),
        (["linux-modules-nvidia-580-server-6.8.0-51-generic 6.8.0-51.52"], {}, (True, True)),
    ],
)
def test_a_replacement_keeps_the_shape(packages, options, shape):
    driver = plan(*packages, source="distro", version=595, allow_replace=True, **options).driver
    assert (driver.compute_only, driver.prebuilt) == shape


@pytest.mark.parametrize(
    ("src", "expected"),
    [
        ("/srv/NVIDIA-Linux-x86_64-570.211.01.run", ("570.211.01", "runfile")),
        ("/srv/NVIDIA-Linux-aarch64-595.84.run", ("595.84", "runfile")),
        ("/srv/nvidia-driver-local-repo-ubuntu2404-580.95.05_1.0-1_amd64.deb", ("580.95.05", "nvidia")),
        ("https://x.test/nvidia-driver-local-repo-rhel9-580.95.05-1.0-1.x86_64.rpm?a=b", ("580.95.05", "nvidia")),
    ],
)
def test_version_and_source_follow_from_src(src, expected):
    driver = plan(source=None, src=src, checksum=SUM).driver
    assert (driver.version, driver.source) == expected


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"src": "/srv/driver.run"}, "full version"),
        ({"src": "/srv/NVIDIA-Linux-x86_64-570.211.01.run", "version": 580}, "Leave the version out"),
        ({"src": "driver.run"}, "absolute path"),
        ({"checksum": SUM}, "belongs to no file"),
        ({"signing_key": "/root/key"}, "Give both"),
        ({"peermem": "maybe"}, "auto, true or false"),
    ],
)
def test_bad_options_name_their_fix(options, words):
    with pytest.raises(Refusal, match=words):
        plan(source=None, **options)


def test_the_runfile_source_needs_a_full_version():
    assert "full nvidia_driver_version" in resolve_stack(host("H100"), source="runfile", driver=580)["conflicts"][0]
    assert brief(host("H100"), source="runfile", driver="580.95.05", cuda="none") == "580 open runfile"
