"""Which of DCGM's packages a host needs, and their install."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable

from .._catalog.releases import MINOR_COMPATIBILITY_DRIVER, driver_reaches
from .._containers.engines import gpu_containers
from .._errors import Refusal
from .._formats.install_record import Wanted
from .._options.parsing import AUTO
from .._packages.holds import release_holds, with_hold_plugin
from .._packages.installer import Installer
from .._packages.manager import Manager
from .._packages.transactions import finish_install, hold_packages, install_packages, resumed
from .._plan.hardware import Target
from .._plan.transaction import Request, Rules
from .._probe.dcgm import CORE, EXPORTER, STEM
from .._version import numbers, starts_with, upstream

DCGM, DCGM_EXPORTER = "dcgm", "dcgm-exporter"  # in the host's record
_FOUR = f"{STEM}-4-"
_TURING = (7, 5)  # CUDA 13 runs nothing on older GPUs


def cuda_majors(driver: str, targets: Iterable[Target]) -> list[int]:
    """The driver's, and 12 as well for GPUs that a driver of CUDA 13 still runs and CUDA 13 does not."""
    newest = max(
        (cuda for cuda, floor in MINOR_COMPATIBILITY_DRIVER.items() if driver_reaches(driver, floor)), default=0
    )
    if not newest:
        raise Refusal(f"DCGM 4 has no build for driver {driver}.", "Upgrade the driver, or set gpufleet_dcgm: false.")
    is_old = any(target.known and numbers(target.generation.capability) < _TURING for target in targets)
    return [12, newest] if is_old and newest > 12 else [newest]


def needed(majors: Iterable[int]) -> list[str]:
    return [CORE, *(f"{_FOUR}cuda{cuda}" for cuda in majors)]


def find_dcgm(
    manager: Manager, version: str, majors: Collection[int], have: Collection[str], kept: str = ""
) -> Request:
    """All parts at one version: `kept` if it has them, or else the newest. The proprietary ones add metrics."""
    extras = [f"{_FOUR}proprietary", *(f"{_FOUR}proprietary-cuda{cuda}" for cuda in majors)]
    names = [*needed(majors), *extras, *sorted(name for name in have if name.startswith(_FOUR))]
    return _find(manager, "DCGM", version, needed(majors), names, kept)


def find_exporter(manager: Manager, version: str) -> Request:
    return _find(manager, "DCGM's exporter", version, [EXPORTER], [EXPORTER])


def _find(manager: Manager, title: str, version: str, required: list[str], names: list[str], kept: str = "") -> Request:
    manager.index("nvidia")
    index = manager.versions(names)
    builds = set.intersection(*({row.version for row in index if row.name == name} for name in required))
    offered = sorted(builds, key=lambda build: (numbers(upstream(build)), build), reverse=True)
    fitting = [build for build in offered if starts_with(upstream(build), version)]
    if not fitting:
        others = ", ".join(dict.fromkeys(map(upstream, offered[:5])))
        raise Refusal(
            f"The repository has no {title}{'' if version == AUTO else f' {version}'} with {required[-1]}.",
            f"Ask for one of {others}." if others else "Put that package on the mirror, or set gpufleet_dcgm: false.",
        )
    build = next((build for build in fitting if upstream(build) == kept), fitting[0])
    versions = {name: build for name in names if any((row.name, row.version) == (name, build) for row in index)}
    return Request(versions, pins=versions, moves_held=True)


def installed(installer: Installer) -> dict[str, str]:
    rows = (row for row in installer.packages if row.name.startswith(STEM) and row.configured)
    return {row.name: upstream(row.version) for row in rows}


def lacks(installer: Installer, component: str, names: list[str], version: str) -> bool:
    have = installed(installer)
    is_met = all(name in have and starts_with(have[name], version) for name in names)
    return not is_met or installer.ledger.record.unfinished(component)


def require_no_gpu_containers(installer: Installer) -> None:
    """A new or changed unit makes systemd reload, which can take the GPUs from running containers."""
    if not installer.drains_first and (users := gpu_containers(installer.machine)):
        raise Refusal(f"Changing DCGM reloads systemd, which may take the GPUs from {users}.", "Drain the node first.")


def install(installer: Installer, component: str, request: Request, before: Callable[[], None] | None = None) -> None:
    require_no_gpu_containers(installer)
    roots, version = list(request.install), upstream(next(iter(request.pins.values())))
    wanted = Wanted(version=version)
    request = resumed(installer, component, wanted, request)
    changes = installer.simulate(request, Rules(f"Installing {roots[0]} {version}"))
    install_packages(installer, component, request, changes, wanted=wanted, roots=roots, before=before)


def ensure_dcgm_packages(installer: Installer, version: str, majors: Collection[int]) -> bool:
    """Returns whether it has installed any. The install counts as unfinished until `settle`."""
    if not lacks(installer, DCGM, needed(majors), version):
        return False
    if STEM in installer.names:
        command = installer.system.package_manager.command
        fix = f"Run `{command} remove {STEM}`, then run again."
        raise Refusal(f"DCGM {installed(installer).get(STEM)} is installed, and conflicts with DCGM 4.", fix)
    request = find_dcgm(installer.manager, version, majors, installer.names, installed(installer).get(CORE, ""))
    install(installer, DCGM, request if version == AUTO else with_hold_plugin(installer, request))
    return True


def settle(installer: Installer, component: str, version: str) -> None:
    """Only a named version is held, so that security updates arrive otherwise."""
    if version == AUTO:
        release_holds(installer, component)
    else:
        start = _FOUR if component == DCGM else EXPORTER
        hold_packages(installer, component, {name for name in installer.names if name.startswith(start)})
    finish_install(installer, component)
