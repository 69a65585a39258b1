"""The catalog against what is published: framework builds by architecture, what pip resolves, and the archives."""

import csv
from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.redistributables import select

from .hosts import host

RESOLUTIONS = Path(__file__).resolve().parents[4] / "shared/reference/data/packaging/pypi-resolutions.tsv"


def on_arm(gpu, framework):
    return resolve_stack(host(gpu, architecture="aarch64"), framework=framework)


@pytest.mark.parametrize(
    ("gpu", "framework", "cuda"),
    [
        ("GH200", "torch==2.5", "12.4"),
        ("GH200", "torch==2.6", "12.6"),
        ("GH200", "torch==2.7", "12.8"),
        ("GH200", "torch==2.8", "12.9"),
        ("B200", "torch==2.9", "12.8"),
        ("GH200", "torch==2.9.0+cu129", "12.9"),
        ("GH200", "torch==2.11", "13.0"),
        ("GH200", "torch", "13.2"),
        ("T4", "jax", "13.0"),
    ],
)
def test_arm_gets_a_build_that_exists_there(gpu, framework, cuda):
    stack = on_arm(gpu, framework)
    [chosen] = stack["frameworks"]
    assert (chosen["cuda"], stack["toolkits"][0]["cuda"]) == (cuda, cuda)
    assert chosen["pip_index"] is None or chosen["pip_index"].endswith(cuda.replace(".", ""))
    assert not any("Arm" in text for text in stack["warnings"])


@pytest.mark.parametrize(
    ("framework", "instead"),
    [("torch==2.8.0+cu128", ["torch==2.8"]), ("torch==2.3", ["torch==2.4"]), ("tensorflow", [])],
)
def test_a_build_that_arm_lacks_is_refused(framework, instead):
    stack = on_arm("GH200", framework)
    assert "for Arm" in stack["conflicts"][0]
    assert stack["alternatives"][0] == {"framework": instead}


def test_the_catalog_agrees_with_what_pip_resolves():
    if not RESOLUTIONS.exists():
        pytest.skip("the resolutions are not in ../shared/reference")
    rows = list(csv.DictReader(RESOLUTIONS.read_text().splitlines(), delimiter="\t"))
    assert rows
    for row in rows:
        stack = resolve_stack(host("H100"), framework=row["requirement"])
        [chosen] = stack["frameworks"]
        assert stack["warnings"] == [], row
        if chosen["name"] == "torch":
            assert (row["cuda"][:4], row["cudnn_resolved"]) == (chosen["cuda"], chosen["cudnn"])
        else:
            warnings = resolve_stack(host("V100"), framework=row["requirement"])["warnings"]
            drops_volta = int(row["cudnn_resolved"].split(".")[1]) > 10
            assert any("Pin nvidia-cudnn-cu12" in text for text in warnings) == drops_volta, row


def test_jax_0_12_is_known():
    stack = resolve_stack(host("H100"), framework="jax[cuda12]==0.12.2")
    assert (stack["warnings"], stack["frameworks"][0]["cudnn"]) == ([], "9.10.2.21")


def test_the_full_toolkit_has_the_tile_assembler():
    assert select(["cuda_tileiras", "nvidia_driver"], ["full"]) == {"cuda_tileiras": True}
