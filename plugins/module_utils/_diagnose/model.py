"""A diagnosis, and the wording that diagnoses share."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from .._probe.model import Gpu
from .._probe.survey_model import Survey

ERROR = "error"  # GPU work fails now
WARNING = "warning"  # it fails for some programs, or will after the next boot
INFO = "info"
SEVERITIES = (ERROR, WARNING, INFO)

# The least that cures a problem on this host. Programs decide by this, and people read the fix.
NOTHING = "nothing"  # it clears by itself, or does no harm
REINSTALL = "reinstall"  # provision, with the versions that are installed: it restores files, builds and loads
RESTART = "restart"  # of Fabric Manager
RESET = "reset"  # of the GPU
REBOOT = "reboot"
HARDWARE = "hardware"
PERSON = "person"  # someone has to decide, or to change what the site has set
CURES = (NOTHING, REINSTALL, RESTART, RESET, REBOOT, HARDWARE, PERSON)


@dataclass(frozen=True)
class Problem:
    code: str
    severity: str
    message: str
    fix: str
    cure: str = PERSON
    gpus: tuple[str, ...] = ()  # the bus ids of those that it is about


def run_provision(how: str) -> str:
    return f"Run the playbook gpufleet.nvidia.provision{how}."


def may_manage_driver(survey: Survey) -> bool:
    """provision leaves alone a driver that is not the host's own, and that of a system without a row."""
    return survey.system.platform == "linux" and not survey.system.driver_owner and survey.system.row is not None


def can_provision(survey: Survey) -> bool:
    return may_manage_driver(survey) and bool(survey.driver.source)


def provision_or(survey: Survey, effect: str, by_hand: str) -> str:
    """The fix for a problem of the driver."""
    return f"{run_provision(f', which {effect}')} Or by hand: {by_hand}" if can_provision(survey) else by_hand


def bus_ids(gpus: Iterable[Gpu]) -> tuple[str, ...]:
    return tuple(gpu.pci_bus_id for gpu in gpus if gpu.pci_bus_id)


def describe(gpus: Iterable[Gpu]) -> str:
    """Tesla T4 (0000:3b:00.0, 0000:5e:00.0)"""
    by_name: dict[str, list[str]] = {}
    for gpu in gpus:
        by_name.setdefault(gpu.name or "GPU", []).append(gpu.pci_bus_id or "integrated")
    return " and ".join(f"{name} ({', '.join(places)})" for name, places in by_name.items())
