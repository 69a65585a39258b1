"""What a first provision costs, and that a later one, fast as it is, notices and repairs each kind of drift."""

from concurrent.futures import ThreadPoolExecutor

import pytest

pytestmark = pytest.mark.slow

HARDWARE = {"gpus": ["h100"] * 2, "nvswitch": True}
STOP = "systemctl stop nvidia-persistenced nvidia-fabricmanager"
NEWEST_KERNEL = "$(ls -v /lib/modules/*/modules.order | tail -1 | cut -d/ -f4)"
TOOLS = {
    "ubuntu": {
        "release": "apt-mark unhold",
        "held": "apt-mark showhold | grep",
        "remove": "apt-get -y --ignore-hold --allow-change-held-packages remove",
        "smi": "nvidia-utils-580",
        "kernel": "apt-get update && apt-get -y --no-install-recommends install linux-image-generic-hwe-24.04",
    },
    "rocky": {
        "release": "dnf versionlock delete",
        "held": "cat /etc/dnf/plugins/versionlock.list | grep",
        "remove": "dnf -y --noautoremove remove",
        "smi": "nvidia-driver-cuda",
        "kernel": "dnf -y upgrade kernel",
    },
}
# What someone does to a host, and a command that succeeds only while that is not so.
DRIFTS = {
    "driver-hold": ("{release} nvidia-persistenced", "{held} nvidia-persistenced"),
    "cudnn-hold": ("{release} libcudnn9-cuda-13", "{held} libcudnn9-cuda-13"),
    "blacklist": ("rm /etc/modprobe.d/gpufleet-nouveau.conf", "grep -r 'blacklist nouveau' /etc/modprobe.d/gpufleet*"),
    "profile": ("rm /etc/profile.d/gpufleet-cuda.sh", "bash -lc 'nvcc --version'"),
    "persistence": ("systemctl stop nvidia-persistenced", "systemctl is-active nvidia-persistenced"),
    "fabric": ("systemctl disable --now nvidia-fabricmanager", "systemctl is-active nvidia-fabricmanager"),
    "unloaded": (f"{STOP}; rmmod nvidia_uvm nvidia", "lsmod | grep '^nvidia '"),
    "smi-package": ("{remove} {smi}", "nvidia-smi && systemctl is-active nvidia-persistenced"),
    "nvcc-package": ("{remove} cuda-nvcc-13-0", "/usr/local/cuda/bin/nvcc --version"),
    "cudnn-package": ("{remove} libcudnn9-headers-cuda-13", "find /usr/include -name 'cudnn*.h' | grep ."),
    "kernel": ("{kernel}", f"modinfo -k {NEWEST_KERNEL} nvidia"),
}


def refreshes(mirror):
    """Of each repository that was asked."""
    indexes = [line for line in mirror.requests() if line.endswith(("/InRelease", "/repomd.xml"))]
    return set(map(indexes.count, indexes))


@pytest.mark.parametrize("system", TOOLS)
def test_one_refresh_installs_a_host_and_each_drift_is_repaired(fleet, system):
    original = fleet.start("untouched", os=system, **HARDWARE)
    fleet.provision().succeeded()
    assert refreshes(fleet.mirror) == {1}
    disk = original.save_disk()

    def drifted(name):
        host = fleet.start(name, os=system, disk=disk, **HARDWARE)
        damage, check = (command.format(**TOOLS[system]) for command in DRIFTS[name])
        host.run(check)
        host.run(damage)
        assert host.run(check, check=False).returncode, name
        return host, check

    with ThreadPoolExecutor(4) as pool:
        hosts = list(pool.map(drifted, DRIFTS))

    run = fleet.provision()

    assert [host.name for host, check in hosts if host.run(check, check=False).returncode] == [], run.output
    assert {name for name, count in run.succeeded().changed.items() if count} == set(DRIFTS)
    fleet.mirror.clear()
    assert {row[-1] for row in fleet.provision().succeeded().rows.values()} == {"ok"}
    assert fleet.mirror.requests() == []


def test_an_index_that_is_old_or_gone_is_refreshed_after_all(fleet):
    host = fleet.start("node")
    fleet.ensure(host, "nvidia_stack_info", "--check", toolkit_version="12.8", keep_index=True)
    assert host.run("ls /var/lib/apt/lists/*cuda*", check=False).returncode
    read_at = fleet.ensure(host, "nvidia_stack_info", toolkit_version="12.8", keep_index=True)["index_read_at"]

    def refreshes_of_a_dry_run(index_read_at):
        fleet.mirror.clear()
        assert fleet.ensure(host, "cuda_toolkit", "--check", version="12.8", index_read_at=index_read_at)["changed"]
        return refreshes(fleet.mirror)

    assert refreshes_of_a_dry_run(read_at) == set()
    assert refreshes_of_a_dry_run(read_at - 7200) == {1}
    host.run("apt-get update")  # drops NVIDIA's lists, as the host has no entry for them
    assert refreshes_of_a_dry_run(read_at) == {1}
