"""GPU settings as people type them, read into rules that say which GPUs get which values."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from .._errors import Refusal
from .._secrets import quoted
from .inline import as_data
from .parsing import read_plain, read_switch, split_list
from .tables.gpu_settings import SETTING_OPTIONS

MIG, POWER_LIMIT, ECC, COMPUTE_MODE = "mig", "power_limit", "ecc", "compute_mode"
GPU_CLOCKS, MEMORY_CLOCKS = "gpu_clocks", "memory_clocks"
DEFAULT, OFF = "default", "off"
MAX_ENTRIES = 64
_PREFIX = "nvidia_gpu_settings_"
_OFF_WORDS = ("false", "no", OFF, "0", "none", "disabled", "disable")
_COMPUTE_MODES = {DEFAULT: "0", "prohibited": "2", "exclusive_process": "3", "exclusive": "3"}
_CLOCK_KINDS = {"gpu": GPU_CLOCKS, "graphics": GPU_CLOCKS, "memory": MEMORY_CLOCKS, "mem": MEMORY_CLOCKS}
_PROFILE = r"(?:[1-9]c\.)?[1-9]g\.[0-9]{1,4}gb(?:[+-][a-z][a-z.]{0,15})*"
_COUNTED = re.compile(rf"(?:([0-9]{{1,3}}) ?[x*] ?)?(?:mig[ -])?({_PROFILE})(?: ?[:=x*] ?([0-9]{{1,3}}))?")
_PARTED_KEYS = ("devices", "device-filter", "mig-enabled", "mig-devices")


@dataclass(frozen=True)
class Rule:
    values: dict[str, Any]  # as nvidia-smi's flags take them. MIG's is OFF, or the count of each profile
    gpus: tuple[str, ...] = ()  # indexes, UUIDs and models. None means all
    # Those of an entry of mig-parted, which names more than one host has.
    indexes: tuple[int, ...] | None = None
    devices: tuple[tuple[int, int | None], ...] = field(default=())  # the PCI ids of a device and of its subsystem


def is_set(value: object) -> bool:
    return value not in (None, [], {}) and not (isinstance(value, str) and not value.strip())


def read_rules(options: Mapping[str, Any]) -> list[Rule]:
    rules, name = list(_rules(options, _PREFIX)), f"{_PREFIX}per_gpu"
    entries = _list(name, options.get("per_gpu")) if is_set(options.get("per_gpu")) else []
    for number, given in enumerate(entries, start=1):
        place = f"Entry {number} of {name}"
        entry = _mapping(place, given, ("gpus", *SETTING_OPTIONS))
        gpus = tuple(word for item in _list(place, entry.get("gpus")) for word in _selectors(place, item))
        found = list(_rules(entry, f"{place}: "))
        if not gpus or not found:
            raise Refusal(f"{place} needs gpus and a setting.", "Write it as {gpus: [0, 1], power_limit: 500}.")
        rules += [replace(rule, gpus=() if "all" in gpus else gpus) for rule in found]
    return rules


def _list(name: str, value: object) -> list[Any]:
    if len(items := split_list(name, value)) > MAX_ENTRIES:
        raise Refusal(f"{name} has {len(items)} entries.", f"Give at most {MAX_ENTRIES}.")
    return items


def _mapping(name: str, value: object, keys: tuple[str, ...]) -> dict[str, Any]:
    if not isinstance(value, Mapping):
        raise Refusal(f"{name} is not a mapping.", f"Give one with the keys {', '.join(keys)}.")
    known = {key.replace("-", "_"): key for key in keys}
    found = {}
    for key, item in value.items():
        if (word := read_plain(name, key).replace("-", "_")) not in known:
            raise Refusal(f"{name} has the key {quoted(key)}.", f"Use {', '.join(keys)}.")
        found[known[word]] = item
    return found


def _selectors(name: str, value: object) -> list[str]:
    """Indexes, UUIDs and models. What can be none of them is refused, or it would pass for a model that is absent."""
    word = re.sub(r"\bgpu ?(?=[0-9])", "", read_plain(name, value))
    word = re.sub(r"(?<=[0-9]) ?- ?(?=[0-9])", "-", word)
    spans = [re.fullmatch(r"([0-9]{1,2})(?:-([0-9]{1,2}))?", part) for part in word.split()]
    ranges = [range(int(span[1]), int(span[2] or span[1]) + 1) for span in spans if span]
    if len(ranges) == len(spans) and all(ranges) and ranges:
        return [str(index) for indexes in ranges for index in indexes]
    is_name = len(ranges) < len(spans) and re.fullmatch(r"(?!mig-)[a-z0-9][a-z0-9 _-]*", word)
    if isinstance(value, bool) or not is_name:
        raise Refusal(
            f"{name} has {quoted(value)} among its GPUs.",
            "Give an index, a range such as 0-3, a model such as H100, or a GPU's whole UUID.",
        )
    return [word]


def _rules(options: Mapping[str, Any], prefix: str) -> Iterator[Rule]:
    given = {key: as_data(prefix + key, options[key]) for key in SETTING_OPTIONS if is_set(options.get(key))}
    readers = {POWER_LIMIT: _power_limit, ECC: _ecc, COMPUTE_MODE: _compute_mode}
    values = {key: read(prefix + key, given[key]) for key, read in readers.items() if key in given}
    values.update(_clocks(f"{prefix}clocks", given["clocks"]) if "clocks" in given else {})
    if values:
        yield Rule(values)
    mig = given.get(MIG)
    if isinstance(mig, list) and any(isinstance(entry, Mapping) and "devices" in entry for entry in mig):
        yield from read_parted_entries(prefix + MIG, mig)
    elif is_set(mig):
        yield Rule({MIG: _mig(prefix + MIG, mig)})


def _power_limit(name: str, value: object) -> str:
    word = read_plain(name, value)
    if found := re.fullmatch(r"([0-9]{1,5}(?:\.[0-9]{1,2})?) ?(?:w|watts?)?", word):
        return f"{float(found[1]):g}"
    if word != DEFAULT:
        raise Refusal(f"{name} cannot be {quoted(value)}.", "Give watts, such as 500, or default.")
    return DEFAULT


def _ecc(name: str, value: object) -> str:
    word = read_plain(name, value)
    return str(int(word == "enabled" if word in ("enabled", "disabled") else read_switch(name, value)))


def _compute_mode(name: str, value: object) -> str:
    word = re.sub(r"[ -]", "_", read_plain(name, value))
    if word not in (*_COMPUTE_MODES, *_COMPUTE_MODES.values()):
        raise Refusal(f"{name} cannot be {quoted(value)}.", "Use default, exclusive_process or prohibited.")
    return _COMPUTE_MODES.get(word, word)


def _clocks(name: str, value: object) -> dict[str, str]:
    if isinstance(value, Mapping):
        kinds = _mapping(name, value, tuple(_CLOCK_KINDS))
        return {_CLOCK_KINDS[kind]: _clock_range(name, item) for kind, item in kinds.items()}
    span = _clock_range(name, value)
    return {GPU_CLOCKS: span, MEMORY_CLOCKS: span} if span == DEFAULT else {GPU_CLOCKS: span}


def _clock_range(name: str, value: object) -> str:
    text = ",".join(read_plain(name, item) for item in _list(name, value))
    if text in (DEFAULT, *_OFF_WORDS):
        return DEFAULT
    clock = r"([0-9]{1,5})(?:\.0+)? ?(?:mhz)?"
    found = re.fullmatch(rf"{clock}(?: ?[,-] ?{clock})?", text)
    if not found or int(found[1]) > int(found[2] or found[1]):
        raise Refusal(
            f"{name} cannot be {quoted(text)}.", "Give MHz, such as 1410 or [1200, 1410] from low to high, or default."
        )
    return f"{int(found[1])},{int(found[2] or found[1])}"


def is_layout(text: str) -> bool:
    """Whether it is a value of `mig` that needs no mig-parted file."""
    word = read_plain(_PREFIX + MIG, text.split(",")[0])
    return word in _OFF_WORDS or word.startswith(("{", "[")) or bool(_COUNTED.fullmatch(word))


def _mig(name: str, value: object) -> str | dict[str, int]:
    if not isinstance(value, (Mapping, list)) and read_plain(name, value) in _OFF_WORDS:
        return OFF
    if not (counts := _counts(name, value)):
        raise Refusal(f"{name} has no instance, so no job could run.", "Give a count above 0, or false for no MIG.")
    return counts


def _counts(name: str, value: object) -> dict[str, int]:
    counts: Counter[str] = Counter()
    for item in _list(name, value):
        for key, count in item.items() if isinstance(item, Mapping) else [(item, None)]:
            found = _COUNTED.fullmatch(read_plain(name, key))
            if not found:
                raise Refusal(
                    f"{name} has {quoted(key)}, which is not a MIG profile.",
                    f"Write it as {{3g.40gb: 1, 1g.10gb: 4}}. The name of a configuration needs {_PREFIX}mig_file.",
                )
            numbers = [read_plain(name, number) for number in (found[1], found[3], count) if number is not None]
            is_counted = len(numbers) == 1 or not (numbers or isinstance(item, Mapping))
            if not is_counted or not all(re.fullmatch(r"[0-9]{1,3}(\.0)?", number) for number in numbers):
                raise Refusal(f"{name} has no valid count for {found[2]}.", "Give one whole number.")
            counts[found[2]] += int(float(numbers[0])) if numbers else 1
    if sum(counts.values()) > MAX_ENTRIES:
        raise Refusal(f"{name} has {sum(counts.values())} instances.", "Give the counts for one GPU.")
    return {profile: count for profile, count in counts.items() if count}


def read_parted_entries(name: str, entries: object) -> list[Rule]:
    """One configuration of a mig-parted file."""
    rules = []
    for given in _list(name, entries):
        entry = _mapping(f"An entry of {name}", given, _PARTED_KEYS)
        if not is_set(entry.get("devices")) or not is_set(entry.get("mig-enabled")):
            raise Refusal(f"An entry of {name} lacks devices or mig-enabled.", "Give both, as mig-parted requires.")
        words = [word for item in _list(name, entry["devices"]) for word in _selectors(name, item)]
        if words != ["all"] and not all(re.fullmatch(r"[0-9]{1,3}", word) for word in words):
            raise Refusal(f"An entry of {name} has the devices {quoted(', '.join(words))}.", "Give all, or indexes.")
        counts = _counts(name, entry.get("mig-devices"))
        is_on = read_switch(f"mig-enabled of {name}", entry["mig-enabled"])
        if counts and not is_on:
            raise Refusal(f"An entry of {name} has mig-devices, and mig-enabled is false.", "Remove one of them.")
        rules.append(
            Rule(
                {MIG: counts if is_on else OFF},
                indexes=None if words == ["all"] else tuple(map(int, words)),
                devices=tuple(_device_id(name, item) for item in _list(name, entry.get("device-filter"))),
            )
        )
    return rules


def _device_id(name: str, value: object) -> tuple[int, int | None]:
    """YAML makes a number of one without quotes."""
    text = hex(value) if isinstance(value, int) else read_plain(name, value)
    if not (found := re.fullmatch(r"0x([0-9a-f]{5,8})(?::0x([0-9a-f]{1,8}))?", text)):
        raise Refusal(f"{name} has the device-filter {quoted(value)}.", 'Give a PCI id, such as "0x233010DE".')
    return int(found[1], 16), int(found[2], 16) if found[2] else None
