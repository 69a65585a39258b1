"""The settings in what real GPUs answer, and what counts as not back after a reload."""

import json

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import saved_settings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.gpu_settings import (
    SETTINGS,
    Reading,
    parse_settings,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.saved_settings import (
    PATH,
    Saved,
    SavedGpu,
    missing,
    read_saved,
    with_later_changes,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Gpu

FIRST, SECOND = "0000:18:00.0", "0000:25:00.0"
LAYOUT = [[9, 4, [2]], [19, 1, [0]]]


def reading(uuid="GPU-a", bus_id=FIRST, power="700", **more):
    return Reading(uuid, bus_id, {"power_limit": power}, {"power_limit": "700"}, **more)


def saved(power="400", **more):
    return SavedGpu("GPU-a", FIRST, {"power_limit": power}, **more)


def test_the_settings_of_a_real_h100_are_read_as_the_flags_take_them(captures):
    text = (captures / "h100-580/query.xml").read_text()
    for old, new in {
        "<requested_power_limit>700.00": "<requested_power_limit>412.50",
        "<current_power_limit>700.00": "<current_power_limit>300.00",  # the management controller's
        "<compute_mode>Default": "<compute_mode>Exclusive_Process",
        "<graphics_clock>1980": "<graphics_clock>1410",
    }.items():
        text = text.replace(old, new, 1)
    (gpu,) = parse_settings(text)
    changed = {name: value for name, value in gpu.values.items() if value != gpu.defaults.get(name)}
    assert (gpu.bus_id, gpu.others) == ("0000:00:06.0", ())
    assert [SETTINGS[name].arguments(value) for name, value in changed.items()] == [
        ["-pm", "1"],
        ["-pl", "412.5"],
        ["-ac", "2619,1410"],
        ["-c", "3"],
    ]


def test_real_gpus_show_only_what_their_sites_had_set(captures):
    found = {}
    for path in captures.glob("smi-xml/*.xml"):
        gpus = parse_settings(path.read_text())
        assert gpus, path.name
        for gpu in gpus:
            assert all(SETTINGS[name].accepts(value) for name, value in gpu.values.items())
            for name in (name for name, value in gpu.values.items() if gpu.defaults.get(name, value) != value):
                found.setdefault(path.name, set()).add(name)
    assert found == {"8x-v100s_460.73.01.xml": {"accounting_mode"}}


@pytest.fixture
def lacks(monkeypatch):
    monkeypatch.setattr(saved_settings, "read_pci", lambda _: ([Gpu(FIRST), Gpu(SECOND)], False))
    return lambda gpus, now: saved_settings.describe(missing(Machine(), gpus, now))


def test_a_gpu_is_known_by_its_uuid_and_not_by_its_place(lacks):
    moved = [reading("GPU-b", FIRST, "400"), reading("GPU-a", SECOND)]
    assert lacks([saved()], moved) == f"GPU {SECOND}: power limit 400 W"
    assert lacks([saved()], [reading("GPU-new", FIRST)]) == ""


def test_a_gpu_that_does_not_answer_is_not_taken_for_restored(lacks):
    assert lacks([saved()], []) == f"GPU {FIRST}: power limit 400 W"
    assert "MIG mode with 0" in lacks([saved("700", layout=[])], [reading()])


@pytest.mark.parametrize(
    ("now", "power", "layout"),
    [
        ({}, "400", LAYOUT),
        ({"power": "450"}, "450", LAYOUT),
        ({"layout": [[9, 4, []]]}, "400", LAYOUT),  # as an interrupted run leaves it
        ({"layout": [[0, 0, [4]]]}, "400", [[0, 0, [4]]]),
    ],
)
def test_what_the_site_has_set_since_counts(now, power, layout):
    assert with_later_changes([saved(layout=LAYOUT)], [reading(**now)]) == [saved(power, layout=layout)]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"format": 2}, "newer release"),
        ({"gpus": [{"uuid": "a", "bus_id": "b", "values": {"power_limit": "--gpu-reset"}}]}, "damaged"),
        ({"gpus": [{"uuid": "a", "bus_id": "b", "values": {"colour": "1"}}]}, "damaged"),
        ({"gpus": [{"uuid": "a", "bus_id": "b", "layout": [["-dgi", 0, []]]}]}, "damaged"),
    ],
)
def test_the_saved_file_is_input(tmp_path, change, words):
    written, file = Saved([saved(layout=LAYOUT)], "boot"), tmp_path / PATH[1:]
    file.parent.mkdir(parents=True)
    file.write_text(json.dumps({**json.loads(written.dumps()), **change}))
    machine = Machine(str(tmp_path))
    if words is None:
        assert read_saved(machine) == written
        return
    with pytest.raises(Refusal, match=words):
        read_saved(machine)
    assert saved_settings.lost_settings(machine)
