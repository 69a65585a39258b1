"""What is set on each GPU now, in the form in which settings are requested, compared and stored."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._driver import gpu_settings
from .._options.gpu_settings import COMPUTE_MODE, DEFAULT, ECC, GPU_CLOCKS, MEMORY_CLOCKS, MIG, OFF, POWER_LIMIT
from .._plan.mig_layout import as_written, device_names, with_whole_instances
from .._probe.gpu.gpu_settings import SETTINGS, Reading
from .._probe.gpu.mig import WHOLE, Layout
from .._probe.gpu.mig_profiles import Profile, read_profiles
from .._probe.gpu.pci import driven_gpus
from .._probe.machine import Machine
from .._stored import CANNOT_READ, load_stored

Values = dict[str, str]  # by setting
Targets = dict[str, Values]  # by UUID

ON = "on"  # MIG's value is OFF, or this with a word for each GPU instance: `on 9:4 19:0 14:2:0+0`
CLOCKS = (GPU_CLOCKS, MEMORY_CLOCKS)
LOCKED_CLOCKS = "/run/gpufleet-clocks.json"  # the driver does not tell them
_CLOCK_RANGE = rf"{DEFAULT}|[0-9]{{1,5}},[0-9]{{1,5}}"
# In the order in which they are set, since turning MIG on can reset a GPU. What matches is fit for a command line.
FORMS = {
    MIG: rf"{OFF}|{ON}( [0-9]{{1,4}}:[0-9]{{1,4}}(:([0-9]{{1,4}}(\+[0-9]{{1,4}})*)?)?)*",
    ECC: r"[01]",
    POWER_LIMIT: r"[0-9]{1,6}(\.[0-9]{1,3})?",
    COMPUTE_MODE: r"[023]",
    GPU_CLOCKS: _CLOCK_RANGE,
    MEMORY_CLOCKS: _CLOCK_RANGE,
}


def are_valid(values: Values) -> bool:
    return all(name in FORMS and re.fullmatch(FORMS[name], value) for name, value in values.items())


def mig_value(layout: Layout) -> str:
    words = (
        f"{profile}:{start}" + ("" if computes == [WHOLE] else f":{'+'.join(map(str, computes))}")
        for profile, start, computes in layout
    )
    return " ".join([ON, *words])


def layout_of(value: str) -> Layout:
    rows = (word.split(":") for word in value.split()[1:])
    return [
        [int(profile), int(start), [int(part) for part in rest[0].split("+") if part] if rest else [WHOLE]]
        for profile, start, *rest in rows
    ]


@dataclass(frozen=True)
class Gpu:
    index: int
    reading: Reading
    values: Values  # without those that it does not have. A mode that waits for a reboot counts as set
    waiting: tuple[str, ...]  # such modes
    profiles: list[Profile]

    @property
    def uuid(self) -> str:
        return self.reading.uuid

    @property
    def model(self) -> str:
        return self.reading.details.get("model", "")

    def __str__(self) -> str:
        return f"GPU {self.index} ({self.model})"

    def lacks(self, wanted: Values) -> Values:
        lacking = {name: wanted[name] for name in FORMS if name in wanted and self.values.get(name) != wanted[name]}
        if MIG in self.waiting and self.values[MIG] == ON and lacking.get(MIG, OFF) != OFF:
            del lacking[MIG]  # the instances come with the mode
        return lacking

    def devices(self, value: str) -> list[str] | None:
        """The profile of each device that this value of MIG gives it. None: MIG is off."""
        return None if value == OFF else device_names(layout_of(value), self.profiles)

    def describe(self, name: str, value: str) -> str:
        if name == MIG:
            return f"MIG {as_written(names)}" if (names := self.devices(value)) else f"MIG {value.split()[0]}"
        if name == ECC:
            return f"ECC {ON if value == '1' else OFF}"
        if name in CLOCKS:
            span = "unlocked" if value == DEFAULT else f"{' to '.join(dict.fromkeys(value.split(',')))} MHz"
            return f"{'GPU' if name == GPU_CLOCKS else 'memory'} clock {span}"
        return SETTINGS[name].describe(value)


def locked_clocks(machine: Machine) -> Targets:
    try:
        stored = load_stored(machine.read(LOCKED_CLOCKS), LOCKED_CLOCKS, 1)["gpus"]
        return {uuid: values for uuid, values in stored.items() if are_valid(values)}
    except CANNOT_READ:
        return {}


class GpuReader:
    """Asks once for the MIG profiles of each model."""

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._profiles: dict[str, list[Profile]] = {}
        self.silent: list[str] = []  # the bus ids of the GPUs that did not answer the last time

    def read(self) -> list[Gpu]:
        readings, clocks = {row.bus_id: row for row in gpu_settings.read(self._machine)}, locked_clocks(self._machine)
        places = sorted({*driven_gpus(self._machine), *readings})
        self.silent = [place for place in places if place not in readings or _hides_layout(readings[place])]
        return [self._gpu(at, readings[place], clocks) for at, place in enumerate(places) if place not in self.silent]

    def _gpu(self, index: int, reading: Reading, clocks: Targets) -> Gpu:
        details, model, waiting = reading.details, reading.details.get("model", ""), []
        values = {name: reading.values[name] for name in (POWER_LIMIT, COMPUTE_MODE) if name in reading.values}
        values.update({name: clocks.get(reading.uuid, {}).get(name, DEFAULT) for name in CLOCKS})
        for name in (name for name in (MIG, ECC) if name in details):
            coming = details.get(f"pending_{name}", details[name])
            waiting += [name] if coming != details[name] else []
            values[name] = {MIG: (OFF, ON), ECC: ("0", "1")}[name][coming == "Enabled"]
        if MIG in values and not self._profiles.get(model):
            self._profiles[model] = read_profiles(self._machine.within(gpu_settings.PATIENCE), reading.uuid)
        profiles = self._profiles.get(model, [])
        if values.get(MIG) == ON:
            values[MIG] = mig_value(with_whole_instances(reading.layout or [], profiles))
        return Gpu(index, reading, values, tuple(waiting), profiles)


def _hides_layout(reading: Reading) -> bool:
    return reading.mig_mode and reading.layout is None
