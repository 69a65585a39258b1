"""Every CUDA toolkit, however it came. No nvcc is run: root must not run what it finds in others' directories."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Sequence
from dataclasses import replace

from .._catalog.releases import CUDA_SERIES
from .._version import agree, numbers, series, upstream
from .machine import Machine
from .model import Package
from .prefixes import conda_version, unique
from .survey_model import ToolkitFacts
from .toolkits import DEFAULT_LINK, toolkit_method, toolkit_version

_DISTRO_PACKAGE = "nvidia-cuda-toolkit"
_DISTRO_HOMES = ("/usr", "/usr/lib/nvidia-cuda-toolkit", "/usr/lib/cuda")
_CHUNK = 1 << 20
_LARGEST_NVCC = 64 * _CHUNK


def find_nvcc(machine: Machine, path: Sequence[str]) -> list[str]:
    """In the order of a search path, each as the compiler that it leads to."""
    return [_real_nvcc(machine, nvcc) for nvcc in unique(machine, (f"{directory}/nvcc" for directory in path))]


def _real_nvcc(machine: Machine, path: str) -> str:
    """Behind links, and behind the one-line scripts that stand in for them: nvcc breaks when called by a link."""
    start = machine.read_bytes(path, 4096).decode("utf-8", "replace")
    called = re.findall(r"(?<![^\s\"'])/[^\s\"'$\0]*/bin/nvcc\b", start) if start.startswith("#!") else []
    return machine.resolve(next(filter(machine.exists, called), path))


def find_toolkits(
    machine: Machine, packages: tuple[Package, ...], prefixes: Sequence[str], on_path: Sequence[str]
) -> tuple[ToolkitFacts, ...]:
    versions = {package.name: package.version for package in packages if "cuda" in package.name}
    homes = unique(machine, [*prefixes, *(os.path.dirname(os.path.dirname(nvcc)) for nvcc in on_path)])
    found = []
    if _DISTRO_PACKAGE in versions and machine.exists("/usr/bin/nvcc"):
        # 12.0.140~12.0.1-4 is nvcc's build, then the release.
        release = re.match(r"[^~-]*~([0-9.]+)", versions[_DISTRO_PACKAGE])
        version = release.group(1) if release else upstream(versions[_DISTRO_PACKAGE])
        found.append(ToolkitFacts(version, "/usr", "distro", nvcc="/usr/bin/nvcc"))
        homes = [home for home in homes if home not in _DISTRO_HOMES]
    found += [toolkit for home in homes if (toolkit := _toolkit(machine, home, versions, homes))]

    linked = [toolkit for toolkit in found if toolkit.path == machine.resolve(DEFAULT_LINK)]
    first = [toolkit for toolkit in found if toolkit.nvcc and _real_nvcc(machine, toolkit.nvcc) in on_path[:1]]
    default = next(iter(linked + first), None)
    found = [replace(toolkit, default=toolkit is default, max_gcc=_max_gcc(machine, toolkit)) for toolkit in found]
    return tuple(sorted(found, key=lambda toolkit: (numbers(toolkit.version or ""), toolkit.path)))


def _toolkit(machine: Machine, home: str, versions: dict[str, str], homes: list[str]) -> ToolkitFacts | None:
    nvcc = f"{home}/bin/nvcc" if machine.exists(f"{home}/bin/nvcc") else None
    owner = os.path.dirname(os.path.dirname(_real_nvcc(machine, nvcc))) if nvcc else home
    if owner != home and owner in homes and not machine.exists(f"{home}/include/cuda.h"):
        return None  # only a way to another toolkit's compiler
    runtimes = machine.glob(glob.escape(home) + "/lib*/libcudart.so.*")
    if not nvcc and not runtimes:
        return None
    by_conda = conda_version(machine, home, "cuda-toolkit", "cuda", "cudatoolkit")
    if by_conda or conda_version(machine, home, "cuda-nvcc", "cuda-nvcc-tools"):
        # The components' own numbers agree with the release's only as far as the series.
        component = conda_version(machine, home, "cuda-version", "cuda-nvcc", "cuda-nvcc-tools")
        return ToolkitFacts(by_conda or series(component or ""), home, "conda", nvcc=nvcc)
    if not nvcc and not any(machine.exists(f"{home}/{name}") for name in ("version.json", "version.txt")):
        return None  # a program's own copy of the runtime
    version = toolkit_version(machine, home, versions) or _built_series(machine, home, runtimes)
    packaged = any(
        name.startswith("cuda-cudart-") and home == "/usr/local/cuda-" + ".".join(name.split("-")[-2:])
        for name in versions
    )
    method = toolkit_method(machine, home, versions) or ("package" if packaged else "archive")
    return ToolkitFacts(version, home, method, nvcc=nvcc)


def _built_series(machine: Machine, home: str, runtimes: list[str]) -> str | None:
    """From the runtime's file name, else from the text that `nvcc --version` would print."""
    for path in runtimes:
        if found := re.search(r"\.so\.([0-9]+\.[0-9]+)\.[0-9]+$", path):
            return found.group(1)
    for offset in range(0, _LARGEST_NVCC, _CHUNK):
        chunk = machine.read_bytes(f"{home}/bin/nvcc", _CHUNK + 100, offset)
        if banner := re.search(rb"release ([0-9]+\.[0-9]+), V", chunk):
            return banner.group(1).decode()
        if len(chunk) <= _CHUNK:
            break
    named = re.search(r"cuda[-_/]?([0-9]{1,2}\.[0-9](?:\.[0-9]+)?)$", home, re.IGNORECASE)
    return named.group(1) if named else None


def _max_gcc(machine: Machine, toolkit: ToolkitFacts) -> int | None:
    """The toolkit's own header decides, and knows releases that the catalog does not."""
    home = glob.escape(toolkit.path)
    headers = machine.glob(f"{home}/include/crt/host_config.h") or machine.glob(f"{home}/targets/*/include/crt/host_c*")
    for header in headers:
        if found := re.search(r"gcc versions later than ([0-9]+)", machine.read(header)):
            return int(found.group(1))
    return next((row.max_gcc for row in CUDA_SERIES if toolkit.version and agree(row.version, toolkit.version)), None)
