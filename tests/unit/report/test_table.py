import pytest
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.table import (
    describe_gpus,
    model_of,
    render_table,
)


def test_columns_line_up_with_wide_characters():
    assert render_table(("HOST", "N"), [("計算機", "1"), ("a", "")]) == ["HOST    N", "------  -", "計算機  1", "a"]


def test_control_characters_are_harmless():
    assert render_table(("A",), [("x\x1b[2J\r\n\u202e\x9b",)])[2] == "x?[2J  ??"


@pytest.mark.parametrize(
    ("name", "model"),
    [
        ("NVIDIA H100 80GB HBM3", "H100"),
        ("NVIDIA H100", "H100"),
        ("Tesla V100S-PCIE-32GB", "V100S"),
        ("NVIDIA A10G", "A10G"),
        ("NVIDIA GH200 480GB", "GH200"),
        ("GRID T4-16Q", "T4"),
        ("GRID A100D-80C", "A100"),
        ("NVIDIA H100XM-80C", "H100"),
        ("GRID V100DX-16Q", "V100"),
        ("NVIDIA GeForce RTX 3080 Ti", "RTX 3080 Ti"),
        ("NVIDIA RTX A6000", "RTX A6000"),
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada"),
        ("NVIDIA RTX PRO 6000 Blackwell Server Edition", "RTX PRO 6000"),
        ("Orin (nvgpu)", "Orin"),
    ],
)
def test_model(name, model):
    assert model_of({"name": name}) == model


def test_mixed_and_nameless_gpus():
    gpus = [{"name": None, "architecture": "rubin"}, {"pci_device_id": "3fff"}, *[{"name": "Tesla T4"}] * 2]
    assert describe_gpus(gpus) == "2x T4 + 1x Rubin + 1x device 3fff"
    assert describe_gpus([]) == "none"
