"""Each link from the bus to a loaded module, broken: the first cause is named, not its symptoms, and the fix fits."""

import time
from unittest.mock import Mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver import kernel_module
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from .chain import (
    MIG,
    MISMATCH,
    NEXT,
    NO_DEVICES,
    boots,
    by_runfile,
    finds_no_gpu,
    kernel_log,
    not_loaded,
    on_rocky,
    only,
    packages,
)
from .hosts import DRIVER, H100, KERNEL, bus

# The bus

NONE = "0x0000000000000000 0x0000000000000000 0x0000000000000000"
NARROW_BAR0 = "0x00000000fb000000 0x00000000fbffffff 0x0000000000040200"
WIDE_BAR0 = "0x0000102002000000 0x0000102002ffffff 0x000000000014220c"
BAR1 = "0x0000100000000000 0x0000101fffffffff 0x000000000014220c"
UNSET_BAR1 = "0x0000000000000000 0x0000001fffffffff 0x000000002014220c"
BAR3 = "0x0000102000000000 0x0000102001ffffff 0x000000000014220c"


def regions(host, index, *lines):
    host.write(f"/sys/bus/pci/devices/{bus(index)}/resource", "\n".join([*lines, *[NONE] * (7 - len(lines))]))


@pytest.mark.parametrize(
    ("lines", "missing"),
    [
        ((NARROW_BAR0, NONE, NONE, BAR3), "BAR1"),
        ((WIDE_BAR0, NONE, NONE, NONE, BAR3), "BAR1"),
        ((WIDE_BAR0, NONE, UNSET_BAR1, NONE, BAR3), "BAR1"),
        ((NONE, BAR1, NONE, BAR3), "BAR0"),
        ((), "BAR0 and no BAR1"),
    ],
)
def test_gpus_without_a_memory_region(host, lines, missing):
    host.working(count=2)
    for index in (2, 3):
        host.pci(bus(index), H100)
        regions(host, index, *lines)
    problem = only(host, "gpu_bar_missing")
    assert f"({bus(2)}, {bus(3)}) got no {missing}:" in problem["message"]
    assert (problem["cure"], "reboot" in problem["fix"]) == ("person", False)


@pytest.mark.parametrize("lines", [(NARROW_BAR0, BAR1, NONE, BAR3), (WIDE_BAR0, NONE, BAR1, NONE, BAR3)])
def test_the_empty_lines_of_a_sound_gpu_are_no_fault(host, lines):
    regions(not_loaded(host), 0, *lines)
    only(host, "driver_not_loaded")


@pytest.mark.parametrize(
    ("flags", "command_line", "named", "not_named"),
    [("fpu hypervisor", "ro", ("MMIO", "pci=realloc"), "BIOS"), ("fpu", "pci=realloc", ("Above 4G",), "realloc")],
)
def test_where_to_make_room_for_a_region(host, flags, command_line, named, not_named):
    regions(not_loaded(host), 0, NONE, BAR1)
    host.write("/proc/cpuinfo", f"flags\t\t: {flags}\n")
    host.write("/proc/cmdline", command_line)
    fix = only(host, "gpu_bar_missing")["fix"]
    assert all(words in fix for words in named) and not_named not in fix


def test_a_cause_on_one_gpu_does_not_hide_one_on_another(host):
    host.working(extra=MIG).pci(bus(1), H100)
    regions(host, 1, NARROW_BAR0)
    assert list(host.problems()) == ["gpu_bar_missing", "mig_no_instances"]


def test_a_lost_gpu_is_not_also_an_unresponsive_driver(host):
    finds_no_gpu(host).write(f"/sys/bus/pci/devices/{bus(0)}/config", b"\xff" * 64)
    only(host, "gpu_lost")


def test_a_gpu_that_fell_off_the_bus_before_the_module_could_load(host):
    lines = (f"The NVIDIA GPU {bus(0)}", "(PCI ID: 10de:2330) installed in this system has", "fallen off the bus and")
    kernel_log(not_loaded(host), *(f"NVRM: {line}" for line in lines))
    only(host, "gpu_lost")


def test_another_driver_holds_one_gpu(host):
    host.working().pci(bus(1), H100, driver="nvidiafb")
    assert "Blacklist nvidiafb" in only(host, "other_driver_bound")["fix"]


def test_nouveau_that_is_blacklisted_already_came_from_the_initramfs(host):
    not_loaded(host).pci(bus(0), H100, driver="nouveau")
    host.write("/etc/modprobe.d/nouveau.conf", "blacklist nouveau\n")
    fix = only(host, "nouveau_bound")["fix"]
    assert "update-initramfs" in fix and "Blacklist" not in fix


def test_nouveau_is_only_a_symptom_of_a_missing_module(host):
    not_loaded(host).pci(bus(0), H100, driver="nouveau")
    host.kernel(KERNEL)
    problem = only(host, "driver_not_loaded")
    assert (f"Kernel {KERNEL} has no module" in problem["message"], problem["cure"]) == (True, "reinstall")


# The module on disk


@pytest.mark.parametrize(
    ("install", "named"),
    [
        (by_runfile, "its .run file"),
        (
            lambda host: packages(host, (f"linux-modules-nvidia-580-server-open-{KERNEL}", f"{DRIVER}-1")),
            f"apt-get install linux-modules-nvidia-580-server-open-{NEXT}",
        ),
        (lambda host: on_rocky(host, ("akmod-nvidia", f"{DRIVER}-1.el9")), f"akmods --force --kernels {NEXT}"),
        (lambda host: on_rocky(host, (f"kmod-nvidia-{DRIVER}-5.14.0", f"{DRIVER}-3.el9")), "prebuilt: false"),
    ],
)
def test_dkms_is_not_advised_where_it_has_nothing_to_build(host, install, named):
    install(host.working())
    host.kernel(NEXT)
    fix = host.problems()["next_boot_no_module"]["fix"]
    assert named in fix and "dkms autoinstall" not in fix


def test_a_runfile_that_is_registered_with_dkms(host):
    by_runfile(host.working())
    host.write(f"/usr/src/nvidia-{DRIVER}/dkms.conf")
    host.kernel(NEXT)
    assert f"dkms autoinstall -k {NEXT}" in host.problems()["next_boot_no_module"]["fix"]


@pytest.mark.parametrize(
    ("system", "kernel", "headers"),
    [
        ("debian", "6.17.13-2-pve", "proxmox-headers-6.17.13-2-pve"),
        ("ol", "6.12.0-1.el9uek.x86_64", "kernel-uek-devel-6.12.0-1.el9uek.x86_64"),
        ("rocky", "6.12.0-55.el10.aarch64+64k", "kernel-64k-devel-6.12.0-55.el10.aarch64 "),
        ("sles", "6.12.0-160000.5-default", "the headers of kernel"),
    ],
)
def test_the_headers_have_the_name_that_this_system_gives_them(host, system, kernel, headers):
    host.working().kernel(kernel)
    if system != "debian":
        host.path("/var/lib/dpkg/status").unlink()
        host.write(f"/usr/src/nvidia-{DRIVER}/dkms.conf")
    host.write("/etc/os-release", f"ID={system}\n")
    assert f"Install {headers}" in host.problems()["next_boot_no_module"]["fix"]


def test_a_prebuilt_module_that_is_older_than_the_libraries(host):
    host.working().install("580.105.08")
    host.kernel(KERNEL, DRIVER)
    host.write("/lib/firmware/nvidia/580.105.08/gsp_ga10x.bin", "firmware")
    on_rocky(host, ("kmod-nvidia", f"{DRIVER}-1.el9"), ("nvidia-driver-libs", "580.105.08-1.el9"))
    host.smi(MISMATCH, 18)
    problem = only(host, "driver_mismatch")
    assert "Replace kmod-nvidia with its build of 580.105.08" in problem["fix"] and "dkms" not in problem["fix"]
    assert (problem["cure"], "firmware_missing" in host.problems()) == ("person", False)


def test_an_old_module_in_the_initramfs_of_an_rpm_host(host):
    host.working().install("580.105.08")
    on_rocky(host, ("kmod-nvidia-open-dkms", "580.105.08-1.el9"))
    host.smi(MISMATCH, 18)
    host.write("/proc/stat", f"btime {int(time.time()) + 100}\n")
    fix = only(host, "driver_mismatch")["fix"]
    assert "dracut" in fix and "update-initramfs" not in fix


def test_a_reboot_cures_a_mismatch_on_a_host_but_not_in_a_container(host):
    host.working().install("580.105.08")
    host.smi(MISMATCH, 18)
    assert only(host, "driver_mismatch")["cure"] == "reboot"
    host.write("/.dockerenv")
    problem = only(host, "driver_mismatch")
    assert (problem["cure"], "reboot" in problem["fix"].lower()) == ("person", False)


def test_provision_is_not_advised_for_a_driver_that_it_leaves_alone(host):
    host.working().write("/etc/dgx-release")
    host.write("/var/lib/dpkg/info/nvidia-dkms-open.list", "/usr/src/gone.c\n")
    problem = only(host, "driver_files_damaged")
    assert (problem["cure"], "provision" in problem["fix"]) == ("person", False)


# Allowed to load

BLOCKS = [
    ("/lib/modprobe.d/blacklist-nvidia.conf", "blacklist nvidia-drm\nalias nvidia off\n"),
    ("/etc/modprobe.d/hardening.conf", "install nvidia \\\n  /bin/false\n"),
    ("/run/modprobe.d/a.conf", "\tinstall nvidia /usr/bin/true\n"),
    ("/usr/local/lib/modprobe.d/a.conf", "blacklist nvidia\n"),
    ("/usr/lib/modprobe.d/a.conf", "alias nvidia null\n"),
]


@pytest.mark.parametrize(("path", "text"), BLOCKS)
def test_a_rule_that_will_stop_the_module(host, path, text):
    host.working().write(path, text)
    assert (path in only(host, "driver_blocked", "warning")["message"], boots(host)) == (True, False)


@pytest.mark.parametrize(("path", "text"), BLOCKS)
def test_a_rule_that_has_stopped_the_module(host, path, text):
    not_loaded(host).write(path, text)
    [problem] = host.facts()["problems"]
    assert (problem["code"], problem["severity"], problem["cure"]) == ("driver_blocked", "error", "person")
    assert path in problem["message"] and path in problem["fix"] and boots(host) is False


@pytest.mark.parametrize(
    "files",
    [
        {"/etc/modprobe.d/a.conf": "# alias nvidia off\nblacklist nvidiafb\nblacklist nvidia_drm\nalias nouveau off"},
        {"/etc/modprobe.d/a.conf.disabled": "alias nvidia off"},
        {"/etc/modprobe.d/a.conf": "", "/lib/modprobe.d/a.conf": "alias nvidia off"},
        {"/etc/modprobe.d/a.conf": "install nvidia modprobe -i nvidia-current $CMDLINE_OPTS"},
        {
            "/etc/modprobe.d/a.conf": "alias nvidia nvidia_580",
            f"/lib/modules/{KERNEL}/modules.dep": "updates/dkms/nvidia.ko:\nupdates/dkms/nvidia-580.ko:\n",
        },
        {"/proc/cmdline": "modprobe.blacklist=nouveau,nvidiafb rd.driver.blacklist=nvidia"},
        {"/proc/cmdline": "modprobe.blacklist=nvidia"},
        {"/etc/default/grub": '#GRUB_CMDLINE_LINUX="module_blacklist=nvidia"'},
        {
            "/etc/modprobe.d/a.conf": "blacklist nvidia",
            "/etc/systemd/system/multi-user.target.wants/nvidia-persistenced.service": "",
        },
    ],
)
def test_rules_that_do_no_harm(host, files):
    host.working()
    for path, text in files.items():
        host.write(path, text)
    assert (host.problems(), boots(host)) == ({}, True)


def test_provision_names_the_rule_when_the_module_does_not_load(host):
    not_loaded(host).write(*BLOCKS[0])
    ledger = Mock(machine=host.machine(), run=lambda *_: Mock(status=1, stderr="", problem="no module 'off'"))
    with pytest.raises(Refusal, match=f"`alias nvidia off` in {BLOCKS[0][0]}"):
        kernel_module.load(ledger)


@pytest.mark.parametrize(
    ("action", "cure", "fix"), [("Reboot", "person", "Do not reboot"), ("Reset", "reset", "Drain")]
)
def test_health_advises_no_reboot_that_would_leave_no_driver(host, action, cure, fix):
    host.working(extra=f"<gpu_recovery_action>{action}</gpu_recovery_action>")
    assert only(host, "gpu_reset_required")["fix"].endswith("reboot it.")
    host.kernel(NEXT)
    problem = only(host, "gpu_reset_required")
    assert problem["cure"] == cure and problem["fix"].startswith(fix) and "Or reboot" not in problem["fix"]


def test_an_alias_that_a_removed_driver_has_left(host):
    not_loaded(host).write("/etc/modprobe.d/nvidia-384.conf", "alias nvidia nvidia_384\n")
    assert "nvidia-384.conf" in only(host, "driver_blocked")["fix"]


def test_a_module_that_depmod_has_not_listed(host):
    not_loaded(host).write(f"/lib/modules/{KERNEL}/modules.dep")
    fix = only(host, "driver_not_loaded")["fix"]
    assert f"depmod -a {KERNEL}" in fix and "dkms" not in fix


def test_a_kernel_that_loads_no_further_module(host):
    not_loaded(host).write("/proc/sys/kernel/modules_disabled", "1\n")
    assert "modules-load.d" in only(host, "driver_blocked")["fix"]
    host.working()
    assert "nvidia-uvm is not loaded" in only(host, "driver_blocked")["message"]
    host.write("/sys/module/nvidia_uvm/refcnt")
    assert host.problems() == {}


def test_only_the_boot_entry_of_the_next_kernel_counts(host):
    entry = "options root=/dev/sda1 module_blacklist=nvidia\n"
    host.working().write("/boot/loader/entries/0123-5.15.0-1-generic.conf", entry)
    assert boots(host)
    host.write(f"/boot/loader/entries/0123-{KERNEL}.conf", entry)
    assert f"0123-{KERNEL}.conf" in only(host, "driver_blocked", "warning")["fix"] and not boots(host)


@pytest.mark.parametrize(
    ("line", "named"),
    [
        ("nvidia: no symbol version for module_layout", "dkms remove"),
        ("module nvidia: .gnu.linkonce.this_module section size must match the kernel's", "dkms remove"),
        ("nvidia: `yes' invalid for parameter `NVreg_EnableMSI'", "modprobe.d"),
        ("Loading of unsigned module is rejected", "signed modules"),
        ("NVRM: Can't find an IRQ for your NVIDIA card!", "acpi=off"),
        (f"nvidia: probe of {bus(0)} failed with error -1", "dmesg"),
        (f"nvidia {bus(0)}: probe with driver nvidia failed with error -1", "dmesg"),
    ],
)
def test_loading_is_not_advised_where_it_has_failed(host, line, named):
    kernel_log(not_loaded(host), line)
    problem = only(host, "gpu_start_failed")
    assert named in problem["fix"] and "modprobe nvidia" not in problem["fix"] and problem["cure"] == "person"
    assert host.working().problems() == {}


def test_the_kernels_command_line(host):
    not_loaded(host).write("/etc/default/grub.d/gpu.cfg", 'GRUB_CMDLINE_LINUX="module_blacklist=nouveau,nvidia"')
    assert host.severities() == {"driver_not_loaded": "error", "driver_blocked": "warning"}
    host.write("/proc/cmdline", "ro module_blacklist=nouveau,nvidia")
    assert "`module_blacklist=nouveau,nvidia` in the kernel's command line" in only(host, "driver_blocked")["message"]


def test_no_reboot_is_the_cure_while_it_would_leave_no_driver(host):
    host.working().install("580.105.08")
    host.smi(MISMATCH, 18)
    host.write(*BLOCKS[0])
    problem = only(host, "driver_mismatch")
    assert (problem["cure"], BLOCKS[0][0] in problem["fix"]) == ("person", True)
    assert host.facts()["driver"]["reboot_required"] is False


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("/sys/kernel/security/lockdown", "none [integrity] confidentiality"),
        ("/sys/module/module/parameters/sig_enforce", "Y"),
    ],
)
def test_a_kernel_that_wants_signatures_without_secure_boot(host, path, text):
    not_loaded(host).write(path, text)
    assert "mokutil" not in only(host, "secure_boot_rejects_module")["fix"]


def test_signed_modules_are_advised_only_where_there_are_some(host):
    not_loaded(host).write("/sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c", b"\6\0\0\0\1")
    assert "signed modules" in only(host, "secure_boot_rejects_module")["fix"]
    host.write("/etc/os-release", "ID=debian\nVERSION_ID=12\n")
    assert "signed modules" not in only(host, "secure_boot_rejects_module")["fix"]


# The kernel's log


def test_a_module_that_was_built_for_another_kernel(host):
    kernel_log(not_loaded(host), "nvidia: disagrees about version of symbol module_layout")
    problem = only(host, "gpu_start_failed")
    assert "module_layout" in problem["message"] and f"dkms autoinstall -k {KERNEL}" in problem["fix"]


@pytest.mark.parametrize(
    ("line", "cure", "named"),
    [
        (f"NVRM: GPU {bus(1)}: GPU does not have the necessary power cables connected.", "hardware", "cables"),
        ("NVRM: installed in this system requires use of the NVIDIA open kernel modules.", "person", "modules: open"),
        ("NVRM: Open nvidia.ko is only ready for use on Data Center GPUs.", "person", "modules: proprietary"),
        (f"NVRM: BAR1 is 0M @ 0x0 (PCI:{bus(1)})", "person", "pci=realloc"),
        ("NVRM: GPU 0000:99:00.0: GPU does not have the necessary power cables connected.", "reboot", "power-cycle"),
    ],
)
def test_why_a_gpu_does_not_start(host, line, cure, named):
    host.working().pci(bus(1), H100, driver="nvidia")
    kernel_log(host, line, f"NVRM: GPU {bus(1)}: RmInitAdapter failed! (0x22:0x56:884)")
    problem = only(host, "gpu_start_failed")
    assert (problem["cure"], named in problem["fix"], bus(0) in problem["message"]) == (cure, True, False)


def test_a_gpu_that_the_site_has_excluded_needs_no_reboot(host):
    host.working().pci(bus(1), H100, driver="nvidia")
    host.write("/proc/driver/nvidia/gpus/1/information", f"Model: X\nGPU UUID: GPU-1\nBus Location: {bus(1)}\n")
    host.write("/proc/driver/nvidia/params", 'ExcludedGpus: "GPU-1"\n')
    assert only(host, "driver_blocked")["cure"] == "person"


def test_a_gpu_that_has_started_since_is_sound(host):
    kernel_log(host.working(), f"NVRM: GPU {bus(0)}: RmInitAdapter failed! (0x22:0x56:884)")
    assert host.problems() == {}


def test_a_gpu_that_failed_to_start_is_not_hidden_from_the_login(host):
    host.working().smi(NO_DEVICES, 6)
    kernel_log(host, f"NVRM: GPU {bus(0)}: RmInitAdapter failed! (0x22:0x56:884)")
    assert (host.facts()["driver"]["state"], list(host.problems())) == ("unresponsive", ["gpu_start_failed"])
