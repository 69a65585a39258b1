"""The host's cores in Slurm's numbering, which is hwloc's and not the kernel's."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..machine import Machine

_CPUS = "/sys/devices/system/cpu"


class Core(NamedTuple):
    """The first three are named by their lowest CPU, by which hwloc sorts them."""

    package: int
    numa_node: int
    l3_cache: int
    cpus: list[int]  # its threads, as the kernel numbers them


def cpu_list(text: str) -> list[int]:
    """From the kernel's `0-3,8`."""
    ranges = re.findall(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", text)
    return [cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)]


def read_cores(machine: Machine) -> list[Core]:
    """A core's place in the list is its number. Empty where sysfs does not tell."""
    online = cpu_list(machine.read(f"{_CPUS}/online"))
    numa_nodes = [cpu_list(machine.read(path)) for path in machine.glob("/sys/devices/system/node/node[0-9]*/cpulist")]
    numa_of = {cpu: cpus[0] for cpus in numa_nodes for cpu in cpus}
    packages: dict[str, int] = {}
    cores: list[Core] = []
    seen: set[int] = set()
    for cpu in (cpu for cpu in online if cpu not in seen):
        threads = cpu_list(machine.read(f"{_CPUS}/cpu{cpu}/topology/thread_siblings_list"))
        if not threads:
            return []
        package = packages.setdefault(machine.read(f"{_CPUS}/cpu{cpu}/topology/physical_package_id"), cpu)
        cache = cpu_list(machine.read(f"{_CPUS}/cpu{cpu}/cache/index3/shared_cpu_list")) or [package]
        cores.append(Core(package, numa_of.get(cpu, package), cache[0], threads))
        seen.update(threads)
    # A NUMA node may hold several caches, or a cache several NUMA nodes. The larger one has the lower first CPU.
    return sorted(cores, key=lambda core: (core.package, *sorted((core.numa_node, core.l3_cache)), core.cpus))
