"""The package database."""

from __future__ import annotations

from .._catalog.systems import OperatingSystem, similar_system
from .machine import Machine
from .model import Package, System

_DPKG_FORMAT = "${Package}\t${Version}\t${Maintainer}\t${db:Status-Status}\t${db:Status-Want}\n"
_RPM_FORMAT = "%{NAME}\t%|EPOCH?{%{EPOCH}:}|%{VERSION}-%{RELEASE}\t%{VENDOR}\tinstalled\n"


def traits_of(machine: Machine, system: System) -> OperatingSystem:
    return system.row or similar_system(system.distribution, machine.exists("/var/lib/dpkg/status"), system.release)


def read_packages(machine: Machine, system: System) -> tuple[Package, ...] | None:
    """None where the database gave no answer."""
    if traits_of(machine, system).uses_rpm:
        output = machine.run("rpm", "--query", "--all", "--nodigest", "--nosignature", "--queryformat", _RPM_FORMAT)
    else:
        output = machine.run("dpkg-query", "--show", "--showformat", _DPKG_FORMAT)
    if output is None or output.status != 0:
        return None
    rows = (line.split("\t") for line in output.text.splitlines())
    return tuple(
        Package(row[0], row[1].removeprefix("0:"), row[2], row[3] == "installed", row[4:] == ["hold"])
        for row in rows
        if len(row) in (4, 5) and row[3] not in ("not-installed", "config-files")
    )
