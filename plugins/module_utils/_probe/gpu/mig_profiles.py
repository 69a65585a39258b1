"""The MIG profiles of a GPU and where each can lie, as the driver lists them."""

from __future__ import annotations

import re
from dataclasses import dataclass

from ..machine import Machine

_PROFILE = re.compile(
    r"^\|\s*\d+\s+MIG (([1-9])g\.\S+)\s+(\d{1,4})\s+\d+/(\d{1,3})\s+\S+\s+\S+\s+\d+\s+(\d{1,3})\s+(\d{1,3})\s*\|\s*"
    r"\|\s*\d+\s+(\d{1,3})\s+(\d{1,3})",
    re.MULTILINE,
)
_PLACEMENTS = re.compile(r"Profile ID\s+(\d{1,4}) Placements?\s*: \{([\d,]+)\}:(\d{1,3})")


@dataclass(frozen=True)
class Profile:
    id: int
    name: str
    slices: int  # of compute
    size: int  # in memory slices
    starts: tuple[int, ...]
    most: int
    engines: tuple[int, ...]  # for decoding, encoding, JPEG and optical flow


def parse_profiles(profiles: str, placements: str) -> list[Profile]:
    """From `mig -lgip` and `mig -lgipp`, for one GPU."""
    places = {number: (starts, size) for number, starts, size in _PLACEMENTS.findall(placements)}
    found = {}
    for name, slices, number, total, *engines in _PROFILE.findall(profiles):
        if number in places:
            starts, size = tuple(map(int, re.findall(r"\d+", places[number][0]))), int(places[number][1])
            # An A30 reports wrong totals. Only a profile with extra engines has fewer than its placements allow.
            most = int(total) if "+" in name else len(starts)
            found[number] = Profile(int(number), name, int(slices), size, starts, most, tuple(map(int, engines)))
    return list(found.values())


def read_profiles(machine: Machine, uuid: str) -> list[Profile]:
    """Empty where the driver lists them only while MIG is on."""
    return parse_profiles(*(machine.printed("nvidia-smi", "mig", "-i", uuid, flag) for flag in ("-lgip", "-lgipp")))
