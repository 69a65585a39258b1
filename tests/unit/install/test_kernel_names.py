"""Each system's kernels: their headers, their meta packages, the guard against a change, and an update."""

import subprocess
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.driver_sets import prebuilt_module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.kernel_names import (
    is_meta_of,
    likely_headers_metas,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.kernel_needs import compiler_choice
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.driver_requests import (
    header_meta_packages,
    headers_request,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import (
    Available,
    Change,
    ChangesKernel,
    Rules,
    check_transaction,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Host, Package, System
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.kernel_packages import (
    choose_kernel,
    kernel_request,
)

from tests.unit.facts.hosts import FakeHost

AL61, AL612, AL618 = "6.1.155-176.282.amzn2023", "6.12.46-66.121.amzn2023", "6.18.56-125.164.amzn2023"
AL612_NEXT, AL612_FIRST = "6.12.55-74.119.amzn2023", "6.12.20-23.97.amzn2023"
UEK7, UEK8, RHCK = "5.15.0-200.131.27.el8uek", "6.12.0-100.28.2.2.el9uek", "5.14.0-503.14.1.el9_5"
RHCK_NEXT = "5.14.0-503.15.1.el9_5"
FLAVOURS = ("aws", "azure", "gcp", "oracle", "nvidia", "nvidia-64k", "generic-64k", "lowlatency")
INDEX = [
    Available(*line.split(), "other")
    for line in (
        *(f"linux-headers-6.8.0-1021-{flavour} 6.8.0-1021.23" for flavour in FLAVOURS),
        "linux-headers-6.12.43+deb13-amd64 6.12.43-1",
        "proxmox-headers-6.17.13-2-pve 6.17.13-2",
        "pve-headers-6.2.16-3-pve 6.2.16-3",
        *(f"kernel{part} 1:{AL61}" for part in ("", "-devel", "-modules-extra")),
        *(
            f"kernel6.12{part} 1:{version}"
            for part in ("", "-devel", "-modules-extra")
            for version in (AL612_NEXT, AL612)
        ),
        *(f"kernel6.18{part} 1:{AL618}" for part in ("", "-devel", "-modules-extra")),
        f"kernel-devel {AL612_FIRST}",
        *(f"kernel-uek{part} {version}" for part in ("-core", "-devel", "64k-devel") for version in (UEK7, UEK8)),
        *(f"kernel{part} {version}" for part in ("-core", "-devel", "-devel-matched") for version in (RHCK_NEXT, RHCK)),
    )
]


def installed(*rows):
    return [Package(*(*row.split(), "1")[:2]) for row in rows]


def headers(system, kernel, *have):
    install, gone = headers_request(INDEX, find_system(*system.split()), [kernel], installed(*have))
    return None if gone else [f"{name} {version or ''}".strip() for name, version in install.items()]


@pytest.mark.parametrize(
    ("system", "kernel", "expected"),
    [
        ("debian 13", "6.17.13-2-pve", ["proxmox-headers-6.17.13-2-pve"]),
        ("debian 12", "6.2.16-3-pve", ["pve-headers-6.2.16-3-pve"]),
        ("debian 13", "6.12.43+deb13-amd64", ["linux-headers-6.12.43+deb13-amd64"]),
        ("debian 13", "6.17.13-9-pve", None),
        ("amzn 2023", f"{AL61}.x86_64", [f"kernel-devel 1:{AL61}", f"kernel-modules-extra 1:{AL61}"]),
        ("amzn 2023", f"{AL612}.aarch64", [f"kernel6.12-devel 1:{AL612}", f"kernel6.12-modules-extra 1:{AL612}"]),
        ("amzn 2023", f"{AL618}.x86_64", [f"kernel6.18-devel 1:{AL618}", f"kernel6.18-modules-extra 1:{AL618}"]),
        ("amzn 2023", f"{AL612_FIRST}.x86_64", [f"kernel-devel {AL612_FIRST}"]),
        ("amzn 2023", "6.12.1-1.1.amzn2023.x86_64", None),
        ("ol 8.10", f"{UEK7}.x86_64", [f"kernel-uek-devel {UEK7}"]),
        ("ol 9.5", f"{UEK8}.x86_64", [f"kernel-uek-devel {UEK8}"]),
        ("ol 9.5", f"{UEK8}.aarch64.64k", [f"kernel-uek64k-devel {UEK8}"]),
        ("ol 9.5", f"{RHCK}.x86_64", [f"kernel-devel-matched {RHCK}", f"kernel-devel {RHCK}"]),
    ],
)
def test_the_headers_are_those_of_the_kernels_own_line(system, kernel, expected):
    assert headers(system, kernel) == expected


def test_beside_uek_dkms_gets_the_headers_of_the_installed_other_kernel_and_not_of_a_new_one():
    expected = [f"kernel-devel-matched {RHCK}", f"kernel-uek-devel {UEK8}"]
    assert headers("ol 9.5", f"{UEK8}.x86_64", f"kernel-core {RHCK}") == expected


@pytest.mark.parametrize("have", [f"kernel6.12-modules-extra 1:{AL612}", "kmod-nvidia-open-dkms 3:580.95.05-1"])
def test_extra_modules_are_not_added_where_they_are_there_or_the_driver_does_without(have):
    assert headers("amzn 2023", f"{AL612}.x86_64", have) == [f"kernel6.12-devel 1:{AL612}"]


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_each_flavour_of_ubuntu_gets_its_own_packages(flavour):
    kernel = f"6.8.0-1021-{flavour}"
    assert headers("ubuntu 24.04", kernel) == [f"linux-headers-{kernel}"]
    assert prebuilt_module("open", 580, kernel) == f"linux-modules-nvidia-580-server-open-{kernel}"
    for line in (flavour, f"{flavour}-lts-24.04", f"{flavour}-hwe-24.04"):
        have = installed(f"linux-image-{line}", f"linux-image-{kernel}")
        assert header_meta_packages(have) == [f"linux-headers-{line}"]
        assert f"linux-headers-{line}" in likely_headers_metas(find_system("ubuntu", "24.04"), kernel)


def test_a_meta_package_counts_only_for_its_own_flavour():
    lines = ("nvidia", "nvidia-hwe-24.04", "nvidia-6.11", "nvidia-64k", "nvidia-64k-hwe-24.04", "nvidia-lowlatency")
    assert tuple(line for line in lines if is_meta_of(f"linux-image-{line}", "-nvidia")) == lines[:3]


def test_proxmox_gets_the_header_meta_package_of_each_kernel_series():
    kernels = ("proxmox-default-kernel", "proxmox-kernel-6.14", "proxmox-kernel-6.17", "linux-image-amd64")
    have = installed(*kernels, "proxmox-kernel-helper", "proxmox-kernel-6.17.13-2-pve-signed", "proxmox-headers-6.14")
    assert header_meta_packages(have) == ["linux-headers-amd64", "proxmox-default-headers", "proxmox-headers-6.17"]


@pytest.mark.parametrize(
    "name",
    [
        *("proxmox-kernel-6.17.13-2-pve-signed", "proxmox-kernel-6.17", "proxmox-default-kernel"),
        *("pve-kernel-6.2.16-3-pve", "kernel6.12", "kernel6.18-modules-extra", "kernel-uek", "kernel-uek-core"),
        *("kernel-uek64k-core", "kernel-uek-debug-core", "kernel-uek-modules-extra-netfilter", "kernel-default"),
        "linux-image-6.8.0-1021-nvidia-64k",
    ],
)
def test_the_guard_knows_every_systems_kernels(name):
    with pytest.raises(ChangesKernel, match=name):
        check_transaction([Change(name, None, "1")], Rules("Installing"))


def test_the_guard_lets_through_what_only_completes_an_installed_kernel():
    extra = "kernel6.12-modules-extra"
    names = (extra, f"{extra}-common", "kernel6.12-devel", "proxmox-kernel-helper", "proxmox-headers-6.17")
    rules = Rules("Installing", kernel_parts=frozenset([extra]))
    check_transaction([Change(name, None, "1") for name in names], rules)
    for change in (Change(extra, "1", "2"), Change("kernel6.12", None, "2")):
        with pytest.raises(ChangesKernel):
            check_transaction([change], rules)


@pytest.mark.parametrize(
    ("system", "gcc", "command"),
    [
        ("ubuntu 22.04", "bin/gcc-12", "make CC=gcc-12"),
        ("ol 8.10", "opt/rh/gcc-toolset-12/root/usr/bin/gcc", "PATH={folder}:{path} make CC={folder}/gcc"),
        ("ol 8.10", "opt/rh/gcc-toolset-13/root/usr/bin/gcc", "make"),
    ],
)
def test_dkms_builds_with_the_compiler_that_built_the_kernel(tmp_path, system, gcc, command):
    for name, text in ((gcc, "#!/bin/sh\n"), ("lib/modules/K/build/.config", "CONFIG_GCC_VERSION=120201\n")):
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
        (tmp_path / name).chmod(0o755)
    script = compiler_choice(find_system(*system.split()).numbered_gcc[1])
    script = script.replace("/lib/", f"{tmp_path}/lib/").replace("/opt/", f"{tmp_path}/opt/")
    path = f"{tmp_path}/bin:/usr/bin:/bin"
    argv = ["bash", "-c", f'kernelver=K MAKE=(make)\n{script}echo "${{MAKE[0]}}"']
    printed = subprocess.check_output(argv, env={"PATH": path}, text=True)
    assert printed.strip() == command.format(folder=(tmp_path / gcc).parent, path=path)


def node(tmp_path, system, kernels, have, index=INDEX, changes=()):
    """It runs the first of its kernels, and boots that one next."""
    files = FakeHost(tmp_path)
    for kernel in kernels:
        files.kernel(kernel)
    files.write("/boot/grub2/grubenv", f"saved_entry=id-{kernels[0]}\n")
    host = Host(System(*system.split(), "x86_64", kernels[0]))
    manager = SimpleNamespace(
        index=lambda _: index,
        versions=lambda names: [row for row in index if row.name in names],
        simulate=lambda _: [Change(name, None, "1") for name in changes],
    )
    return SimpleNamespace(
        host=host, system=host.system.row, machine=files.machine(), packages=installed(*have), manager=manager
    )


def test_an_update_of_amazon_linux_stays_in_its_series_unless_another_is_named(tmp_path):
    have = [f"kernel6.12{part} 1:{AL612}" for part in ("", "-modules-extra", "-modules-extra-common", "-tools")]
    amazon = node(tmp_path, "amzn 2023", [f"{AL612}.x86_64", f"{AL618}.x86_64"], have)
    assert choose_kernel(amazon, "latest") == f"{AL612_NEXT}.x86_64"
    for stem, version in (("kernel6.12", AL612_NEXT), ("kernel", AL61)):
        request = kernel_request(amazon, choose_kernel(amazon, version))
        assert request.install == {stem: f"1:{version}", f"{stem}-modules-extra": f"1:{version}"}


def test_an_update_of_oracles_compatible_kernel_does_not_move_to_uek(tmp_path):
    have = [f"kernel-core {RHCK}", f"kernel-uek-core {UEK8}"]
    oracle = node(tmp_path, "ol 9.5", [f"{RHCK}.x86_64", f"{UEK8}.x86_64"], have)
    assert choose_kernel(oracle, "installed") == f"{RHCK}.x86_64"
    assert kernel_request(oracle, choose_kernel(oracle, "latest")).install == {"kernel-core": RHCK_NEXT}


def test_an_update_of_proxmox_takes_the_signed_kernel_that_its_meta_package_names(tmp_path):
    new = "proxmox-kernel-6.17.13-2-pve-signed"
    have = ["proxmox-default-kernel", "proxmox-kernel-6.14.8-2-pve-signed"]
    index, changes = [Available(new, "6.17.13-2", "other")], ["proxmox-kernel-6.17", new]
    proxmox = node(tmp_path, "debian 13", ["6.14.8-2-pve"], have, index, changes)
    assert kernel_request(proxmox, choose_kernel(proxmox, "latest")).install == {new: None}


def test_a_kernel_of_proxmox_is_named_by_its_version_or_found_without_a_meta_package(tmp_path):
    names = ("proxmox-kernel-6.14.11-4-pve-signed", "proxmox-headers-6.14.11-4-pve", "proxmox-headers-6.14")
    index = [Available(name, "6.14.11-4", "other") for name in names]
    have = ["linux-image-amd64", "proxmox-kernel-6.14.8-2-pve-signed"]
    proxmox = node(tmp_path, "debian 13", ["6.14.8-2-pve"], have, index)
    assert choose_kernel(proxmox, "6.14.11-4") == choose_kernel(proxmox, "latest") == "6.14.11-4-pve"
