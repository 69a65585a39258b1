"""Keeps CDI specifications in step with the driver: they name its libraries by version."""

from __future__ import annotations

from .._catalog.packages import follows_driver_version
from .._probe.cdi import driver_files, gpu_specs, is_stale
from .._probe.driver import library_version, read_loaded
from .._probe.machine import Machine, which
from .._version import upstream
from .installer import Installer
from .ledger import HEADER, File, link, text_file

CDI = "container-cdi"  # in the host's record
GENERATED = "/run/cdi/nvidia.yaml"  # where NVIDIA's own unit puts it
_VENDOR_UNIT = "nvidia-cdi-refresh.service"
_UNIT = "gpufleet-cdi-refresh.service"
_SCRIPT = "/usr/local/sbin/gpufleet-cdi-refresh"
_TIMEOUT = "120"  # NVML can hang on a sick GPU

_SCRIPT_TEXT = rf"""#!/bin/sh
{HEADER}# Generates each CDI specification that names a driver library that is gone, or one where there is none.
command -v nvidia-ctk >/dev/null || exit 0
status=0 found=
for spec in /etc/cdi/*.yaml /etc/cdi/*.json /run/cdi/*.yaml /run/cdi/*.json; do
    grep -qsE 'kind"?: *.?nvidia\.com/gpu([^[:alnum:]_.-]|$)' "$spec" || continue
    found=yes
    for file in $(grep -oE 'hostPath"?: *.?/[^ ",]*\.so\.[0-9]{{3}}\.[0-9.]+' "$spec" | sed 's,^[^/]*,,'); do
        [ -e "$file" ] && continue
        nvidia-ctk cdi generate --output="$spec" || status=1
        break
    done
done
[ "$found" ] || nvidia-ctk cdi generate --output={GENERATED} || status=1
exit $status
"""
# Not after NVIDIA's unit: in 1.19.0 that one comes after multi-user.target, which would make a cycle.
_UNIT_TEXT = f"""\
[Unit]
Description=Bring the CDI specifications in step with the NVIDIA driver
After=systemd-modules-load.service gpufleet-nvidia-devices.service nvidia-persistenced.service
Before=docker.service containerd.service podman-restart.service kubelet.service slurmd.service

[Service]
Type=oneshot
ExecStart={_SCRIPT}
TimeoutStartSec={_TIMEOUT}

[Install]
WantedBy=multi-user.target
"""


def refresh_cdi(installer: Installer) -> None:
    """Mends stale specifications, now or at the next boot. A failure is a warning: the driver itself is fine."""
    machine = Machine()
    specs = gpu_specs(machine)
    if not specs or not which("nvidia-ctk"):
        return
    coming = _coming_driver(installer)
    for spec in (spec for spec in specs if f"generate {spec}" not in installer.ledger.changes):
        if coming and any(not path.endswith(f".so.{coming}") for path in driver_files(machine, spec)):
            installer.ledger.changes.append(f"generate {spec}")
        elif not is_stale(machine, spec):
            continue
        elif _driver_answers(installer):
            _generate(installer, spec)
        elif spec.startswith("/etc/") and library_version(machine):
            _refresh_at_boot(installer)


def ensure_cdi(installer: Installer) -> None:
    """A specification now if the driver runs, and after every boot."""
    machine = Machine()
    _refresh_at_boot(installer)
    if gpu_specs(machine):
        refresh_cdi(installer)
    elif _driver_answers(installer) or _coming_driver(installer):
        _generate(installer, GENERATED)


def _driver_answers(installer: Installer) -> bool:
    if installer.ledger.dry and "load the kernel module" in installer.ledger.changes:
        return True
    machine = Machine()
    loaded = read_loaded(machine)
    return library_version(machine) in (None, loaded.version) if loaded else machine.exists("/dev/dxg")  # WSL2


def _coming_driver(installer: Installer) -> str | None:
    """The version that a dry run has foretold."""
    if not installer.ledger.dry:
        return None
    had = {(package.name, package.version) for package in installer.host.packages}
    new = (package for package in installer.packages if (package.name, package.version) not in had)
    return next((upstream(row.version) for row in new if follows_driver_version(row.name, row.version)), None)


def _generate(installer: Installer, spec: str) -> None:
    ledger, shell, machine = installer.ledger, installer.shell, Machine()
    if not ledger.dry:
        if spec == GENERATED:  # NVIDIA's unit, where there is one, knows the site's settings
            shell.run("systemctl", "restart", _VENDOR_UNIT)
        if not machine.exists(spec) or is_stale(machine, spec):
            result = shell.run("timeout", _TIMEOUT, which("nvidia-ctk") or "", "cdi", "generate", f"--output={spec}")
            if result.status:
                ledger.warnings.append(
                    f"nvidia-ctk could not generate {spec}, so containers that ask for a CDI device will not start:\n"
                    f"{result.problem or 'It timed out.'}\nFix: Mend that, then run again."
                )
                return
    ledger.changes.append(f"generate {spec}")


def _refresh_at_boot(installer: Installer) -> None:
    # No daemon-reload, which can take the GPUs from running containers: the unit is only for the next boot.
    ledger, unit = installer.ledger, f"/etc/systemd/system/{_UNIT}"
    ledger.put(CDI, _SCRIPT, File(_SCRIPT_TEXT.encode(), 0o755))
    ledger.put(CDI, unit, text_file(_UNIT_TEXT))
    ledger.put(CDI, f"/etc/systemd/system/multi-user.target.wants/{_UNIT}", link(unit))
