"""What a site can set on a GPU, nvidia-smi shows, and a reload of the driver loses."""

from __future__ import annotations

import re
from dataclasses import dataclass, field, replace
from functools import partial
from xml.etree.ElementTree import Element

from ..machine import Machine
from . import mig, smi_text
from .smi_processes import only_one_gpu, split_gpus, without_processes
from .smi_xml import gpu_elements, value_of

PERSISTENCE, COMPUTE_MODE = "persistence_mode", "compute_mode"
PROHIBITED, DEFAULT_MODE = "2", "0"
_NUMBER = re.compile(r"[0-9]{1,6}(?:\.[0-9]{1,3})?")
_SWITCH = {"disabled": "0", "enabled": "1", "off": "0", "on": "1"}
_COMPUTE_MODES = {"default": DEFAULT_MODE, "prohibited": PROHIBITED, "exclusive_process": "3"}


@dataclass(frozen=True)
class Setting:
    label: str  # with a place for the value
    flags: tuple[str, ...]  # of nvidia-smi, likewise
    paths: tuple[str, ...]  # in the XML, for each part of the value. | stands between the names of different drivers
    default_paths: tuple[str, ...] = ()
    default: str | None = None
    words: dict[str, str] = field(default_factory=dict)  # what the XML says, and what the flag takes for it

    def describe(self, value: str) -> str:
        word = next((word for word, number in self.words.items() if number == value), value)
        return self.label.format(word.replace("_", " "))

    def arguments(self, value: str) -> list[str]:
        return [flag.format(value) for flag in self.flags]

    def accepts(self, value: str) -> bool:
        parts = value.split(",")
        numeric = len(parts) == len(self.paths) and all(map(_NUMBER.fullmatch, parts))
        return value in self.words.values() if self.words else numeric


# In the order in which they are set: without persistence mode, an idle GPU may forget the others.
SETTINGS = {
    PERSISTENCE: Setting("persistence mode {}", ("-pm", "{}"), ("persistence_mode",), words=_SWITCH),
    "power_limit": Setting(
        "power limit {} W",
        ("-pl", "{}"),
        # The enforced limit may be a lower one, from the board's management controller.
        ("gpu_power_readings/requested_power_limit|gpu_power_readings/current_power_limit|power_readings/power_limit",),
        ("gpu_power_readings/default_power_limit|power_readings/default_power_limit",),
    ),
    "module_power_limit": Setting(
        "module power limit {} W",
        ("-pl", "{}", "--scope=1"),
        ("module_power_readings/requested_power_limit",),
        ("module_power_readings/default_power_limit",),
    ),
    "application_clocks": Setting(
        "application clocks {} MHz",
        ("-ac", "{}"),
        ("applications_clocks/mem_clock", "applications_clocks/graphics_clock"),
        ("default_applications_clocks/mem_clock", "default_applications_clocks/graphics_clock"),
    ),
    "auto_boost": Setting(
        "auto boost {}", ("--auto-boost-default={}",), ("clock_policy/auto_boost_default",), words=_SWITCH
    ),
    "target_temperature": Setting("target temperature {} C", ("-gtt", "{}"), ("temperature/gpu_target_temperature",)),
    "accounting_mode": Setting("accounting mode {}", ("-am", "{}"), ("accounting_mode",), default="0", words=_SWITCH),
    COMPUTE_MODE: Setting(
        "compute mode {}", ("-c", "{}"), ("compute_mode",), default=DEFAULT_MODE, words=_COMPUTE_MODES
    ),
}
# These show, and we cannot put them back in force.
_NOT_RESTORED = {
    "a deferred memory clock": "deferred_clocks/mem_clock",
    "power profiles": "power_profiles/power_profile_requested_profiles",
}
# What a request is checked against, and the modes that can wait for a reboot.
_DETAILS = {
    "model": "product_name",
    "architecture": "product_architecture",
    "minor": "minor_number",
    "device_id": "pci/pci_device_id",
    "subsystem_id": "pci/pci_sub_system_id",
    "mig": "mig_mode/current_mig",
    "pending_mig": "mig_mode/pending_mig",
    "ecc": "ecc_mode/current_ecc",
    "pending_ecc": "ecc_mode/pending_ecc",
    "min_power": "gpu_power_readings/min_power_limit|power_readings/min_power_limit",
    "max_power": "gpu_power_readings/max_power_limit|power_readings/max_power_limit",
    "max_gpu_clocks": "max_clocks/graphics_clock",
    "max_memory_clocks": "max_clocks/mem_clock",
}


@dataclass(frozen=True)
class Reading:
    """One GPU. Values are as nvidia-smi's flags take them."""

    uuid: str
    bus_id: str
    values: dict[str, str]
    defaults: dict[str, str]  # where they are known
    mig_mode: bool = False
    mig_ends: bool = False  # the site has turned it off, and that waits for a reset
    layout: mig.Layout | None = None  # None: MIG is off, or the instances cannot be listed
    mig_uuids: tuple[str, ...] = ()
    others: tuple[str, ...] = ()
    details: dict[str, str] = field(default_factory=dict)  # as the XML has them


def _value(gpu: Element, setting: Setting, paths: tuple[str, ...]) -> str | None:
    parts = []
    for path in paths:
        text = value_of(gpu, *path.split("|")) or ""
        if word := setting.words.get(text.lower().replace(" ", "_")):
            parts.append(word)
        elif not setting.words and (number := _NUMBER.match(text)):
            parts.append(f"{float(number[0]):g}")
        else:
            return None
    return ",".join(parts) or None


def _details(gpu: Element, section: str) -> dict[str, str]:
    """The elements leave out the long list of supported clocks, so those come from the text."""
    details = {name: text for name, path in _DETAILS.items() if (text := value_of(gpu, *path.split("|")))}
    for name, start in (("gpu", "<supported_graphics_clock>"), ("memory", r"<supported_mem_clock>\s*<value>")):
        if clocks := re.findall(start + r"([0-9]{1,6}) MHz", section):
            details[f"min_{name}_clocks"] = min(clocks, key=int)
    return details


def _reading(gpu: Element, uuid: str, section: str) -> Reading:
    defaults = {name: row.default or _value(gpu, row, row.default_paths) for name, row in SETTINGS.items()}
    return Reading(
        uuid,
        smi_text.bus_id(gpu.get("id")) or "",
        values={name: value for name, row in SETTINGS.items() if (value := _value(gpu, row, row.paths))},
        defaults={name: value for name, value in defaults.items() if value},
        mig_mode=value_of(gpu, "mig_mode/current_mig") == "Enabled",
        mig_ends=value_of(gpu, "mig_mode/pending_mig") == "Disabled",
        others=tuple(name for name, path in _NOT_RESTORED.items() if value_of(gpu, path)),
        details=_details(gpu, section),
    )


def parse_settings(text: str) -> list[Reading]:
    """For XML without the processes. A GPU whose part is damaged is left out."""
    gpus = ((gpu, section) for section in split_gpus(text)[1:] for gpu in gpu_elements(section))
    return [_reading(gpu, uuid, section) for gpu, section in gpus if (uuid := value_of(gpu, "uuid"))]


def read_settings(machine: Machine, bus_ids: list[str]) -> list[Reading]:
    """The settings of the GPUs that answer. Only for a loaded driver: as root, nvidia-smi would load it."""
    ask = partial(machine.printed, "nvidia-smi")  # the status says little: one sick GPU spoils it for the good ones
    gpus = parse_settings(without_processes(ask("-q", "-x"), len(bus_ids)) or "")
    for bus_id in sorted(set(bus_ids) - {gpu.bus_id for gpu in gpus}):
        gpus += parse_settings(only_one_gpu(ask("-q", "-x", "-i", bus_id)))
    if not any(gpu.mig_mode for gpu in gpus):
        return gpus
    instances, names = mig.read_instances(machine), smi_text.mig_names(ask("-L"))
    for index, gpu in enumerate(gpus):
        if not gpu.mig_mode:
            continue
        found = instances[gpu.uuid] if gpu.uuid in instances else mig.read_instances_of(machine, gpu.uuid)
        if found is not None:
            uuids = sorted(uuid for __, uuid in names.get(gpu.uuid, {}).values())
            gpus[index] = replace(gpu, layout=sorted(found.values()), mig_uuids=tuple(uuids))
    return gpus
