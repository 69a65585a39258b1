"""CDI specifications, which tell a container engine what to mount for a GPU."""

from __future__ import annotations

import re

from .machine import Machine

_DRIVER_FILE = re.compile(r"""hostPath"?:\s*["']?(/[^\s"',]*\.so\.[0-9]{3}\.[0-9.]+)""")
_KIND = re.compile(r"""\bkind"?:\s*["']?nvidia\.com/gpu(?![\w.-])""")


def driver_files(machine: Machine, spec: str) -> list[str]:
    return _DRIVER_FILE.findall(machine.read(spec))


def is_stale(machine: Machine, spec: str) -> bool:
    return not all(map(machine.exists, driver_files(machine, spec)))


def gpu_specs(machine: Machine) -> list[str]:
    """Those of the kind that `nvidia-ctk cdi generate` makes. Kubernetes' plugins look after their own."""
    paths = [*machine.glob("/etc/cdi/*"), *machine.glob("/run/cdi/*")]
    return [path for path in paths if path.endswith((".yaml", ".json")) and _KIND.search(machine.read(path))]
