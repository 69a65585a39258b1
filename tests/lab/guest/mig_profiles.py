"""The MIG profiles of each kind of GPU, and their listings, as captured on an A100, an H100 and an RTX PRO 6000."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

Gpu = dict[str, str]


class Profile(NamedTuple):
    name: str
    slices: int  # of compute
    size: int  # in memory slices
    ids: dict[int, int]  # for each start, in the order in which the driver tries them, the id that an instance gets
    total: int
    memory: float  # GiB
    sms: int
    engines: tuple[int, int, int, int, int]  # CE, DEC, ENC, JPEG, OFA


_ONE = {start: 7 + start for start in (6, 4, 5, 0, 1, 2, 3)}
# Profile id -> suffix, compute slices, size, ids, total, and an H100's GiB, SMs and engines.
_SEVEN_SLICES = {
    19: ("", 1, 1, _ONE, 7, 9.75, 16, (1, 1, 0, 1, 0)),
    20: ("+me", 1, 1, _ONE, 1, 9.75, 16, (1, 1, 0, 1, 1)),
    15: ("", 1, 2, {6: 6, 4: 5, 0: 3, 2: 4}, 4, 19.62, 26, (1, 1, 0, 1, 0)),
    14: ("", 2, 2, {4: 5, 0: 3, 2: 4}, 3, 19.62, 32, (2, 2, 0, 2, 0)),
    9: ("", 3, 4, {4: 2, 0: 1}, 2, 39.5, 60, (3, 3, 0, 3, 0)),
    5: ("", 4, 4, {0: 1}, 1, 39.5, 64, (4, 4, 0, 4, 0)),
    0: ("", 7, 8, {0: 0}, 1, 79.25, 132, (8, 7, 0, 7, 1)),
}
# The memory in the names, by the GPU's MiB and the profile's size.
_GB = {
    40960: {1: 5, 2: 10, 4: 20, 8: 40},
    81559: {1: 10, 2: 20, 4: 40, 8: 80},
    183359: {1: 23, 2: 45, 4: 90, 8: 180},
}
_QUARTER = (1, 3, {0: 3, 3: 4, 6: 5, 9: 6})
_HALF, _WHOLE = (2, 6, {0: 1, 6: 2}), (4, 12, {0: 0})
_RTX_PRO_6000 = {
    14: Profile("1g.24gb", *_QUARTER, 4, 23.62, 46, (1, 1, 1, 1, 0)),
    21: Profile("1g.24gb+me", *_QUARTER, 1, 23.62, 46, (1, 1, 1, 1, 1)),
    47: Profile("1g.24gb+gfx", *_QUARTER, 4, 23.62, 46, (1, 1, 1, 1, 0)),
    65: Profile("1g.24gb+me.all", *_QUARTER, 1, 23.62, 46, (1, 4, 4, 4, 1)),
    67: Profile("1g.24gb-me", *_QUARTER, 4, 23.62, 46, (1, 0, 0, 0, 0)),
    5: Profile("2g.48gb", *_HALF, 2, 47.38, 94, (2, 2, 2, 2, 0)),
    35: Profile("2g.48gb+gfx", *_HALF, 2, 47.38, 94, (2, 2, 2, 2, 0)),
    64: Profile("2g.48gb+me.all", *_HALF, 1, 47.38, 94, (2, 4, 4, 4, 1)),
    66: Profile("2g.48gb-me", *_HALF, 2, 47.38, 94, (2, 0, 0, 0, 0)),
    0: Profile("4g.96gb", *_WHOLE, 1, 95.12, 188, (4, 4, 4, 4, 1)),
    32: Profile("4g.96gb+gfx", *_WHOLE, 1, 95.12, 188, (4, 4, 4, 4, 1)),
}
HEADING = """\
| GPU instance profiles:                                                        |
| GPU   Name               ID    Instances   Memory     P2P    SM    DEC   ENC  |
|                                Free/Total   GiB              CE    JPEG  OFA  |"""


def of(gpu: Gpu) -> dict[int, Profile]:
    return _with_seven_slices(int(gpu["memory"])) if int(gpu["memory"]) in _GB else _RTX_PRO_6000


@cache
def _with_seven_slices(mib: int) -> dict[int, Profile]:
    names, scale = _GB[mib], mib / 81559
    return {
        number: Profile(f"{slices}g.{names[size]}gb{suffix}", slices, size, ids, total, memory * scale, sms, engines)
        for number, (suffix, slices, size, ids, total, memory, sms, engines) in _SEVEN_SLICES.items()
    }


def free_starts(gpu: Gpu, instances: list[dict], number: int) -> list[int]:
    """Where one more instance fits: it needs free memory slices, and its share of the engines."""
    profiles = of(gpu)
    profile, whole = profiles[number], profiles[0]
    used = [profiles[one["profile"]].engines for one in instances]
    if any(sum(counts) > most for most, *counts in zip(whole.engines, profile.engines, *used)):
        return []
    taken = {slot for one in instances for slot in range(one["start"], one["start"] + one["size"])}
    return [start for start in profile.ids if taken.isdisjoint(range(start, start + profile.size))]


def rows(gpu: Gpu, instances: list[dict]) -> list[str]:
    found = []
    for number, profile in of(gpu).items():
        copy, decoders, encoders, jpeg, ofa = profile.engines
        counts = f"{min(len(free_starts(gpu, instances, number)), profile.total)}/{profile.total}"
        found.append(
            f"| {gpu['index']:>3}  MIG {profile.name:<15}{number:>3}     {counts:<11}{profile.memory:<11.2f}No     "
            f"{profile.sms:<7}{decoders:<6}{encoders:<4}|\n|{copy:>64}     {jpeg:<6}{ofa:<4}|"
        )
    return found


def placements(gpu: Gpu) -> list[str]:
    return [
        f"GPU {gpu['index']:>2} Profile ID {number:>2} Placement{'s' if len(profile.ids) > 1 else ' '}: "
        f"{{{','.join(map(str, sorted(profile.ids)))}}}:{profile.size}"
        for number, profile in of(gpu).items()
    ]
