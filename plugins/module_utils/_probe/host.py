"""A whole host from the cheap sources. Installing needs no more, and never waits on nvidia-smi."""

from __future__ import annotations

from collections.abc import Sequence

from .cudnn import read_cudnn
from .driver import read_driver
from .machine import Machine
from .model import Host
from .packages import read_packages
from .pci import read_pci
from .system import read_system
from .toolkits import read_toolkits


def read_host(machine: Machine, search_paths: Sequence[str] = ()) -> Host:
    system = read_system(machine)
    gpus, nvswitch = read_pci(machine)
    packages = read_packages(machine, system) or ()
    toolkits = read_toolkits(machine, packages, search_paths)
    return Host(
        system=system,
        gpus=gpus,
        nvswitch=nvswitch,
        driver=read_driver(machine, system, gpus, packages),
        toolkits=toolkits,
        cudnn=read_cudnn(machine, packages, toolkits),
        packages=packages,
    )
