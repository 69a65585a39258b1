"""CDI specifications, which tell a container engine what to mount for a GPU."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass

from .machine import Machine

_DRIVER_FILE = re.compile(r"\.so\.[0-9]{3}\.[0-9.]+$")
_KIND = re.compile(r"""\bkind"?\s*:\s*["']?([\w./-]+)""")
# YAML and JSON alike, as hosts have no YAML parser: an entry begins at a dash or a brace.
_ENTRY_START = re.compile(r"^[ \t]*- |[{}]", re.MULTILINE)
_FIELD = re.compile(r"""(?:^|,)[ \t]*"?(hostPath|path|major|minor)"?[ \t]*:[ \t]*("[^"\n]*"|'[^'\n]*'|[^\n,]*)""", re.M)
_COMMENT = re.compile(r'("[^"\n]*")|(?:^|[ \t])#.*', re.MULTILINE)
_NAME = re.compile(r"""\bname"?[ \t]*:[ \t]*["']?([\w.:-]+)""")
_MIG_DEVICE = "/dev/nvidia-caps/nvidia-cap"
_CAPABILITIES = "/proc/driver/nvidia/capabilities"


@dataclass(frozen=True)
class HostFile:
    """A mount, a device file or a hook's program."""

    path: str
    numbers: tuple[int, int] | None = None  # a device's, where the specification has them


def _without_comments(machine: Machine, spec: str) -> str:
    return _COMMENT.sub(r"\1", machine.read(spec))


def _devices(machine: Machine, spec: str) -> set[str]:
    return set(_NAME.findall(_without_comments(machine, spec)))


def adds_devices(machine: Machine, spec: str) -> bool:
    """Whether it extends a generated specification beside it. An engine drops devices that two of them define."""
    beside = (path for path in _specs_in(machine, os.path.dirname(spec)) if is_for_gpus(machine, path))
    return "all" not in _devices(machine, spec) and any("all" in _devices(machine, path) for path in beside)


def host_files(machine: Machine, spec: str) -> Iterator[HostFile]:
    for entry in _ENTRY_START.split(_without_comments(machine, spec)):
        fields = {key: value.strip().strip("\"'") for key, value in _FIELD.findall(entry)}
        path = (fields.get("hostPath") or fields.get("path", "")).replace("\\/", "/")
        numbers = re.fullmatch(r"([1-9][0-9]{0,8}) ([0-9]{1,9})", f"{fields.get('major')} {fields.get('minor', 0)}")
        if path.startswith("/") and "\0" not in path:
            yield HostFile(path, (int(numbers[1]), int(numbers[2])) if numbers else None)


def driver_files(machine: Machine, spec: str) -> list[str]:
    return [file.path for file in host_files(machine, spec) if _DRIVER_FILE.search(file.path)]


def is_stale(machine: Machine, spec: str) -> bool:
    """It names a file or a MIG instance that is gone, or a device by a number that it no longer has."""
    if not is_for_gpus(machine, spec):  # a plugin's own may name what only that plugin sees
        return not all(map(machine.exists, driver_files(machine, spec)))
    files = set(host_files(machine, spec))
    if not machine.exists("/proc/driver/nvidia/version") and not machine.exists("/dev/dxg"):
        # These come with the loaded driver.
        files = {file for file in files if not file.path.startswith(("/dev/", "/run/", "/var/run/"))}
    named = _mig_devices(files)
    if named and machine.exists(_CAPABILITIES) and not named <= _mig_instances(machine):
        return True
    return any(_has_changed(machine, file) for file in files)


def lacks_mig_instances(machine: Machine, spec: str) -> bool:
    return not _mig_instances(machine) <= _mig_devices(set(host_files(machine, spec)))


def _mig_devices(files: set[HostFile]) -> set[str]:
    """The MIG device files, except the first two, which are for configuring and monitoring MIG."""
    return {file.path for file in files if file.path.startswith(_MIG_DEVICE)} - {f"{_MIG_DEVICE}1", f"{_MIG_DEVICE}2"}


def _mig_instances(machine: Machine) -> set[str]:
    """The device files of the instances that have a compute instance. /dev also keeps those of deleted ones."""
    compute = machine.glob(f"{_CAPABILITIES}/gpu*/mig/gi*/ci*/access")
    texts = map(machine.read, {*compute, *(f"{path.rsplit('/', 2)[0]}/access" for path in compute)})
    return {_MIG_DEVICE + minor for text in texts for minor in re.findall(r"DeviceFileMinor: *([0-9]+)", text)}


def _has_changed(machine: Machine, file: HostFile) -> bool:
    try:
        found = os.stat(machine.root + file.path)
    except (FileNotFoundError, NotADirectoryError):
        return True
    except (OSError, ValueError):  # as where this user may not look
        return False
    is_device = stat.S_ISCHR(found.st_mode) or stat.S_ISBLK(found.st_mode)
    return is_device and file.numbers not in (None, (os.major(found.st_rdev), os.minor(found.st_rdev)))


def is_for_gpus(machine: Machine, spec: str) -> bool:
    """Whether it is of the kind that `nvidia-ctk cdi generate` makes. Kubernetes' plugins look after their own."""
    return "nvidia.com/gpu" in _KIND.findall(_without_comments(machine, spec))


def _specs_in(machine: Machine, folder: str) -> list[str]:
    return [path for path in machine.glob(f"{folder}/*") if path.endswith((".yaml", ".json"))]


def all_specs(machine: Machine) -> list[str]:
    return [*_specs_in(machine, "/etc/cdi"), *_specs_in(machine, "/run/cdi")]


def gpu_specs(machine: Machine) -> list[str]:
    return [path for path in all_specs(machine) if is_for_gpus(machine, path)]


def stale_specs(machine: Machine) -> tuple[str, ...]:
    """For the same device, a specification under /run wins over one under /etc."""
    ours = gpu_specs(machine)
    winning = [_devices(machine, path) for path in ours if path.startswith("/run/")]

    def is_overruled(path: str) -> bool:
        if not winning or not path.startswith("/etc/"):
            return False
        devices = _devices(machine, path)
        return path not in ours or "all" in devices or not devices.difference(*winning)

    named = [path for path in all_specs(machine) if path in ours or "nvidia" in os.path.basename(path)]
    return tuple(path for path in named if not is_overruled(path) and is_stale(machine, path))
