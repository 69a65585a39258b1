"""Hosts and variables from the role nvidia.nvidia_driver."""

import pytest

from tests.lab import by_hand

from .fleet import driver_versions, loaded

pytestmark = pytest.mark.slow

OVERRIDE = "/etc/systemd/system/nvidia-persistenced.service.d/override.conf"
PARAMETERS = "options nvidia NVreg_RestrictProfilingToAdminUsers=0"
DRIVER_ONLY = {"cuda_toolkit_version": "none"}


def run_their_role(fleet, host, source):
    """What its tasks leave behind, in release 2.3.1."""
    if source == "el":
        url = f"{fleet.mirror.url}/compute/cuda/repos/rhel9/x86_64/"
        entry = f"[cuda]\nbaseurl = {url}\ngpgkey = {url}D42D0685.pub\nname = NVIDIA CUDA YUM Repo\n"
        host.write("/etc/yum.repos.d/cuda.repo", entry)
        host.run("dnf -y install kernel-devel-$(uname -r) kernel-devel-matched-$(uname -r) epel-release")
        host.run("dnf -y --enablerepo=crb install dkms")
        host.run("dnf -y install @nvidia-driver:580-dkms")
    elif source == "cuda repo":
        by_hand.add_apt_repository(fleet.lab, host, "ubuntu2404")
        host.run(f"{by_hand.APT} {by_hand.HEADERS} cuda-drivers-580")
    else:
        parts = " ".join(
            f"nvidia-{part}-580-server" for part in ("headless", "utils", "headless-no-dkms", "kernel-source")
        )
        host.run(f"apt-get update && {by_hand.APT} {by_hand.HEADERS} {parts}")
    if source != "archive":
        host.write("/etc/modprobe.d/blacklist-ansible.conf", "blacklist nouveau\n")
    host.write(
        OVERRIDE,
        "[Service]\nExecStart=\nExecStart=/usr/bin/nvidia-persistenced --user root --persistence-mode --verbose\n",
    )
    host.write("/etc/modprobe.d/nvidia.conf", PARAMETERS + "\n")
    host.run("systemctl enable nvidia-persistenced")
    host.reboot()


@pytest.mark.parametrize("source", ["archive", "cuda repo", "el"])
def test_their_host_is_adopted_with_its_driver_untouched(fleet, source):
    host = fleet.start("node", os="rocky" if source == "el" else "ubuntu", gpus=["a100"])
    run_their_role(fleet, host, source)
    running = "stat -c %y /proc/driver/nvidia/version; systemctl show -p InvocationID nvidia-persistenced"
    before, module, since = host.snapshot(), loaded(host), host.run(running).stdout
    versions = driver_versions(host)
    variables = {
        "nvidia_driver_branch": 580,
        "nvidia_driver_skip_reboot": False,
        "nvidia_driver_package_state": "present",
        "nvidia_driver_package_version": "",
        "nvidia_driver_persistence_mode_on": "yes",
        "nvidia_driver_module_params": PARAMETERS,
        "nvidia_driver_ubuntu_install_from_cuda_repo": source == "cuda repo",
        "cuda_version": "{{ of_another_role }}",
    }
    assert fleet.provision(**variables).succeeded().rows["node"][-1] == "changed"

    after = host.snapshot()
    assert before["packages"].items() <= after["packages"].items() and after["holds"]
    assert (loaded(host), driver_versions(host), host.run(running).stdout) == (module, versions, since)
    theirs = [path for path in before["files"] if any(word in path for word in ("nvidia", "cuda", "blacklist"))]
    assert OVERRIDE in theirs and [path for path in theirs if after["files"][path] != before["files"][path]] == []
    entries = [path for path in after["files"] if path.endswith(("gpufleet-nvidia.sources", "gpufleet-nvidia.repo"))]
    assert len(entries) == (source == "archive")
    assert fleet.provision(**variables).succeeded().changed["node"] == 0


def test_their_variables_on_a_fresh_host(fleet):
    host = fleet.start("node", gpus=["a100"], nouveau="busy")
    before = host.snapshot()
    run = fleet.provision(nvidia_driver_ubuntu_cuda_repo_baseurl=fleet.mirror.url, nvidia_driver_brnach=570)
    assert run.status == 2 and host.snapshot() == before
    assert "use gpufleet_mirror" in run.remarks("node") and "mean nvidia_driver_branch?" in run.remarks("node")

    theirs = {
        **DRIVER_ONLY,
        "nvidia_driver_branch": "580",
        "nvidia_driver_rhel_branch": "595",
        "nvidia_driver_ubuntu_branch": "{{ 500 + 70 }}",
        "nvidia_driver_module_params": PARAMETERS,
    }
    for reboot in (
        {"nvidia_driver_skip_reboot": False},
        {"nvidia_driver_skip_reboot": "yes", "gpufleet_allow_reboot": True},
    ):
        assert fleet.provision(**theirs, **reboot).succeeded().rows["node"][-1] == "needs a reboot"
        assert loaded(host) is None
    fleet.provision(**theirs, nvidia_driver_skip_reboot=False, gpufleet_allow_reboot=True).succeeded()
    assert loaded(host)[0].startswith("570.")
    assert "RmProfilingAdminOnly: 0" in host.run("cat /proc/driver/nvidia/params").stdout
