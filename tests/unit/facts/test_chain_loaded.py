"""Each link from a loaded module to a usable GPU, broken: the first cause is named, and the fix fits."""

import os
import stat
import struct
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import device_nodes
from ansible_collections.gpufleet.nvidia.plugins.modules.nvidia_gpu_facts import gather

from .chain import (
    FIRMWARE,
    MIG,
    boots,
    by_runfile,
    finds_no_gpu,
    kernel_log,
    not_loaded,
    on_rocky,
    only,
    packages,
)
from .hosts import B200, DRIVER, H100, KERNEL, LIB, V100, bus, gpu_xml, log_xml

# The firmware


@pytest.mark.parametrize("folder", [None, "/lib/firmware/nvidia/570.172.08"])
def test_open_modules_without_their_firmware(host, folder):
    finds_no_gpu(host)
    if folder:
        host.write(f"{folder}/gsp_ga10x.bin", "firmware")
        host.path("/dev/nvidia0").unlink()
    [problem] = host.facts()["problems"]
    assert (problem["code"], problem["severity"], boots(host)) == ("firmware_missing", "error", False)
    assert f"/lib/firmware/nvidia/{DRIVER}" in problem["message"] and "reboot" not in problem["fix"]


def test_firmware_that_is_gone_under_a_running_driver(host):
    host.working().write(f"/lib/firmware/{FIRMWARE}")
    assert (host.severities(), boots(host)) == ({"firmware_missing": "warning"}, False)


@pytest.mark.parametrize(
    "path",
    [
        f"/lib/firmware/{FIRMWARE}.zst",
        f"/usr/lib/firmware/{FIRMWARE}.xz",
        f"/lib/firmware/updates/{FIRMWARE}",
        f"/lib/firmware/{KERNEL}/{FIRMWARE}",
        f"/opt/firmware/{FIRMWARE}",
    ],
)
def test_wherever_the_kernel_finds_firmware(host, path):
    host.working().write("/lib/firmware/other.bin")
    host.write("/sys/module/firmware_class/parameters/path", "/opt/firmware")
    host.write(path, "firmware")
    assert (host.problems(), boots(host)) == ({}, True)


def test_proprietary_modules_need_no_firmware(host):
    host.working(V100, flavour="proprietary").write("/lib/firmware/other.bin")
    assert host.problems() == {}


def test_the_firmware_of_this_chip_alone_is_missing(host):
    finds_no_gpu(host).write(f"/lib/firmware/nvidia/{DRIVER}/gsp_tu10x.bin", "firmware")
    kernel_log(host, f"nvidia {bus(0)}: Direct firmware load for {FIRMWARE} failed with error -2")
    assert FIRMWARE in only(host, "firmware_missing")["message"]


@pytest.mark.parametrize(
    ("install", "named"),
    [
        (lambda host: host.package("nvidia-firmware-580", f"{DRIVER}-1ubuntu1"), "--reinstall nvidia-firmware-580`"),
        (lambda host: packages(host, ("nvidia-dkms-580-open", f"{DRIVER}-1ubuntu1")), "nvidia-firmware-580 at"),
        (lambda host: packages(host, ("nvidia-dkms-580-server-open", f"{DRIVER}-0")), f"-580-server-{DRIVER} at"),
        (lambda host: host.write("/etc/os-release", "ID=debian\nVERSION_ID=13"), "firmware-nvidia-gsp"),
        (lambda host: on_rocky(host, ("kmod-nvidia-open-dkms", f"{DRIVER}-1.el9")), "nvidia-kmod-common"),
        (lambda host: host.write("/etc/os-release", "ID=nixos"), "Install the GSP firmware"),
        (by_runfile, "its .run file"),
    ],
)
def test_where_the_firmware_comes_from(host, install, named):
    install(finds_no_gpu(host))
    assert named in only(host, "firmware_missing")["fix"]


# The device files


@pytest.fixture
def device(host, monkeypatch):
    """Makes a file look like root's character device, which only root could create."""
    host.working().write("/proc/devices", "Character devices:\n195 nvidia\n195 nvidiactl\n510 nvidia-uvm\n")
    made, real = {}, os.stat

    def status(path, **options):
        found = real(path, **options)
        if str(path) not in made:
            return found
        major, mode, group = made[str(path)]
        return os.stat_result((stat.S_IFCHR | mode, 0, 0, 1, 0, group, 0, 0, 0, 0), {"st_rdev": os.makedev(major, 0)})

    def make(name, major, mode=0o666, group=0):
        host.write(f"/dev/{name}")
        made[str(host.path(f"/dev/{name}"))] = major, mode, group

    monkeypatch.setattr(os, "stat", status)
    for name, major in (("nvidiactl", 195), ("nvidia0", 195), ("nvidia-uvm", 510)):
        make(name, major)
    return make


def test_a_device_file_with_the_number_of_an_earlier_load(host, device):
    assert host.problems() == {}
    device("nvidia-uvm", 239)
    assert "/dev/nvidia-uvm" in only(host, "device_file_wrong")["message"]
    host.write("/usr/bin/nvidia-modprobe")
    assert "nvidia-modprobe -u -c 0" in only(host, "device_file_wrong", "warning")["fix"]


def test_a_missing_device_file_matters_where_nothing_creates_it(host, device):
    host.path("/dev/nvidia-uvm").unlink()
    problem = only(host, "device_file_missing")
    assert "nvidia_driver_device_nodes: true" in problem["fix"] and "nvidia-modprobe" not in problem["fix"]
    host.write("/usr/bin/nvidia-modprobe")
    assert host.problems() == {}
    host.write("/usr/libexec/gpufleet-nvidia-devices")
    assert only(host, "device_file_missing", "warning")["cure"] == "reinstall"


def test_provision_creates_the_device_files_again_only_where_one_is_wrong_or_missing(host, device):
    def creates():
        ledger = Mock(machine=host.machine(), put=lambda *_: False, so_far=Mock(loaded_module=False))
        device_nodes.ensure_device_nodes(ledger, wanted=True, loaded=True)
        return ledger.act.called

    assert not creates()
    device("nvidia-uvm", 239)
    assert creates()
    host.path("/dev/nvidia-uvm").unlink()
    assert creates()


def test_nvidia_modprobe_without_its_setuid_bit(host, device):
    host.path("/dev/nvidia-uvm").unlink()
    host.write("/usr/bin/nvidia-modprobe", b"\x7fELF")
    only(host, "device_file_missing")
    host.path("/usr/bin/nvidia-modprobe").chmod(0o4755)
    assert host.problems() == {}


def test_a_loaded_driver_that_nvidia_smi_cannot_reach_for_lack_of_a_file(host, device):
    host.path("/dev/nvidiactl").unlink()
    host.write("/usr/bin/nvidia-modprobe")
    host.smi("NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver.", 9)
    assert "/dev/nvidiactl" in only(host, "device_file_missing")["message"]


def test_the_kernel_refuses_only_the_uvm_module(host):
    kernel_log(host.working(), "nvidia_uvm: Unknown symbol nvUvmInterfaceRegisterGpu (err -2)")
    assert "nvidia_uvm" in only(host, "gpu_start_failed")["message"]
    host.write("/sys/module/nvidia_uvm/refcnt")
    assert host.problems() == {}


def test_a_container_that_was_not_given_the_uvm_device(host, device):
    host.path("/dev/nvidia-uvm").unlink()
    host.write("/.dockerenv")
    assert "container's host" in only(host, "device_file_missing")["fix"]


def test_the_mode_of_a_device_file(host, device):
    device("nvidia0", 195, 0o660, group=44)
    assert host.problems() == {}
    for mode, group in ((0o660, 0), (660, 44)):
        device("nvidia0", 195, mode, group)
        assert host.severities() == {"device_file_only_for_root": "warning"}


def test_only_the_uvm_module_is_blocked(host):
    host.working().write("/etc/modprobe.d/a.conf", "install nvidia-uvm /bin/false\n")
    assert ("nvidia_uvm" in only(host, "driver_blocked")["message"], boots(host)) == (True, False)
    host.write("/sys/module/nvidia_uvm/refcnt")
    assert host.severities() == {"driver_blocked": "warning"}


# The fabric


def with_stopped_fabric_manager(host, device=H100):
    host.working(device).pci("0000:05:00.0", "22a3", device_class="068000")
    host.write("/run/systemd/system/.keep")
    host.script("systemctl", "echo inactive")
    host.package("nvidia-fabricmanager", f"{DRIVER}-1")
    return host


def test_a_restart_cures_fabric_manager_unless_it_is_masked(host):
    assert only(with_stopped_fabric_manager(host), "fabric_manager_stopped")["cure"] == "restart"
    host.write("/etc/systemd/system/.keep")
    host.path("/etc/systemd/system/nvidia-fabricmanager.service").symlink_to("/dev/null")
    problem = only(host, "fabric_manager_stopped")
    assert (problem["cure"], "unmask" in problem["fix"]) == ("person", True)


def test_fabric_manager_needs_more_on_blackwell(host):
    assert "Install nvlsm" in only(with_stopped_fabric_manager(host, B200), "fabric_manager_stopped")["fix"]
    host.write("/opt/nvidia/nvlsm/sbin/nvlsm")
    assert "modprobe ib_umad" in only(host, "fabric_manager_stopped")["fix"]


def test_fabric_manager_is_not_blamed_for_a_driver_that_is_not_loaded(host):
    not_loaded(host).pci("0000:05:00.0", "22a3", device_class="068000")
    only(host, "driver_not_loaded")


def test_a_rack_has_its_fabric_manager_elsewhere(host):
    problem = only(host.working(extra="<fabric><state>In Progress</state></fabric>"), "fabric_not_ready")
    assert (problem["cure"], "journalctl" in problem["fix"]) == ("person", False)


def under_root_ports(host, mode="DMA-FQ", control=0x1D, readable=4096, virtualization="None"):
    kind = f"<virtualization_mode>{virtualization}</virtualization_mode>"
    host.working(count=2, extra=f"<gpu_virtualization_mode>{kind}</gpu_virtualization_mode>")
    # An error reporting capability, which leads on to ACS.
    config = (
        bytes(0x100) + struct.pack("<I", 0x140 << 20 | 1).ljust(0x40, b"\0") + struct.pack("<IHH", 0xD, 0x5F, control)
    )
    for index in range(2):
        port, link = f"0000:00:0{index}.1", host.path(f"/sys/bus/pci/devices/{bus(index)}")
        home = f"/sys/devices/pci0000:00/{port}"
        host.write(f"{home}/config", config.ljust(4096, b"\0")[:readable])
        link.rename(host.path(f"{home}/{bus(index)}"))
        host.link(f"/sys/bus/pci/devices/{bus(index)}", f"{home}/{bus(index)}")
        host.link(f"/sys/bus/pci/devices/{port}", home)
        host.write(f"{home}/{bus(index)}/iommu_group/type", mode)
    return host


def test_acs_with_a_translating_iommu(host):
    message = only(under_root_ports(host), "acs_redirects_peer_copies", "warning")["message"]
    assert all(words in message for words in ("DMA-FQ", "ACS on 0000:00:00.1, 0000:00:01.1"))


@pytest.mark.parametrize(
    ("options", "wanted"),
    [
        ({"mode": "identity"}, {}),
        ({"control": 0x01}, {}),
        ({"virtualization": "Pass-Through"}, {}),
        ({"readable": 64}, {"acs_not_checked": "info"}),
    ],
)
def test_acs_that_is_harmless_or_unknown(host, options, wanted):
    assert under_root_ports(host, **options).severities() == wanted


# MIG


def test_mig_without_instances(host):
    host.working(count=4).smi(log_xml(gpu_xml(0), *(gpu_xml(index, extra=MIG) for index in (1, 2, 3))))
    host.write("/proc/driver/nvidia/capabilities/gpu2/mig/gi1/access")
    host.write("/proc/driver/nvidia/capabilities/gpu3/mig/gi1/ci0/access")  # one that this login is not shown
    assert f"({bus(1)}, {bus(2)})" in only(host, "mig_no_instances")["message"]


def test_a_toolkit_that_stays_beside_the_advised_one(host):
    host.working().toolkit("13.2.0", default=True)
    assert "make CUDA 13.0 the default" in only(host, "toolkit_newer_than_driver", "warning")["fix"]
    host.toolkit("13.0.2", default=True)
    fix = only(host, "toolkit_newer_than_driver", "warning")["fix"]
    assert "remove it" in fix and "provision" not in fix


# Settings that keep a sound GPU from jobs


def test_a_udev_rule_that_removes_the_gpus(host):
    rule = 'ACTION=="add", ATTR{vendor}=="0x10de", ATTR{class}=="%s", ATTR{remove}="1"\n'
    host.install()
    host.write("/etc/udev/rules.d/50-off.rules", rule % "0x040300" + "# " + rule % "0x03[0-9]*")
    assert host.problems() == {}
    host.write("/etc/udev/rules.d/50-off.rules", rule % "0x03[0-9]*")
    assert "50-off.rules" in only(host, "gpu_switched_off")["message"]


@pytest.mark.parametrize(("value", "hides"), [('""', True), ("-1", True), ("0,1", False), ("$SLURM_JOB_GPUS", False)])
def test_a_start_up_file_that_hides_the_gpus(host, value, hides):
    host.working().write("/etc/profile.d/gpus.sh", f"export CUDA_VISIBLE_DEVICES={value}\n")
    assert host.severities() == ({"gpus_hidden": "warning"} if hides else {})


def test_the_compute_mode(host):
    assert host.working(extra="<compute_mode>Exclusive_Process</compute_mode>").problems() == {}
    host.working(extra="<compute_mode>Prohibited</compute_mode>")
    assert f"-i {bus(0)} -c DEFAULT" in only(host, "gpu_compute_prohibited", "warning")["fix"]


@pytest.mark.parametrize(
    ("mode", "statuses", "wanted"),
    [
        ("VGPU", ["Unlicensed (Restricted)"], {"vgpu_unlicensed": "warning"}),
        ("VGPU", ["Licensed", "Unlicensed"], {}),
        ("Pass-Through", ["Unlicensed"], {}),
    ],
)
def test_the_licence_of_a_vgpu(host, mode, statuses, wanted):
    product = "<vgpu_software_licensed_product><license_status>{}</license_status></vgpu_software_licensed_product>"
    extra = f"<gpu_virtualization_mode><virtualization_mode>{mode}</virtualization_mode></gpu_virtualization_mode>"
    assert host.working(extra=extra + "".join(map(product.format, statuses))).severities() == wanted


# Sound hosts that look broken


@pytest.mark.parametrize("mark", ["/.dockerenv", "/run/secrets/kubernetes.io/serviceaccount/token"])
def test_a_container_that_was_given_one_gpu_of_two(host, mark):
    host.working().pci(bus(1), H100, driver="nvidia")
    host.write("/dev/nvidiactl")
    only(host, "gpu_unavailable")
    host.write(mark)
    assert host.severities() == {"gpus_hidden": "info"}


def test_a_container_with_forward_compatibility_in_the_systems_folder(host):
    host.working(version="535.183.01", cuda="12.2").write("/.dockerenv")
    host.library(LIB, "libcuda", "560.35.03", 1)
    only(host, "libcuda_mismatch")
    host.library("/usr/local/cuda-12.6/compat", "libcuda", "560.35.03", 1)
    assert host.problems() == {}


def test_a_hypervisor_with_the_vgpu_manager_runs_no_cuda(host):
    mode = "<gpu_virtualization_mode><virtualization_mode>Host VGPU</virtualization_mode></gpu_virtualization_mode>"
    by_runfile(host.working(extra=MIG + mode))
    host.write("/proc/devices", "Character devices:\n195 nvidia\n195 nvidiactl\n")
    for library in host.path(LIB).glob("libcuda*"):
        library.unlink()
    assert host.problems() == {}


def test_a_container_that_the_inventory_calls_linux_is_judged_as_a_host(host):
    host.pci(bus(0), H100)
    host.write("/.dockerenv")
    detected, named = (gather(host.machine(), platform=platform) for platform in ("auto", "linux"))
    assert "machine that runs this container" in detected["problems"][0]["fix"]
    assert named["host"]["platform"] == "linux" and "gpufleet.nvidia.provision" in named["problems"][0]["fix"]
