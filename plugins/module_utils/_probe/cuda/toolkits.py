"""What the files and packages of one toolkit say about it."""

from __future__ import annotations

import glob
import json
import re
from contextlib import suppress

from ..._stored import DAMAGE
from ..._version import numbers, upstream
from ..kernel.driver import read_loaded
from ..machine import Machine

DEFAULT_LINK = "/usr/local/cuda"


def _packaged_series(home: str) -> str | None:
    found = re.fullmatch(r"/usr/local/cuda-([0-9]+\.[0-9]+)", home)
    return found.group(1) if found else None


def meta_version(home: str, versions: dict[str, str]) -> str | None:
    """Meta packages carry the release; their components have numbers of their own."""
    suffix = (_packaged_series(home) or "").replace(".", "-")
    metas = (f"cuda-{part}-{suffix}" for part in ("toolkit", "compiler", "libraries"))
    return next((upstream(versions[name]) for name in metas if name in versions), None)


def toolkit_version(machine: Machine, home: str, versions: dict[str, str]) -> str | None:
    if known := meta_version(home, versions):
        return known
    with suppress(*DAMAGE):
        release = str(json.loads(machine.read(f"{home}/version.json"))["cuda"]["version"])
        if re.fullmatch(r"[0-9]+(\.[0-9]+)+", release):
            return re.sub(r"\.[0-9]{8}$", "", release)  # some releases put a date in the third place
    if found := re.search(r"CUDA Version ([0-9]+(?:\.[0-9]+)+)", machine.read(f"{home}/version.txt")):
        return found.group(1)
    return header_series(machine, home) or _packaged_series(home)


def header_series(machine: Machine, home: str) -> str | None:
    found = re.search(r"#define CUDA_VERSION\s+([0-9]{1,9})\b", machine.read(f"{home}/include/cuda.h"))
    return f"{int(found.group(1)) // 1000}.{int(found.group(1)) % 1000 // 10}" if found else None


def toolkit_method(machine: Machine, home: str, versions: dict[str, str]) -> str:
    suffix = (_packaged_series(home) or "").replace(".", "-")
    packages = [name for name in versions if suffix and name.endswith(f"-{suffix}")]
    if f"cuda-nvcc-{suffix}" in packages or meta_version(home, versions):
        return "package"
    if machine.exists(f"{home}/conda-meta"):
        return "conda"
    old_uninstaller = machine.glob(glob.escape(home) + "/bin/uninstall_cuda_*.pl")  # up to CUDA 10.0
    if old_uninstaller or machine.exists(f"{home}/bin/cuda-uninstaller"):
        return "runfile"
    return "package" if any(name.startswith("cuda-cudart-") for name in packages) else "archive"


def has_compat(machine: Machine, home: str) -> bool:
    """Whether its cuda-compat is newer than the loaded driver. An older one would only fail."""
    loaded = read_loaded(machine)
    libraries = machine.glob(f"{glob.escape(home)}/compat/libcuda.so.*.*")
    running = numbers(loaded.version or "") if loaded else None
    return running is not None and any(numbers(path.rpartition(".so.")[2]) > running for path in libraries)
