"""Keeps CDI specifications in step with the driver: they name its libraries by version."""

from __future__ import annotations

import os
import re
import shlex
import tempfile

from .._catalog.packages import follows_driver_version
from .._errors import Refusal
from .._packages.installer import Installer
from .._probe.cdi import adds_devices, driver_files, gpu_specs, is_stale, lacks_mig_instances
from .._probe.kernel.driver import library_version, read_loaded
from .._probe.machine import THIS_MACHINE
from .._system import files
from .._system.ledger import Ledger
from .._system.shell import program_path
from .._version import upstream
from .cdi_boot import BY_HAND, CDI, GENERATED, MOVING, NOT_PASSED, OUTPUT, SITE_SETTINGS, TIMEOUT, refresh_at_boot

_VENDOR_UNIT = "nvidia-cdi-refresh.service"
_MADE_ON_FIRST_USE = {"/dev/nvidia-uvm": ("-u", "-c", "0"), "/dev/nvidia-modeset": ("-m",)}


def refresh_cdi(installer: Installer) -> None:
    """Renews stale specifications, now or at the next boot. A failure is a warning: the driver itself is fine."""
    machine = installer.machine
    specs = gpu_specs(machine)
    if CDI in installer.ledger.record.in_use:  # an earlier release's script keeps no edit
        refresh_at_boot(installer.ledger)
    if not specs or not machine.find_program("nvidia-ctk"):
        return
    coming = _coming_driver(installer)
    for spec in (spec for spec in specs if spec not in installer.ledger.so_far.generated_specs):
        if coming and any(not path.endswith(f".so.{coming}") for path in driver_files(machine, spec)):
            _generate(installer, spec)
        elif not is_stale(machine, spec) and not (spec == GENERATED and lacks_mig_instances(machine, spec)):
            continue
        elif _driver_answers(installer.ledger):
            _generate(installer, spec)
        elif spec.startswith("/etc/") and library_version(machine):
            refresh_at_boot(installer.ledger)


def ensure_cdi(installer: Installer) -> None:
    """A specification now if the driver runs, and after every boot."""
    machine = installer.machine
    refresh_at_boot(installer.ledger)
    if gpu_specs(machine):
        refresh_cdi(installer)
    elif _driver_answers(installer.ledger) or _coming_driver(installer):
        spec = _site_settings(installer.ledger).get(OUTPUT, GENERATED).replace("/var/run/", "/run/")
        if not machine.size(spec):  # the site's may be of another kind, or in another directory
            _generate(installer, spec)


def _driver_answers(ledger: Ledger) -> bool:
    if ledger.dry and ledger.so_far.loaded_module:
        return True
    machine = ledger.machine
    loaded = read_loaded(machine)
    return library_version(machine) in (None, loaded.version) if loaded else machine.exists("/dev/dxg")  # WSL2


def _coming_driver(installer: Installer) -> str | None:
    """The version that a dry run has predicted."""
    if not installer.ledger.dry:
        return None
    had = {(package.name, package.version) for package in installer.host.packages}
    new = (package for package in installer.packages if (package.name, package.version) not in had)
    return next((upstream(row.version) for row in new if follows_driver_version(row.name, row.version)), None)


def _generate(installer: Installer, spec: str) -> None:
    try:
        if _would_regenerate(installer, spec) if installer.ledger.dry else regenerate(installer.ledger, spec):
            installer.ledger.changes.append(f"generate {spec}")
            installer.ledger.so_far.generated_specs.add(spec)
    except Refusal as failure:
        installer.ledger.warnings.append(str(failure))


def _would_regenerate(installer: Installer, spec: str) -> bool:
    machine = installer.machine
    if adds_devices(machine, spec):
        installer.ledger.warnings.append(f"{spec} {BY_HAND}")
        return False
    old = machine.read_bytes(spec)
    new = _as_generated_today(installer.ledger, spec) if old else None
    lacks_device = any(device.encode() in old and not machine.exists(device) for device in _MADE_ON_FIRST_USE)
    if new == old and not lacks_device and not _coming_driver(installer):
        return False
    if old and not (new and _same_but_for_versions(old, new)):
        _keep_copy(installer.ledger, spec)
    return True


def _as_generated_today(ledger: Ledger, spec: str) -> bytes | None:
    """None where that cannot be told. A dry run must not make nvidia-ctk load the kernel module."""
    machine = ledger.machine
    if ledger.dry and not (read_loaded(machine) or machine.exists("/dev/dxg")):
        return None
    try:
        return _generated(ledger, spec)
    except Refusal:
        return None


def _keep_copy(ledger: Ledger, spec: str) -> None:
    root = ledger.machine.root
    if ledger.dry:
        warning = f"If {spec} has edits, a copy is kept as {files.copy_name(spec, root=root)}."
    else:
        name = files.keep_copy(spec, root=root)
        warning = f"{spec} may have been edited. It is kept as {name}. Copy your edits from there."
    ledger.warnings.append(warning)


def is_unedited(ledger: Ledger, spec: str) -> bool:
    """Ask before the GPUs change. Afterwards an edit cannot be told from that change."""
    plain = _as_generated_today(ledger, spec)
    return bool(plain and _same_but_for_versions(ledger.machine.read_bytes(spec), plain))


def regenerate(ledger: Ledger, spec: str, was_unedited: bool = False) -> bool:
    """With the site's settings. Edits are kept in a copy, which a warning names. Returns whether anything changed."""
    machine = ledger.machine
    old, was_stale = machine.read_bytes(spec), is_stale(machine, spec)
    for device, flags in _MADE_ON_FIRST_USE.items():
        if device.encode() in old and not machine.exists(device):
            ledger.shell.run("nvidia-modprobe", *flags)
    if adds_devices(machine, spec):
        if is_stale(machine, spec):
            ledger.warnings.append(f"{spec} {BY_HAND}")
        return False
    new = _generated(ledger, spec)
    if new == old or (was_stale and not is_stale(machine, spec) and not lacks_mig_instances(machine, spec)):
        return was_stale and not is_stale(machine, spec)  # it lacked only a device file
    if old and not (was_unedited or _same_but_for_versions(old, new)):
        _keep_copy(ledger, spec)
    files.write(ledger.machine.path(spec), new)
    return True


def remove_generated(ledger: Ledger) -> None:
    """Before nvidia-ctk goes, which tells whether it was edited."""
    if GENERATED not in gpu_specs(ledger.machine):
        return
    if not is_unedited(ledger, GENERATED):
        _keep_copy(ledger, GENERATED)
    ledger.act(f"remove {GENERATED}", lambda: files.remove(ledger.machine.path(GENERATED)))


def _same_but_for_versions(old: bytes, new: bytes) -> bool:
    return re.sub(MOVING.encode(), b"", old) == re.sub(MOVING.encode(), b"", new)


def _generated(ledger: Ledger, spec: str) -> bytes:
    """What nvidia-ctk would write there. It would not keep the file's link and attributes itself."""
    settings = [f"{name}={value}" for name, value in _site_settings(ledger).items() if name not in NOT_PASSED]
    with tempfile.TemporaryDirectory(prefix="gpufleet-") as scratch:
        draft = f"{scratch}/{os.path.basename(spec)}"
        command = (program_path("nvidia-ctk") or "nvidia-ctk", "cdi", "generate", f"--output={draft}")
        result = ledger.shell.run("env", *settings, "timeout", TIMEOUT, *command)
        data = THIS_MACHINE.read_bytes(draft)
    if result.status or not data:
        raise Refusal(
            f"nvidia-ctk could not generate {spec}, so containers that ask for a CDI device will not start:\n"
            f"{result.problem or 'It timed out.'}\n",
            "Correct the error above, then run again.",
        )
    return data


def _site_settings(ledger: Ledger) -> dict[str, str]:
    """What NVIDIA's own unit would give nvidia-ctk: its drop-ins, and above them its file of settings."""
    shown = ledger.shell.run("systemctl", "show", "--property=Environment", "--value", _VENDOR_UNIT).stdout
    text = "\n".join([*shlex.split(shown), ledger.machine.read(SITE_SETTINGS)])
    pairs = re.findall(r"^[ \t]*([A-Za-z_]\w*)[ \t]*=(.*)$", text, re.MULTILINE)
    return {name: value.strip().strip("\"'") for name, value in pairs}
