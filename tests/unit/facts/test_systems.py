"""From a system's os-release to its plan, its name in bundles and lockfiles, and the fixes in its facts."""

import os
import re

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.bundle_manifest import system_name
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import read_nodes

from .hosts import DRIVER, H100, KERNEL, LIB, bus, uname

MINT = 'ID=linuxmint ID_LIKE="ubuntu_debian" VERSION_ID="22.2" VERSION_CODENAME=zara UBUNTU_CODENAME=noble'
POP = 'ID=pop VERSION_ID="22.04" VERSION_CODENAME=jammy UBUNTU_CODENAME=jammy'
SLES, FEDORA, ARCH = 'ID="sles" VERSION_ID="15.7"', "ID=fedora VERSION_ID=42", "ID=arch"
OLD_MINT = 'ID=linuxmint VERSION_ID="20.3" VERSION_CODENAME=una UBUNTU_CODENAME=focal'
OTHERS = [SLES, FEDORA, ARCH, OLD_MINT, 'ID=azurelinux VERSION_ID="3.0"', 'ID=ubuntu VERSION_ID="25.04"']


def become(host, release, glibc="2.38"):
    host.write("/etc/os-release", release.replace(" ", "\n") + "\n")
    host.script("getconf", f"echo glibc {glibc}" if glibc else "exit 1")
    host.script("rpm", f"cat {host.root}/var/lib/dpkg/status")
    return host


@pytest.mark.parametrize(
    ("release", "repository", "name"),
    [
        (MINT, "ubuntu2404", "linuxmint-noble"),
        (
            'ID=linuxmint VERSION_ID="6" VERSION_CODENAME=faye DEBIAN_CODENAME=bookworm',
            "debian12",
            "linuxmint-bookworm",
        ),
        ('ID=linuxmint VERSION_ID="23" UBUNTU_CODENAME=resolute', "ubuntu2604", "linuxmint-resolute"),
        ('ID=zorin VERSION_ID="17" VERSION_CODENAME=jammy UBUNTU_CODENAME=jammy', "ubuntu2204", "zorin-jammy"),
        ('ID=elementary VERSION_ID="7" VERSION_CODENAME=horus UBUNTU_CODENAME=jammy', "ubuntu2204", "elementary-jammy"),
        ('ID=raspbian VERSION_ID="12" VERSION_CODENAME=bookworm', "debian12", "raspbian-bookworm"),
        ('ID=debian VERSION_ID="13" VERSION_CODENAME=trixie', "debian13", "debian-13"),
        ('ID="amzn" ID_LIKE="fedora" VERSION_ID="2023"', "amzn2023", "amzn-2023"),
        *((f'ID="ol" ID_LIKE="fedora" VERSION_ID="{el}.1"', f"rhel{el}", f"ol-{el}") for el in (8, 9, 10)),
        *((f'ID="centos" VERSION_ID="{el}"', f"rhel{el}", f"centos-{el}") for el in (9, 10)),
    ],
)
def test_a_system_gets_the_repository_of_its_row(host, release, repository, name):
    become(host, release).pci(bus(0), H100)
    facts = host.facts()
    system, stack = host_from_facts(facts).system, resolve_stack(facts)
    assert (system.row.repository, system_name(system)) == (repository, f"{name}-x86_64")
    assert (stack["conflicts"], stack["driver"]["source"], len(stack["toolkits"])) == ([], "nvidia", 1)


@pytest.mark.parametrize(
    ("typed", "name"),
    [
        ("Amazon Linux 2023", "amzn-2023"),
        ("AL2023", "amzn-2023"),
        ("Oracle Linux 9.5", "ol-9"),
        ("CentOS Stream 9", "centos-9"),
        ("Linux Mint 22.2", "linuxmint-noble"),
        ("LMDE 6", "linuxmint-bookworm"),
        ("Pop!_OS 24.04 LTS", "pop-noble"),
    ],
)
def test_a_bundle_knows_a_system_as_people_type_it(typed, name):
    assert [node.system for node in read_nodes([{"os": typed}], [])] == [f"{name}-x86_64"]


def test_pop_keeps_its_driver_even_where_another_may_replace_it(host):
    facts = become(host.working(), POP).facts()
    stack = resolve_stack(facts, driver="595", allow_replace=True)
    assert (facts["host"]["driver_owner"], stack["driver"], stack["toolkits"][0]["cuda"]) == ("pop", None, "13.0")


@pytest.mark.parametrize("release", OTHERS)
def test_any_other_linux_keeps_its_driver_and_gets_archives(host, release):
    facts = become(host.working(), release).facts()
    stack = resolve_stack(facts)
    assert (facts["problems"], stack["conflicts"], stack["driver"]) == ([], [], None)
    assert stack["toolkits"][0]["cuda"] == "13.0" and stack["toolkits"][0]["cudnn"].startswith("9.")
    assert any(reason.endswith("from NVIDIA's redistributable archives.") for reason in stack["reasons"])
    assert resolve_stack(facts, driver="580")["conflicts"] == []


@pytest.mark.parametrize(
    "options",
    [
        {"driver": "595", "allow_replace": True},
        {"kernel_modules": "proprietary"},
        {"cuda": {"version": "13.0", "method": "package"}},
        {"cuda": {"method": "package"}},
        {"cudnn": {"version": "9", "method": "package"}},
    ],
)
def test_there_a_driver_and_packages_are_refused_with_the_way_on(host, options):
    [conflict] = resolve_stack(become(host.working(), SLES).facts(), **options)["conflicts"]
    assert re.search(r"sles 15\.7 is not supported for .*packages.*Fix: .*archive", conflict)


def test_without_a_driver_the_refusal_names_a_setting_that_works(host):
    become(host, FEDORA).pci(bus(0), H100)
    facts = host.facts()
    assert "provision" not in facts["problems"][0]["fix"]
    assert resolve_stack(facts)["alternatives"] == [{"driver": "none"}]


@pytest.mark.parametrize(
    ("release", "glibc"), [("ID=alpine VERSION_ID=3.22.1", None), ('ID="centos" VERSION_ID="7"', "2.17")]
)
def test_without_a_recent_glibc_nothing_is_installed(host, release, glibc):
    [conflict] = resolve_stack(become(host.working(), release, glibc).facts(), driver="none")["conflicts"]
    assert "is not supported." in conflict and "glibc 2.28" in conflict


def test_the_hosts_own_glibc_bounds_the_toolkit(host):
    [conflict] = resolve_stack(become(host.working(), ARCH, "2.42").facts(), cuda="12.8")["conflicts"]
    assert "glibc" in conflict and '"13.0"' in conflict


@pytest.mark.parametrize(
    ("release", "kernel", "named"),
    [
        ('ID=debian VERSION_ID="13"', "6.17.13-2-pve", "proxmox-headers-6.17.13-2-pve"),
        ('ID="amzn" VERSION_ID="2023"', "6.12.46-66.121.amzn2023.x86_64", "kernel6.12-devel-6.12.46-66.121.amzn2023"),
        ('ID="ol" VERSION_ID="8.10"', "5.15.0-200.131.27.el8uek.x86_64", "kernel-uek-devel-5.15.0-200.131.27.el8uek"),
        (MINT, "6.14.0-29-generic", "linux-headers-6.14.0-29-generic"),
        (FEDORA, "6.14.0-63.fc42.x86_64", "kernel-devel-6.14.0-63.fc42"),
        (SLES, "6.4.0-150700.51-default", "the headers of kernel 6.4.0-150700.51-default"),
    ],
)
def test_a_fix_names_the_systems_own_headers_or_none(host, monkeypatch, release, kernel, named):
    become(host, release).pci(bus(0), H100)
    host.install()
    host.kernel(KERNEL)
    host.path(f"/boot/vmlinuz-{KERNEL}").unlink()
    host.kernel(kernel)
    monkeypatch.setattr(os, "uname", uname(kernel))
    fixes = " ".join(row["fix"] for row in host.facts()["problems"])
    assert f"Install {named}" in fixes and ("meta package" in fixes) is not bool(re.search("sles|amzn|8.10", release))
    assert ("gpufleet.nvidia.provision" in fixes) is (release not in (FEDORA, SLES))


@pytest.mark.parametrize("release", [SLES, OLD_MINT, 'ID="amzn" VERSION_ID="2"', 'ID=azurelinux VERSION_ID="3.0"'])
def test_a_fix_borrows_no_package_name_from_another_system(host, release):
    become(host.working(), release).path(f"{LIB}/libcuda.so.{DRIVER}").unlink()
    (host.bin / "nvidia-smi").unlink()
    fixes = [row["fix"] for row in host.facts()["problems"]]
    assert fixes and all("in the way that the driver was installed" in fix for fix in fixes)


@pytest.mark.parametrize("pin", ["proxmox-boot-pin", "next-boot-pin"])
def test_proxmox_boots_its_pinned_kernel_next(host, pin):
    host.kernel("6.17.13-2-pve")
    assert host.facts()["host"]["next_boot_kernel"] == "6.17.13-2-pve"
    host.write(f"/etc/kernel/{pin}", f"{KERNEL}\n")
    assert host.facts()["host"]["next_boot_kernel"] == KERNEL
