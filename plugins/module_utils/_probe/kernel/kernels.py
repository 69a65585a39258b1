"""Installed kernels, and NVIDIA's module for each."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..._version import kernel_order
from ..machine import Machine
from .grub import default_entry

RELOAD_OWED = "/run/gpufleet-nvidia.reload"  # the loaded module has old parameters; a reboot clears it
PROXMOX_PINS = ("/etc/kernel/next-boot-pin", "/etc/kernel/proxmox-boot-pin")  # they hold for systemd-boot too
# Debian calls it nvidia-current, nvidia-current-open or nvidia-tesla-470.
_MODULE = re.compile(r"^(\S*/nvidia(?:-current|-tesla(?:-[0-9]+)?|-srv)?(?:-open)?\.ko(?:\.\w+)?):", re.MULTILINE)
_MODULE_FOLDERS = ("updates", "updates/dkms", "extra", "extra/nvidia*", "kernel/drivers/video", "kernel/nvidia*")


@dataclass(frozen=True)
class KernelModule:
    version: str | None
    flavour: str | None
    signer: str | None = None
    key_id: str | None = None  # the serial number of the signer's certificate


# Once for each state of the file: modinfo has to unpack tens of megabytes.
_inspected: dict[tuple[str, float | None], KernelModule] = {}


def installed_kernels(machine: Machine) -> list[str]:
    """Oldest first. A modules directory alone is no kernel: headers and DKMS leave one too."""
    found = {path.removeprefix("/boot/vmlinuz-") for path in machine.glob("/boot/vmlinuz-*")}
    found |= {path.split("/")[3] for path in machine.glob("/lib/modules/*/vmlinuz")}
    return sorted((kernel for kernel in found if machine.exists(f"/lib/modules/{kernel}")), key=kernel_order)


def next_boot_kernel(machine: Machine) -> str | None:
    pinned = (kernel for kernel in map(machine.read, PROXMOX_PINS) if kernel and kernel in installed_kernels(machine))
    return next(pinned, None) or kernel_of_entry(machine, default_entry(machine))


def kernel_of_entry(machine: Machine, entry: str) -> str | None:
    """The kernel that GRUB's entry names; else the newest, which GRUB lists first."""
    kernels = installed_kernels(machine)
    if re.fullmatch(r"[0-9]{1,4}", entry) and machine.glob("/boot/loader/entries/*.conf"):  # EL lists the newest first
        kernels = kernels[: max(len(kernels) - int(entry), 0)] or kernels
    # An entry is a title or an id. The kernel's name ends either, or comes before "-advanced-UUID" or ".0~custom".
    chosen = [kernel for kernel in kernels if re.search(re.escape(kernel) + r"($|-advanced|\.[0-9]+~|[ )])", entry)]
    return (chosen or kernels)[-1] if kernels else None


def module_path(machine: Machine, kernel: str, name: re.Pattern[str] = _MODULE) -> str | None:
    lines = machine.read(f"/lib/modules/{kernel}/modules.dep").splitlines()  # thousands, so sifted first
    for relative in name.findall("\n".join(line for line in lines if "/nvidia" in line)):
        if machine.exists(f"/lib/modules/{kernel}/{relative}"):
            return f"/lib/modules/{kernel}/{relative}"
    return None


def has_module_file(machine: Machine, kernel: str) -> bool:
    """Whether the module is in one of its usual folders, whatever modules.dep says."""
    paths = (path for folder in _MODULE_FOLDERS for path in machine.glob(f"/lib/modules/{kernel}/{folder}/nvidia*.ko*"))
    return any(_MODULE.match(f"{path}:") and machine.size(path) for path in paths)


def has_uvm_module(machine: Machine, kernel: str) -> bool:
    return module_path(machine, kernel, re.compile(r"^(\S*/nvidia[\w-]*uvm\.ko(?:\.\w+)?):", re.MULTILINE)) is not None


def module_predates_boot(machine: Machine, kernel: str) -> bool:
    """Whether this kernel's module was already on disk when the host booted."""
    return predates_boot(machine, module_path(machine, kernel) or "")


def predates_boot(machine: Machine, path: str) -> bool:
    booted = re.search(r"^btime ([0-9]+)", machine.read("/proc/stat"), re.MULTILINE)
    changed = machine.changed_at(path)
    return bool(booted and changed and changed < int(booted.group(1)))


def read_module(machine: Machine, kernel: str) -> KernelModule | None:
    path = module_path(machine, kernel)
    if not path:
        return None
    state = machine.root + path, machine.changed_at(path)
    module = _inspected.get(state) or _inspect(machine, path)
    if module.version:
        _inspected[state] = module
    return module


def _inspect(machine: Machine, path: str) -> KernelModule:
    text = machine.printed("modinfo", machine.root + path)
    info = dict(re.findall(r"^(version|license|signer|sig_key):[ \t]*(\S.*?)\s*$", text, re.MULTILINE))
    flavour = {"NVIDIA": "proprietary", "Dual MIT/GPL": "open"}.get(info.get("license", ""))
    return KernelModule(info.get("version"), flavour, info.get("signer"), info.get("sig_key"))


def kernel_gcc(machine: Machine, kernel: str) -> int | None:
    """The major version of the compiler that built it."""
    config = machine.read(f"/boot/config-{kernel}") or machine.read(f"/lib/modules/{kernel}/build/.config")
    found = re.search(r"^CONFIG_GCC_VERSION=([0-9]+)[0-9]{4}$", config, re.MULTILINE)
    return int(found.group(1)) if found else None


def default_gcc(machine: Machine) -> int | None:
    found = re.match(r"[0-9]+", machine.printed("cc", "-dumpversion") or machine.printed("gcc", "-dumpversion"))
    return int(found.group()) if found else None


def build_logs(machine: Machine, version: str) -> list[str]:
    """DKMS leaves its log there only after a build that failed."""
    return machine.glob(f"/var/lib/dkms/nvidia*/{version}/build/make.log")


def first_build_error(machine: Machine, version: str, kernel: str) -> str | None:
    """The line that says why DKMS could not build the module for this kernel."""
    for path in build_logs(machine, version):
        title, *lines = machine.read(path).split("\n")
        if f" for kernel {kernel} " in title:
            errors = (
                line for line in lines if re.search(r"error: |No space left|(gcc|cc)\S*: (command )?not found", line)
            )
            return next((line.strip()[-200:] for line in errors), None)
    return None
