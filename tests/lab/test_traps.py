"""The lab is only of use while it punishes what real hosts punish. These tests use plain apt, dnf and modprobe."""

from __future__ import annotations

import os
import re

from tests.lab import Lab
from tests.lab.by_hand import APT, HEADERS, Start, add_apt_repository, download, failure, would_install
from tests.lab.containers import podman


def test_apt_names_and_pins_mislead(lab: Lab, start: Start) -> None:
    host = start(os="ubuntu")
    add_apt_repository(lab, host, "ubuntu2404")
    assert would_install(host, "nvidia-open=595.71.05-1ubuntu1")["nvidia-dkms-open"].startswith("620.")
    assert "nvidia-dkms-open" in would_install(host, "cuda-drivers")
    assert "nvidia-open" in would_install(host, "cuda-13-0")
    assert not [name for name in would_install(host, "cuda-toolkit-13-0") if "nvidia" in name]
    assert "nvidia-dkms-580-server-open" in would_install(host, "nvidia-driver-570-server-open")
    assert would_install(host, "nvidia-open-580")["nvidia-persistenced"].startswith("620.")
    assert "linux-image-6.8.0-52-generic" in would_install(host, "linux-headers-generic")
    assert "libcudnn9-static-cuda-13" in would_install(host, "cudnn")
    assert "Conflicts" in failure(host, f"{APT} libcudnn9-cuda-12 libcudnn9-cuda-13")
    host.run(f"{APT} nvidia-driver-pinning-580")
    assert would_install(host, "libnvidia-compute-580")["libnvidia-compute-580"].endswith("ubuntu0.24.04.1")
    host.run(f"{APT} cuda-toolkit-12-9 && {APT} cuda-toolkit-13-0")
    assert host.run("readlink -f /usr/local/cuda").stdout == "/usr/local/cuda-13.0\n"


def test_dnf_streams_hide_packages_and_dkms_needs_three_repositories(lab: Lab, start: Start) -> None:
    host = start(os="rocky", gpus=["v100"], nouveau="idle")
    host.run(f"{download(lab, 'rhel9/x86_64/cuda-rhel9.repo')} && cp /tmp/download /etc/yum.repos.d/cuda.repo")
    assert "No such command" in failure(host, "dnf versionlock list")
    assert "modular filtering" in failure(host, "dnf -y install kmod-nvidia-latest-dkms")
    host.run("dnf -y install epel-release && dnf -y module enable nvidia-driver:580-open")
    assert "nothing provides" in failure(host, "dnf -y install dkms")
    assert re.search(r"kernel-core .*503\.15", failure(host, "dnf --assumeno --enablerepo=crb install dkms"))

    host.run("dnf -y --enablerepo=crb install kernel-devel-matched-$(uname -r) nvidia-open && modprobe -r nouveau")
    assert "No such device" in failure(host, "modprobe nvidia")
    host.run("dnf -y remove --noautoremove kmod-nvidia-open-dkms && dnf -y module switch-to nvidia-driver:580-dkms")
    host.run("dnf -y install cuda-drivers && modprobe nvidia")
    assert "V100" in host.run("nvidia-smi -L").stdout


def test_busy_nouveau_needs_a_new_initramfs_and_a_reboot(lab: Lab, start: Start) -> None:
    host = start(os="debian", gpus=["a100"], nouveau="busy")
    add_apt_repository(lab, host, "debian12")
    host.run(f"{APT} nvidia-driver-pinning-580.95.05 && {APT} {HEADERS} nvidia-driver-cuda nvidia-kernel-open-dkms")
    assert "in use" in failure(host, "modprobe -r nouveau")
    host.reboot()
    assert "No such device" in failure(host, "modprobe nvidia")
    assert failure(host, "nvidia-smi").startswith("9: ")
    host.run("update-initramfs -u")
    host.reboot()
    assert "<driver_version>580.95.05<" in host.run("nvidia-smi -q -x").stdout
    assert "in use" in failure(host, "modprobe -r nvidia")  # by nvidia-persistenced

    host.run(f"{APT} nvidia-driver-pinning-580 && {APT} nvidia-driver-cuda nvidia-kernel-open-dkms")
    assert failure(host, "nvidia-smi").startswith("18: Failed to initialize NVML: Driver/library version mismatch")


def test_debians_own_module_needs_more_than_dkms(start: Start) -> None:
    host = start(os="debian13", gpus=["v100"])
    assert "nvidia-kernel-dkms" in failure(host, f"apt-get update && {APT} nvidia-kernel-dkms")
    host.run("sed -i 's/main/main contrib non-free non-free-firmware/' /etc/apt/sources.list.d/* && apt-get update")
    host.write("/etc/lab/fail-dkms-build", "")
    assert "make.log" in failure(host, f"{APT} {HEADERS} nvidia-kernel-dkms nvidia-smi")
    host.run("rm /etc/lab/fail-dkms-build && dpkg --configure -a")
    assert "not found" in failure(host, "modprobe nvidia")
    host.run(f"{APT} libcuda1 && modprobe nvidia")
    assert "550.163.01" in host.run("cat /proc/driver/nvidia/version").stdout


def test_secure_boot_takes_only_signed_modules(start: Start) -> None:
    host = start(os="ubuntu", gpus=["l4"], secure_boot=True)
    host.run(f"apt-get update && {APT} {HEADERS} nvidia-headless-580-server-open nvidia-utils-580-server")
    assert "Key was rejected by service" in failure(host, "modprobe nvidia")
    host.run("apt-get purge -y nvidia-dkms-580-server-open")
    host.run(f"{APT} linux-modules-nvidia-580-server-open-$(uname -r) && modprobe nvidia")
    assert host.run("systemctl is-enabled nvidia-persistenced").stdout == "static\n"


def test_mirror_fails_on_request_and_logs(lab: Lab, start: Start) -> None:
    host = start(os="ubuntu")
    before = host.snapshot()
    get = download(lab, "ubuntu2404/x86_64/3bf863cc.pub")
    lab.mirror.clear()
    lab.mirror.fail(r"\.pub$", times=1)
    assert "503" in failure(host, get)
    host.run(get)
    lab.mirror.require_auth("user", "secret")
    assert "401" in failure(host, get)
    assert lab.mirror.requests() == ["GET /compute/cuda/repos/ubuntu2404/x86_64/3bf863cc.pub"] * 3
    host.run("apt-get update")
    assert host.snapshot() == before
    host.run("apt-mark hold make")
    assert host.snapshot()["holds"] == ["make"]


def test_down_leaves_nothing() -> None:
    with Lab(f"down-{os.getpid()}") as other:
        container = other.start("node").container
        assert podman("container", "exists", container, check=False).returncode == 0
    assert podman("container", "exists", container, check=False).returncode == 1
    assert not other.namespace.exists()
    assert not other.folder.exists()
