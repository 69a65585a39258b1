"""Installs and removes the command gpufleet-health, its scripts for Slurm, and the timer that writes its metrics."""

from __future__ import annotations

import os
from collections.abc import Mapping
from functools import partial
from typing import Any

from .._commands import archive
from .._commands.install import host_python, put_archive, script
from .._driver import services
from .._errors import Refusal
from .._options.parsing import read_word
from .._options.tables.facts import PLATFORMS, read_expected_gpus
from .._options.tables.health_hooks import LONGEST_TIMEOUT
from .._session.session import Session
from .._system import files
from .._system.ledger import Ledger
from .._system.ledger_files import link, text_file
from . import command
from .bounded import HUNG_LOCK
from .command import METRICS_FILE, SICK, UNKNOWN, Settings
from .slurm import REFUSAL

HOOKS = "health-hooks"  # in the host's record
COMMAND = "/usr/local/sbin/gpufleet-health"
ARCHIVE = "/usr/local/lib/gpufleet/health.zip"
TIMER = "gpufleet-health.timer"
_SERVICE = "gpufleet-health.service"
_TIMER_PATH = f"{services.SYSTEM}/{TIMER}"
_SLURM_CONFS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")

# Slurm passes no arguments. It drains a node whose prolog fails, which a check without a result must not cause.
_SCRIPTS = {
    f"{COMMAND}-slurm": f"exec {COMMAND} slurm\n",
    f"{COMMAND}-prolog": f"{COMMAND} prolog\n[ $? != {SICK} ]\n",
}
# They hold no setting, so that systemd never has to reload: that can take the GPUs from running containers.
_UNITS = {
    f"{services.SYSTEM}/{_SERVICE}": text_file(f"""\
[Unit]
Description=Write the health of the GPUs for node_exporter

[Service]
Type=oneshot
ExecStart=-{COMMAND} metrics
# A process that hangs in the driver stays, and keeps later runs from starting another.
KillMode=process
"""),
    _TIMER_PATH: text_file("""\
[Unit]
Description=Write the health of the GPUs for node_exporter every minute

[Timer]
OnActiveSec=1
OnUnitInactiveSec=60
AccuracySec=1

[Install]
WantedBy=timers.target
"""),
    f"{services.SYSTEM}/timers.target.wants/{TIMER}": link(_TIMER_PATH),
}


def converge_hooks(session: Session) -> None:
    """The work of nvidia_health_hooks."""
    if not session.privileged:
        raise Refusal("Installing or removing the health check needs root.", "Set become: true.")
    if session.params["state"] == "absent":
        remove_hooks(session.ledger)
    else:
        _install(session.ledger, _read_settings(session.params))


def remove_hooks(ledger: Ledger) -> None:
    if HOOKS not in ledger.record.in_use:
        return
    for path in _SLURM_CONFS:
        if any(COMMAND in line.partition("#")[0] for line in ledger.machine.read(path).splitlines()):
            ledger.warnings.append(f"Take {COMMAND} out of {path}. Slurm drains a node whose prolog is missing.")
    _stop_metrics(ledger)
    ledger.drop_all(HOOKS)
    for path in (HUNG_LOCK, REFUSAL):
        ledger.do(files.remove, ledger.machine.path(path))


def _read_settings(params: Mapping[str, Any]) -> Settings:
    settings = Settings(**{name: params[name] for name in Settings._fields})
    if not 1 <= settings.timeout <= LONGEST_TIMEOUT:
        raise Refusal(f"nvidia_gpu_health_timeout cannot be {settings.timeout}.", f"Give 1 to {LONGEST_TIMEOUT}.")
    for variable, value in (
        ("gpufleet_health_checks", settings.checks),
        ("nvidia_gpu_health_scontrol", settings.scontrol),
    ):
        if not value:
            raise Refusal(f"{variable} is empty.", "Leave it out to get the default.")
    paths = {"nvidia_gpu_health_textfile_dir": settings.textfile_dir, "gpufleet_health_kernel_log": settings.kernel_log}
    for variable, path in paths.items():
        if path and not os.path.isabs(path):
            raise Refusal(f"{variable} cannot be {path}.", "Give an absolute path.")
    directory = settings.textfile_dir and os.path.normpath(settings.textfile_dir)
    return settings._replace(
        textfile_dir=directory,
        expected_gpus=read_expected_gpus(settings.expected_gpus),
        platform=read_word("gpufleet_platform", settings.platform, PLATFORMS),
    )


def _install(ledger: Ledger, settings: Settings) -> None:
    python = host_python(ledger, COMMAND, ARCHIVE)
    put_archive(ledger, HOOKS, ARCHIVE, command)
    ledger.put(HOOKS, COMMAND, script(f"{python} -IS", _launcher(settings)))
    for path, body in _SCRIPTS.items():
        ledger.put(HOOKS, path, script("/bin/sh", body))
    if settings.textfile_dir:
        _start_metrics(ledger, settings.textfile_dir)
    else:
        _stop_metrics(ledger)


def _launcher(settings: Settings) -> str:
    return f"""\
import sys

sys.path.insert(0, "{ARCHIVE}")
try:
    from {archive.PACKAGE}._hooks.command import Settings, main

    sys.exit(main({settings!r}))
except Exception:  # Python would exit with {SICK}, which says that the node is sick
    sys.excepthook(*sys.exc_info())
    sys.exit({UNKNOWN})
"""


def _start_metrics(ledger: Ledger, directory: str) -> None:
    wanted = ledger.record.entry(HOOKS).wanted
    if wanted.metrics != directory:
        _remove_metrics_file(ledger)
        wanted.metrics = directory
    if ledger.machine.resolve(_TIMER_PATH) == os.devnull:
        ledger.warnings.append(f"{TIMER} is masked, so no metrics are written.")
        return
    for path, file in _UNITS.items():
        ledger.put(HOOKS, path, file)
    if not services.active_units(ledger, [TIMER]):
        services.start(ledger, TIMER)


def _stop_metrics(ledger: Ledger) -> None:
    if not ledger.record.entry(HOOKS).wanted.metrics:
        return
    if services.active_units(ledger, [TIMER]):
        ledger.act(f"stop {TIMER}", partial(ledger.shell.require, "systemctl", "stop", TIMER))
        ledger.run("systemctl", "stop", _SERVICE)  # a check that is under way would write the file again
    for path in reversed(_UNITS):
        ledger.drop(HOOKS, path)
    _remove_metrics_file(ledger)


def _remove_metrics_file(ledger: Ledger) -> None:
    """node_exporter would serve its last values for ever."""
    wanted = ledger.record.entry(HOOKS).wanted
    if wanted.metrics and ledger.machine.lexists(path := f"{wanted.metrics}/{METRICS_FILE}"):
        ledger.act(f"remove {path}", partial(files.remove, ledger.machine.path(path)))
    wanted.metrics = None
