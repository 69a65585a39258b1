"""The gcc that nvcc works with. The system's own stays the default for everything else."""

from __future__ import annotations

import re

from ..._packages.transactions import install_request
from ..._plan.transaction import Request
from ..._probe.machine import Machine
from ..._session.session import Session


def newest_gcc(session: Session, series: str) -> int:
    """The newest gcc that this toolkit's nvcc accepts. 0 where the catalog does not know."""
    return next((row.max_gcc for row in session.catalog.toolkits if row.version == series), None) or 0


def _system_gcc(machine: Machine) -> int | None:
    if not (program := machine.which("g++")):
        return None
    found = re.search(r"g\+\+-([0-9]+)$", machine.resolve(program))
    output = None if found else machine.run("g++", "-dumpversion")
    found = found or re.match(r"([0-9]+)", output.text if output else "")
    return int(found.group(1)) if found else None


def _versioned(machine: Machine, limit: int) -> dict[str, str]:
    for version in range(limit, 4, -1):
        for pattern in (f"/usr/bin/{{}}-{version}", f"/opt/rh/gcc-toolset-{version}/root/usr/bin/{{}}"):
            if machine.exists(pattern.format("gcc")) and machine.exists(pattern.format("g++")):
                return {name: pattern.format(name) for name in ("gcc", "g++")}
    return {}


def ensure_compiler(session: Session, component: str, series: str, fresh: bool) -> dict[str, str]:
    """Returns the gcc and g++ for this toolkit alone, where the system's will not do.

    Packages are looked for only with a `fresh` toolkit, so that a host that has none stays off the network later.
    """
    present, limit = _system_gcc(session.machine), newest_gcc(session, series)
    coming = present or session.system.gcc
    too_new = bool(limit and coming and coming > limit)
    if not too_new and present:
        return {}
    if too_new and (own := _versioned(session.machine, limit)):
        return own
    if fresh and session.privileged and session.system.has_packages:
        installer = session.installer
        older = [f"g++-{version}" for version in range(limit, 4, -1)]
        wanted = older if too_new else [session.system.cxx_package]
        if not too_new and wanted[0] in installer.names:  # in a dry run, it comes with the toolkit's packages
            return {}
        offered = {row.name for row in installer.manager.index(None)}
        if name := next((name for name in wanted if name in offered), None):
            install_request(installer, component, Request({name: None}, source="distro"), name)
            return {tool: f"/usr/bin/{tool}{name.removeprefix('g++')}" for tool in ("gcc", "g++")} if too_new else {}
    bound = f" {limit} or older" if too_new else ""
    session.ledger.warnings.append(f"The nvcc of CUDA {series} needs gcc and g++{bound}. Install them, then run again.")
    return {}
