"""Installs the command and the unit that bring the settings back."""

from __future__ import annotations

import os
from collections.abc import Sequence

from .._commands import archive
from .._commands.install import host_python, put_archive, script
from .._driver import device_nodes, services
from .._driver.gpu_settings import COMMAND
from .._system.ledger import Ledger
from .._system.ledger_files import link, text_file
from . import command, kept

UNIT = "gpufleet-gpu-settings.service"
ARCHIVE = "/usr/local/lib/gpufleet/gpu-settings.zip"
_UNIT_PATH = f"{services.SYSTEM}/{UNIT}"
_AFTER_DAEMON = f"{services.SYSTEM}/{services.PERSISTENCE}.wants/{UNIT}"
_UDEV_RULE = "/etc/udev/rules.d/90-gpufleet-gpu-settings.rules"
# It does not stay active, so each start of the persistence daemon runs it again.
_UNIT_TEXT = f"""\
[Unit]
Description=MIG layouts, power limits and other settings of the NVIDIA GPUs
After=systemd-modules-load.service {device_nodes.UNIT} {services.PERSISTENCE} {services.FABRIC_MANAGER}
Before=slurmd.service pbs.service kubelet.service k3s.service k3s-agent.service
Before=docker.service containerd.service crio.service podman-restart.service
Before=gpufleet-cdi-refresh.service nvidia-cdi-refresh.service
Before={" ".join(services.MONITORS)}
StartLimitIntervalSec=0

[Service]
Type=oneshot
ExecStart={COMMAND} --unit
TimeoutStartSec=600

[Install]
WantedBy=multi-user.target {services.PERSISTENCE}
"""
_UDEV_TEXT = f'ACTION=="add", DEVPATH=="/bus/pci/drivers/nvidia", RUN+="/bin/systemctl --no-block start {UNIT}"\n'
_LAUNCHER = f"""\
import sys

sys.path.insert(0, "{ARCHIVE}")
from {archive.PACKAGE}._settings.command import main

sys.exit(main(sys.argv[1:]))
"""


def keep(ledger: Ledger, rows: Sequence[kept.KeptGpu]) -> None:
    """Makes these the settings of every boot. Without any, the unit goes."""
    machine, text = ledger.machine, kept.dumps(rows)
    if text is None:
        ledger.drop_all(kept.RECORD_NAME)
    else:
        _install(ledger)
    if (text or "").strip() != machine.read(kept.PATH):
        ledger.put_state(f"{'write' if text else 'remove'} {kept.PATH}", kept.PATH, text)


def _install(ledger: Ledger) -> None:
    machine, python = ledger.machine, host_python(ledger, COMMAND, ARCHIVE)
    put_archive(ledger, kept.RECORD_NAME, ARCHIVE, command)
    ledger.put(kept.RECORD_NAME, COMMAND, script(f"{python} -IS", _LAUNCHER))
    if machine.resolve(_UNIT_PATH) == os.devnull:
        ledger.warnings.append(f"{UNIT} is masked, so the GPU settings do not come back at boot.")
        return
    ledger.put(kept.RECORD_NAME, _UNIT_PATH, text_file(_UNIT_TEXT))
    ledger.put(kept.RECORD_NAME, services.wants_link(UNIT), link(_UNIT_PATH))
    ledger.put(kept.RECORD_NAME, _UDEV_RULE, text_file(_UDEV_TEXT))
    is_new = ledger.put(kept.RECORD_NAME, _AFTER_DAEMON, link(_UNIT_PATH))
    # A reload of systemd can take the GPUs from running containers. Until the next boot, udev's rule will do.
    if is_new and services.has_systemd(machine) and not services.busy_with(machine, services.NO_JOBS):
        ledger.run("systemctl", "daemon-reload")
