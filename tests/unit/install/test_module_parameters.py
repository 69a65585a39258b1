"""Module parameters, as people write them."""

import random

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.module_parameters import (
    in_effect,
    modprobe_options,
    read_module_parameters,
)

WANTED = {"nvidia": {"NVreg_EnableGpuFirmware": "0", "NVreg_RegistryDwords": "A=1;B=0x2"}}


@pytest.mark.parametrize(
    "typed",
    [
        {"NVreg_EnableGpuFirmware": 0, "NVreg_RegistryDwords": "A=1;B=0x2"},
        {"nvidia": {"NVreg_EnableGpuFirmware": False, "NVreg_RegistryDwords": " A=1;B=0x2"}},
        'NVreg_EnableGpuFirmware=0, NVreg_RegistryDwords="A=1;B=0x2"',
        '\ufeff#\r\noptions nvidia NVreg_EnableGpuFirmware=0\r\noptions nvidia NVreg_RegistryDwords="A=1;B=0x2"\r\n',
        ["NVreg_EnableGpuFirmware=0", {"NVreg_RegistryDwords": "A=1;B=0x2"}],
        '{"NVreg_EnableGpuFirmware": 0, "NVreg_RegistryDwords": "A=1;B=0x2"}',
        "['NVreg_EnableGpuFirmware=0', 'NVreg_RegistryDwords=A=1;B=0x2']",
    ],
)
def test_spellings(typed):
    assert read_module_parameters(typed) == WANTED


def test_auto_leaves_and_none_removes():
    assert [read_module_parameters(value) for value in ("auto", "", None)] == [None] * 3
    assert [read_module_parameters(value) for value in ("none", {}, "{}", [])] == [{}] * 4


@pytest.mark.parametrize(
    "typed",
    [
        {"A": "1\ninstall nvidia /bin/false"},
        {"A": "$(reboot)"},
        {"A b": 1},
        {"A": [1]},
        {"nvidia": {"A": {"B": 1}}},
        {"nouveau": {"modeset": 1}},
        "blacklist nvidia",
        'A="1',
        "{broken",
        {f"A{number}": 1 for number in range(65)},
        "A=" + "1" * 9000,
        7,
    ],
)
def test_anything_else_is_refused(typed):
    with pytest.raises(Refusal, match="nvidia_driver_module_parameters"):
        read_module_parameters(typed)


def test_debians_file_names_get_the_options_too():
    assert modprobe_options({"nvidia-drm": {"modeset": "1"}}, "nvidia-current") == (
        "options nvidia-drm modeset=1\noptions nvidia-current-drm modeset=1\n"
    )


def test_only_what_the_module_shows_counts_as_in_effect():
    shown = 'EnableGpuFirmware: 0\nRegistryDwords: "A=1;B=0x2"\n'
    assert in_effect(WANTED, shown)
    assert not in_effect(WANTED, shown.replace(": 0", ": 18"))
    assert not in_effect({**WANTED, "nvidia-drm": {"modeset": "1"}}, shown)


def test_any_text_is_refused_or_reads_back_from_the_file():
    pieces = [*"aA1=;, \"'\n\r#$\\-_.{[", "options ", "nvidia", "nvidia_uvm ", "NVreg_X=", "b=1 "]
    chance, accepted = random.Random(6), 0
    for _ in range(4000):
        try:
            parameters = read_module_parameters("".join(chance.choices(pieces, k=chance.randint(1, 5))))
        except Refusal:
            continue
        if parameters:
            accepted += 1
            assert read_module_parameters(modprobe_options(parameters)) == parameters
    assert accepted > 50
