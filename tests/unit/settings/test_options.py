"""Settings as people type them, and mig-parted's files as people save them."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.gpu_settings import read_rules
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.gpu_settings import parse_settings
from ansible_collections.gpufleet.nvidia.plugins.module_utils._settings.selection import Identity, requested_for
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._add_ons import add_on_options
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._mig_parted import with_configurations
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import Variables

PARTED = """\
version: v1
mig-configs:
  all-disabled:
    - devices: all
      mig-enabled: false
  all-balanced:
    - device-filter: ["0x233010DE", "0x233110DE"]
      devices: all
      mig-enabled: true
      mig-devices: {"1g.10gb": 2, "2g.20gb": 1, "3g.40gb": 1}
    - device-filter: 0x20B010DE
      devices: [1, 2, 7]
      mig-enabled: true
      mig-devices:
        7g.40gb: 1
"""
SPELLINGS = [
    (
        "mig",
        {"mig": {"3g.40gb": 1, "1g.10gb": 2}},
        [
            {"3G.40GB": "1", " MIG 1g.10gb": 2.0, "7g.80gb": 0},
            {"3g.40gb:1": None, "1g.10gb:2": None},
            "{3g.40gb: 1, 1g.10gb: 2}",
            "3g.40gb, 2x1g.10gb",
            "3g.40gb=1,1g.10gb x 2",
            ["1g.10gb", "3g.40gb", "1g.10gb"],
            [{"3g.40gb": 1}, {"1g.10gb": 2}],
        ],
    ),
    ("mig", {"mig": "off"}, [False, "Off", "none", "disabled"]),
    ("power_limit", {"power_limit": "500"}, [500, 500.0, "500W", " 500.00 W", "500 watts"]),
    ("ecc", {"ecc": "0"}, [False, "no", "Disabled", 0]),
    ("compute_mode", {"compute_mode": "3"}, ["EXCLUSIVE_PROCESS", "Exclusive Process", "exclusive-process", 3]),
    (
        "clocks",
        {"gpu_clocks": "1200,1410"},
        [[1200, 1410], "1200,1410", "1200 - 1410 MHz", {"Graphics": "[1200, 1410]"}],
    ),
    ("clocks", {"gpu_clocks": "default", "memory_clocks": "default"}, ["default", False]),
]


@pytest.mark.parametrize(("name", "values", "spellings"), SPELLINGS)
def test_spellings(name, values, spellings):
    for value in spellings:
        assert [rule.values for rule in read_rules({name: value})] == [values], value


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"mig": True}, "not a MIG profile"),
        ({"mig": "all-1g.10gb"}, "needs nvidia_gpu_settings_mig_file"),
        ({"mig": {"1g.10gb": -1}}, "no valid count"),
        ({"mig": {"1g.10gb": 1.5}}, "no valid count"),
        ({"mig": {"1g.10gb": True}}, "no valid count"),
        ({"mig": {"1g.10gb": 0}}, "no instance"),
        ({"mig": {"1g.10gb": 999}}, "counts for one GPU"),
        ({"mig": ["1g.10gb"] * 1000}, "at most 64"),
        ({"power_limit": "80%"}, "Give watts"),
        ({"power_limit": [500]}, "one value"),
        ({"compute_mode": 1}, "exclusive_process"),
        ({"clocks": [1410, 1200]}, "low to high"),
        ({"clocks": "1.4GHz"}, "Give MHz"),
        ({"per_gpu": [{"gpus": [0], "powerlimit": 1}]}, "has the key 'powerlimit'"),
        ({"per_gpu": [{"power_limit": 300}]}, "needs gpus"),
        ({"per_gpu": [{"gpus": [-1], "ecc": True}]}, "among its GPUs"),
        ({"mig": {"1g.10gb": None}}, "no valid count"),
        *(
            ({"per_gpu": [{"gpus": [word, 0], "ecc": True}]}, "among its GPUs")
            for word in ("1-0", "0:1", "MIG-5c3d", 1.5)
        ),
        ({"per_gpu": ["H100"]}, "not a mapping"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(Refusal, match=words):
        read_rules(options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_named_configuration(plug, tmp_path, encoding):
    node, path = plug("h100", "a100", "t4", "a100"), tmp_path / "config.yaml"
    path.write_text(PARTED.replace("\n", "\r\n"), encoding)
    variables = {"nvidia_gpu_settings_mig": " All-Balanced", "nvidia_gpu_settings_mig_file": str(path)}
    node.converge(**add_on_options(Variables(variables))["gpu_settings"])
    balanced = [(0, "2g.20gb"), (2, "1g.10gb"), (3, "1g.10gb"), (4, "3g.40gb")]
    assert node.layouts() == [balanced, [(0, "7g.40gb")], None, None]

    node.converge(**with_configurations({"per_gpu": [{"gpus": "A100", "mig": "all-disabled"}], "mig_file": str(path)}))
    assert node.layouts() == [balanced, None, None, None]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (PARTED.replace("all-balanced", "other"), "Use one of all-disabled, other"),
        (PARTED.replace("v1", "v2"), "not a mig-parted file"),
        (PARTED.replace("  all-balanced", "\tall-balanced"), "not YAML at line 6"),
        (PARTED.replace("mig-enabled: true", "mig-enabled: false"), "mig-enabled is false"),
        (PARTED.replace("device-filter", "filter"), "has the key 'filter'"),
        (PARTED.replace("0x20B010DE", "A100"), "Give a PCI id"),
        ("[" * 5000, "not YAML"),
        ("#" * (10**6 + 1), "over 1 MB"),
    ],
    ids=range(8),
)
def test_a_wrong_file(tmp_path, text, words):
    (tmp_path / "config.yaml").write_text(text)
    with pytest.raises(Refusal, match=words):
        with_configurations({"mig": "all-balanced", "mig_file": str(tmp_path / "config.yaml")})


@pytest.mark.parametrize(
    ("gpus", "chosen"),
    [
        *((words, [0]) for words in ("GPU 0", "gpu0", "NVIDIA H100", "h100 80GB", "GPU-0A0B0C0D-11-2")),
        *((words, [1]) for words in ("GeForce", "RTX4090", 4090)),
        *((words, [0, 1]) for words in ("0 1", "0 - 1", "[0, 1]", "NVIDIA", "all")),
        *((words, []) for words in ("Tesla", "H10")),
    ],
)
def test_ways_to_name_gpus(gpus, chosen):
    names = ("NVIDIA H100 80GB HBM3", "NVIDIA GeForce RTX 4090")
    host = [Identity(index, f"GPU-{index}a0b0c0d-11-2", name, False, 0) for index, name in enumerate(names)]
    found = requested_for(read_rules({"per_gpu": [{"gpus": gpus, "power_limit": 300}]}), host)
    assert [index for index, values in enumerate(found) if values] == chosen


def test_the_limits_of_a_real_h100(captures):
    (gpu,) = parse_settings((captures / "h100-580/query.xml").read_text())
    limits = [gpu.details[f"{end}_{name}"] for name in ("power", "gpu_clocks") for end in ("min", "max")]
    assert limits == ["200.00 W", "700.00 W", "345", "1980 MHz"]


def test_it_is_off_until_a_setting_is_given():
    assert add_on_options(Variables({"nvidia_gpu_settings_mig_file": "/nowhere", "nvidia_gpu_settings_mig": ""})) == {}
    assert add_on_options(Variables({"nvidia_gpu_settings_ecc": False})) == {"gpu_settings": {"ecc": False}}
