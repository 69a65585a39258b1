"""Placements, against a search of every combination and against what real drivers have printed."""

import itertools
import random
from collections import Counter

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.gpu_settings import MIG, read_rules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.mig_layout import (
    device_names,
    find_starts,
    plan_layout,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.mig_profiles import parse_profiles

from tests.lab.guest import mig_profiles

LISTINGS = [
    ("h100-580/mig-lgip.txt", "h100-580/mig-lgipp.txt"),
    ("operations/mig/h100-80gb-lgip.txt", "operations/mig/a100-40gb-lgipp.txt"),
    ("operations/mig/rtx-pro-6000-lgip.txt", "operations/mig/rtx-pro-6000-lgipp.txt"),
]


def listed(node):
    return parse_profiles(node.smi("mig -i 0 -lgip")[1], node.smi("mig -i 0 -lgipp")[1])


def driver_takes(gpu, numbers):
    """Tries every start for every instance, by the stand-in's own rule."""
    table = mig_profiles.of(gpu)
    groups = [itertools.combinations(table[number].ids, count) for number, count in Counter(numbers).items()]
    ordered = list(Counter(numbers).elements())
    for choice in itertools.product(*groups):
        made = []
        for number, start in zip(ordered, itertools.chain(*choice)):
            if start not in mig_profiles.free_starts(gpu, made, number):
                break
            made.append({"profile": number, "start": start, "size": table[number].size})
        else:
            return True
    return False


@pytest.mark.parametrize("model", ["h100", "rtx-pro-6000"])
def test_a_layout_is_found_wherever_one_exists(plug, model):
    node, chance, outcomes = plug(model), random.Random(20), Counter()
    profiles, gpu = listed(node), node.gpus[0]
    for __ in range(150):
        weights = [1 / profile.size**2 for profile in profiles]
        wanted = chance.choices(profiles, weights, k=chance.randint(1, 6))
        counts = Counter(profile.name for profile in wanted)
        fits = driver_takes(gpu, [profile.id for profile in wanted])
        outcomes[fits] += 1
        if not fits:
            with pytest.raises(Refusal, match="does not fit") as refused:
                plan_layout(counts, profiles, [], "it")
            offered = read_rules({"mig": refused.value.fix.partition("such as ")[2][:-1]})[0].values[MIG]
            assert not Counter(offered) - counts
            counts = Counter(offered)
        layout, made = plan_layout(counts, profiles, [], "it"), []
        assert Counter(device_names(layout, profiles)) == counts
        for number, start, __ in layout:
            assert start in mig_profiles.free_starts(gpu, made, number)
            made.append({"profile": number, "start": start, "size": mig_profiles.of(gpu)[number].size})
    assert min(outcomes[True], outcomes[False]) > 30


@pytest.mark.parametrize(("names", "places"), LISTINGS)
def test_real_listings_give_the_totals_that_they_print(captures, names, places):
    text = (captures / names).read_text()
    profiles = parse_profiles(text, (captures / places).read_text())
    rows = [line.split() for line in text.splitlines() if line.startswith("|   0  MIG")]
    most = {one.name: max(n for n in range(1, 9) if find_starts([one] * n, profiles)) for one in profiles}
    assert most == {row[3]: int(row[5].split("/")[1]) for row in rows}


def test_the_order_that_fails_on_a_real_a100_is_placed(captures):
    profiles = parse_profiles(*((captures / name).read_text() for name in LISTINGS[1]))
    layout = plan_layout({"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}, profiles, [], "it")
    assert [row[:2] for row in layout] == [[9, 4], [14, 0], [19, 2], [19, 3]]


def test_compute_instances_share_gpu_instances(node):
    node.converge(mig={"1c.3g.40gb": 4, "2c.3g.40gb": 1})
    expected = [(0, "1c.3g.40gb"), (0, "2c.3g.40gb"), *[(4, "1c.3g.40gb")] * 3]
    assert node.layouts() == [expected] * 2
