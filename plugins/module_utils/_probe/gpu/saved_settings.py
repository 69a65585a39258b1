"""The GPU settings that were saved for a reload or a reboot, and which of them are not back."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from ..._errors import Refusal
from ..._stored import DAMAGE, dump_stored, from_stored, load_stored
from ..machine import Machine
from . import mig
from .gpu_settings import SETTINGS, Reading, read_settings
from .pci import driven_gpus, read_pci

PATH = "/var/lib/gpufleet/gpu-settings.json"
FORMAT = 1


@dataclass(frozen=True)
class SavedGpu:
    uuid: str  # empty in the journals of earlier releases, which know a GPU by its place
    bus_id: str
    values: dict[str, str] = field(default_factory=dict)
    layout: list[list[Any]] | None = None  # None: MIG is off
    mig_uuids: list[str] = field(default_factory=list)

    def among(self, gpus: Iterable[Reading]) -> Reading | None:
        same = (gpu for gpu in gpus if gpu.uuid == self.uuid or (not self.uuid and gpu.bus_id == self.bus_id))
        return next(same, None)

    def __str__(self) -> str:
        parts = [row.describe(self.values[name]) for name, row in SETTINGS.items() if name in self.values]
        if self.layout is not None:
            parts.append(f"MIG mode with {len(self.layout)} GPU instance{'s' * (len(self.layout) != 1)}")
        return ", ".join(parts)


@dataclass(frozen=True)
class Saved:
    gpus: list[SavedGpu]
    load: str = ""  # the `current_load` that still has them. Empty once we have begun to unload

    def dumps(self) -> str:
        return dump_stored(FORMAT, asdict(self), sort_keys=True)


def current_load(machine: Machine) -> str:
    """Changes with a reboot, and with a reload that brings another module or other parameters."""
    paths = ("/proc/sys/kernel/random/boot_id", "/proc/driver/nvidia/version", "/proc/driver/nvidia/params")
    return hashlib.sha256("\n".join(map(machine.read, paths)).encode()).hexdigest()


def require_valid(gpus: Iterable[SavedGpu]) -> None:
    """Raises one of DAMAGE. What passes is fit for nvidia-smi's command line."""
    for gpu in gpus:
        numbers = [number for profile, start, computes in gpu.layout or () for number in (profile, start, *computes)]
        valid = all(SETTINGS[name].accepts(value) for name, value in gpu.values.items())
        if not valid or not all(isinstance(number, int) and number >= 0 for number in numbers):
            raise ValueError(f"a setting of GPU {gpu.bus_id} has no valid value")


def read_saved(machine: Machine) -> Saved | None:
    if not machine.exists(PATH):
        return None
    try:
        stored = load_stored(machine.read(PATH), PATH, FORMAT)
        saved = from_stored(Saved, {key: stored[key] for key in ("gpus", "load")})
        require_valid(saved.gpus)
        return saved
    except DAMAGE as error:
        raise Refusal(
            f"The saved GPU settings in {PATH} are damaged ({error}).",
            "Check the settings with `nvidia-smi -q` and set those that are missing. Then delete the file.",
        ) from error


def read_now(machine: Machine) -> list[Reading]:
    return read_settings(machine, driven_gpus(machine))


def with_later_changes(saved: Sequence[SavedGpu], now: Sequence[Reading]) -> list[SavedGpu]:
    """A reload leaves only defaults. So any other value is one that the site has set since, and it counts."""
    gpus = list(saved)
    gpus += [SavedGpu(gpu.uuid, gpu.bus_id) for gpu in now if not any(row.among([gpu]) for row in saved)]
    for index, row in enumerate(gpus):
        if gpu := row.among(now):
            later = {name: value for name, value in gpu.values.items() if gpu.defaults.get(name, value) != value}
            gpus[index] = row = replace(row, values={**row.values, **later})
            if gpu.layout and not gpu.mig_ends and not mig.is_part_of(gpu.layout, row.layout or []):
                gpus[index] = replace(row, layout=gpu.layout, mig_uuids=list(gpu.mig_uuids))
    return [row for row in gpus if row.values or row.layout is not None]


def is_gone(machine: Machine, row: SavedGpu, now: Sequence[Reading]) -> bool:
    """Whether the GPU was taken out, exchanged or given to a guest. One that only does not answer is still here."""
    here = {gpu.pci_bus_id for gpu in read_pci(machine)[0] if gpu.kernel_driver != "vfio-pci"}
    return not row.among(now) and row.bus_id not in here - {gpu.bus_id for gpu in now}


def missing(machine: Machine, saved: Sequence[SavedGpu], now: Sequence[Reading]) -> list[SavedGpu]:
    """The saved settings that the GPUs do not show."""
    lacking = []
    for row in (row for row in saved if not is_gone(machine, row, now)):
        gpu = row.among(now) or Reading("", "", {}, {})
        values = {name: value for name, value in row.values.items() if gpu.values.get(name) != value}
        layout = None if gpu.layout == row.layout else row.layout
        if values or layout is not None:
            lacking.append(replace(row, bus_id=gpu.bus_id or row.bus_id, values=values, layout=layout))
    return lacking


def describe(gpus: Iterable[SavedGpu]) -> str:
    """GPU 0000:18:00.0, 0000:25:00.0: power limit 400 W"""
    places: dict[str, list[str]] = {}
    for gpu in gpus:
        places.setdefault(str(gpu), []).append(gpu.bus_id)
    return "; ".join(f"GPU {', '.join(bus_ids)}: {settings}" for settings, bus_ids in places.items())


def lost_settings(machine: Machine) -> str | None:
    """For the diagnosis of a loaded driver."""
    try:
        saved = read_saved(machine)
    except Refusal:
        return "the file that holds them cannot be read"
    if saved is None or not saved.gpus or saved.load == current_load(machine):
        return None
    now = read_now(machine)
    return describe(missing(machine, with_later_changes(saved.gpus, now), now)) or None
