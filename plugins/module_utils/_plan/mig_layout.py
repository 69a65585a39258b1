"""Works out where MIG instances go. The driver places them one by one, and can leave no room for the last."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from .._errors import Refusal
from .._probe.gpu.mig import WHOLE, Layout
from .._probe.gpu.mig_profiles import Profile

# NVML's ids of the profiles of compute instances, and their slices.
_COMPUTE_SLICES = {0: 1, 1: 2, 2: 3, 3: 4, 4: 7, 5: 8, 6: 6, 7: 1}


class Instance(NamedTuple):
    profile: Profile
    parts: tuple[int, ...]  # the slices of each of its compute instances

    @property
    def names(self) -> list[str]:
        return [
            self.profile.name if part == self.profile.slices else f"{part}c.{self.profile.name}" for part in self.parts
        ]


def as_written(names: Iterable[str]) -> str:
    """{3g.40gb: 1, 1g.10gb: 4}"""
    return f"{{{', '.join(f'{name}: {count}' for name, count in Counter(names).items())}}}"


def instances_of(layout: Layout, profiles: Sequence[Profile]) -> list[Instance]:
    by_id = {profile.id: profile for profile in profiles}
    found = []
    for number, start, computes in layout:
        profile = by_id.get(number) or Profile(number, f"profile {number}", 0, 0, (start,), 0, ())
        found.append(Instance(profile, tuple(_COMPUTE_SLICES.get(part, profile.slices) for part in computes)))
    return found


def device_names(layout: Layout, profiles: Sequence[Profile]) -> list[str]:
    """One for each compute instance."""
    return [name for instance in instances_of(layout, profiles) for name in instance.names]


def with_whole_instances(layout: Layout, profiles: Sequence[Profile]) -> Layout:
    """Marks each compute instance that fills its GPU instance. Its id for that differs between GPUs."""
    return [
        [number, start, [WHOLE] if instance.parts == (instance.profile.slices,) else computes]
        for (number, start, computes), instance in zip(layout, instances_of(layout, profiles))
    ]


def _requested(counts: Mapping[str, int], profiles: Sequence[Profile], gpu: str) -> list[Instance]:
    """The largest first. Compute instances of one profile share GPU instances, as with mig-parted."""
    by_name, parts = {profile.name: profile for profile in profiles}, []
    for name, count in counts.items():
        slices, rest = re.findall(r"^(?:([0-9])c\.)?(.*)", name)[0]
        profile = by_name.get(rest)
        if not profile or (slices and int(slices) not in (profile.slices, *range(1, min(profile.slices, 5)))):
            raise Refusal(f"{gpu} has no MIG profile {name}.", f"Use {', '.join(by_name)}.")
        parts += [(profile, int(slices or profile.slices))] * count
    instances: list[Instance] = []
    for profile, slices in sorted(parts, key=lambda row: (-row[0].size, -row[0].slices, row[0].id, -row[1])):
        for index, one in enumerate(instances):
            if one.profile == profile and sum(one.parts) + slices <= profile.slices:
                instances[index] = Instance(profile, (*one.parts, slices))
                break
        else:
            instances.append(Instance(profile, (slices,)))
    return instances


def find_starts(wanted: Sequence[Profile], profiles: Sequence[Profile]) -> list[int] | None:
    """A start for each, or None where they do not fit together."""
    whole = max(profiles, key=lambda profile: profile.slices)
    engines = zip(whole.engines, *(profile.engines for profile in wanted))
    if any(count > profile.most for profile, count in Counter(wanted).items()):
        return None
    if sum(profile.slices for profile in wanted) > whole.slices or any(sum(used) > has for has, *used in engines):
        return None

    def place(starts: list[int], taken: set[int]) -> list[int] | None:
        if len(starts) == len(wanted):
            return starts
        profile = wanted[len(starts)]
        after = starts[-1] if starts and wanted[len(starts) - 1] == profile else -1  # equal ones need only one order
        for start in profile.starts:
            slots = set(range(start, start + profile.size))
            if start > after and not slots & taken and (found := place([*starts, start], taken | slots)):
                return found
        return None

    return place([], set())


def plan_layout(counts: Mapping[str, int], profiles: Sequence[Profile], now: Layout, gpu: str) -> Layout:
    """The layout `now` where that has these instances, wherever they lie. `gpu` is for messages."""
    instances = _requested(counts, profiles, gpu)
    present = instances_of(now, profiles)
    names = [name for one in instances for name in one.names]
    if all(one.parts for one in present) and Counter(device_names(now, profiles)) == Counter(names):
        return now
    starts = find_starts([one.profile for one in instances], profiles)
    if starts is None:
        fitting: list[Instance] = []
        for one in instances:
            if find_starts([*(other.profile for other in fitting), one.profile], profiles):
                fitting.append(one)
        raise Refusal(
            f"The MIG layout {as_written(names)} does not fit on {gpu}.",
            f"Use one that fits, such as {as_written(name for one in fitting for name in one.names)}.",
        )
    ids = {slices: number for number, slices in reversed(_COMPUTE_SLICES.items())}
    layout = [[one.profile.id, start, [ids[part] for part in one.parts]] for one, start in zip(instances, starts)]
    return with_whole_instances(sorted(layout), profiles)
