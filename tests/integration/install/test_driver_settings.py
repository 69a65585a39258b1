"""Module parameters, nvidia-peermem, persistence and device files."""

import pytest

from .fleet import (
    JOB,
    cuda_status,
)

pytestmark = pytest.mark.slow

# It fails, as slurmd does, if a device of gres.conf is missing when it starts.
SLURMD = """\
[Service]
Type=oneshot
RemainAfterExit=yes
ExecStart=/bin/ls /dev/nvidia0 /dev/nvidia1 /dev/nvidiactl /dev/nvidia-uvm

[Install]
WantedBy=multi-user.target
"""


def parameters(host):
    return dict(line.split(": ") for line in host.run("cat /proc/driver/nvidia/params").stdout.splitlines())


def reloads(host):
    return host.run("journalctl -o cat _PID=1").stdout.count("Reloading")


@pytest.mark.parametrize(("system", "source"), [("rocky", "nvidia"), ("debian", "distro")])
def test_parameters_hold_from_the_first_load_and_a_change_waits_for_a_reboot(fleet, system, source):
    host = fleet.start("node", os=system, gpus=["a100"])
    fleet.refused(host, "nvidia_driver", "NVreg_X", module_parameters={"NVreg_X": "1\ninstall nvidia /bin/false"})
    given = {"NVreg_RestrictProfilingToAdminUsers": False, "NVreg_RegistryDwords": "RmA=1;RmB=2"}
    assert not fleet.converge(host, source=source, module_parameters=given)["reboot_required"]
    assert parameters(host).items() >= {"RmProfilingAdminOnly": "0", "RegistryDwords": '"RmA=1;RmB=2"'}.items()
    fleet.settled(host)

    assert fleet.converge(host, module_parameters="NVreg_EnableGpuFirmware=0")["reboot_required"]
    assert parameters(host)["EnableGpuFirmware"] == "18"
    host.reboot()
    assert parameters(host).items() >= {"RmProfilingAdminOnly": "1", "EnableGpuFirmware": "0"}.items()
    assert not fleet.settled(host, module_parameters="NVreg_EnableGpuFirmware=0")["reboot_required"]


def test_peermem_needs_ofed_and_then_loads_at_every_boot(fleet):
    host = fleet.start("node", os="rocky", gpus=["h100"])
    result = fleet.module(host, "nvidia_driver", peermem=True)
    assert result["failed"] and "OFED" in result["msg"] and cuda_status(host) == 0
    rebuild = "dkms build --force nvidia/580.196.07 && dkms install --force nvidia/580.196.07"
    host.run(f"mkdir /usr/src/ofa_kernel; {rebuild}")
    fleet.converge(host, peermem=True)
    host.reboot()
    assert "nvidia_peermem" in host.run("lsmod").stdout


@pytest.mark.parametrize("source", ["nvidia", "distro"])
def test_device_files_are_there_before_the_scheduler_starts(fleet, source):
    """F29. Ubuntu's own driver has no nvidia-modprobe."""
    host = fleet.start("node", gpus=["h100"] * 2, lazy_nodes=True)
    host.write("/etc/systemd/system/slurmd.service", SLURMD)
    fleet.ensure(host, "nvidia_driver", source=source, persistence=False)
    host.run("systemctl enable --now slurmd")
    host.reboot()
    host.run("systemctl is-active slurmd")
    fleet.ensure(host, "nvidia_driver", persistence=False, device_nodes=False)
    host.reboot()
    assert host.run("systemctl is-active slurmd", check=False).stdout == "failed\n"


def test_systemd_is_reloaded_only_for_a_changed_unit_and_not_under_a_job(fleet):
    """F25. Ubuntu's own unit turns persistence mode off, so it needs an override."""
    host = fleet.start("node", gpus=["h100"])
    fleet.ensure(host, "nvidia_driver", source="distro", persistence=False)
    host.run(f"ls -l /dev/char | grep nvidia && {JOB}")
    before = reloads(host)
    notes = fleet.ensure(host, "nvidia_driver", peermem=True, module_parameters="NVreg_EnableMSI=1")["notes"]
    assert reloads(host) == before and "in use by sleep" in " ".join(notes)
    host.run("systemctl stop job")
    fleet.converge(host)
    assert reloads(host) == before + 1
    assert "Enabled" in host.run("nvidia-smi --query-gpu=persistence_mode --format=csv").stdout
