"""A whole host from the cheap sources. Installing needs no more, and never waits on nvidia-smi."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from .cuda.cudnn_search import as_we_installed
from .cuda.software_search import find_software
from .gpu.pci import read_pci
from .kernel.driver import read_driver
from .machine import Machine
from .model import Host
from .packages import read_packages
from .system import read_system, with_glibc


def read_host(machine: Machine) -> Host:
    return with_software(machine, read_without_software(machine))


def read_without_software(machine: Machine) -> Host:
    system = read_system(machine)
    gpus, nvswitch = read_pci(machine)
    packages = read_packages(machine, system) or ()
    if not system.driver_owner and any(gpu.virtualization == "vgpu" for gpu in gpus):
        system = replace(system, driver_owner="vgpu")
    driver = read_driver(machine, system, gpus, packages)
    system = with_glibc(machine, system, packages)
    return Host(system=system, gpus=gpus, nvswitch=nvswitch, driver=driver, packages=packages)


def with_software(machine: Machine, host: Host, homes: Sequence[str] = ()) -> Host:
    found = find_software(machine, host.packages, homes=homes)
    return replace(host, toolkits=found.toolkits, cudnn=as_we_installed(machine, found.cudnn))
