"""No plan installs an nvcc that compiles nothing with the host's C library."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._frameworks import read_frameworks

from .hosts import brief, host, running, toolkit

TRIXIE, RESOLUTE = "debian 13", "ubuntu 26.04"


def with_glibc(facts, glibc):
    return {**facts, "host": {**facts["host"], "glibc": glibc}}


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
    [
        (host("V100", system=TRIXIE), {}, "550 proprietary distro"),
        (host("V100", system=RESOLUTE), {}, "580 proprietary distro"),
        (with_glibc(host("V100", system="rocky 9"), "2.41"), {}, "580 proprietary nvidia"),
        (host("H100", system=TRIXIE), {"source": "distro"}, "550 proprietary distro"),
        (running("580.95.05", "H100", system=RESOLUTE), {}, "580 proprietary distro"),
        (host("H100", system=TRIXIE), {"framework": "tensorflow==2.18"}, "595 open nvidia"),
        (host("H100", system=RESOLUTE), {"framework": "jax[cuda12]"}, "595 open nvidia"),
    ],
)
def test_auto_installs_no_toolkit_where_none_compiles_and_says_what_works(facts, options, expected):
    assert brief(facts, **options) == expected
    [warning] = [text for text in resolve_stack(facts, **options)["warnings"] if "glibc" in text]
    assert "cuda_toolkit_components: [runtime]" in warning


@pytest.mark.parametrize(
    ("facts", "options", "expected"),
    [
        (host("H100", system=RESOLUTE, secure_boot=True), {}, "595 open distro; 13.2 9.29.0.40"),
        (host("H100", system=RESOLUTE, secure_boot=True), {"cuda": "none"}, "580 open distro"),
        (host("H100", system=RESOLUTE, secure_boot=True), {"cuda": 13}, "595 open distro; 13.2 9.29.0.40"),
        (host("H100", system=RESOLUTE), {"framework": "torch==2.12"}, "595 open nvidia; 13.2 9.20.0.48"),
        (host("H100", system=RESOLUTE), {"framework": "torch==2.11"}, "595 open nvidia; 13.2 9.19.0.56"),
        (host("H100", system=TRIXIE), {"framework": "torch==2.9"}, "595 open nvidia; 13.0 9.13.0.50"),
        (with_glibc(host("V100", system=TRIXIE), "2.40"), {}, "550 proprietary distro; 12.4 9.10"),
    ],
)
def test_the_driver_and_the_build_move_to_a_toolkit_that_compiles(facts, options, expected):
    assert brief(facts, **options) == expected


@pytest.mark.parametrize(
    ("facts", "cuda", "glibc", "instead"),
    [
        (host("H100", system=TRIXIE), "12.9", "2.41", "13.1"),
        (host("H100", system=TRIXIE), ["13.2", "12.4"], "2.41", ["13.2", "13.1"]),
        (host("H100", system=RESOLUTE), "13.1", "2.43", "13.2"),
        (host("V100", system=TRIXIE), "12", "2.41", "none"),
        (with_glibc(host("H100"), "2.44"), "13.0", "2.44", "13.2"),
    ],
)
def test_a_named_toolkit_is_refused_with_one_that_compiles(facts, cuda, glibc, instead):
    stack = resolve_stack(facts, cuda=cuda)
    assert f"glibc {glibc}" in stack["conflicts"][0]
    assert stack["alternatives"][0] == {"cuda": instead}


@pytest.mark.parametrize("entry", [{"components": ["runtime"]}, {"method": "conda", "prefix": "/opt/env"}])
def test_an_entry_that_needs_no_header_of_the_host_is_served(entry):
    assert brief(host("V100", system=TRIXIE), cuda=[{"version": "12.4", **entry}]).endswith("12.4 9.10")


def test_a_framework_that_loads_the_systems_cuda_gets_its_libraries():
    asked = read_requested_stack(Catalog(), frameworks=read_frameworks("tensorflow==2.12"))
    [(chosen, cudnn)] = resolve(host_from_facts(host("T4", system=TRIXIE)), asked, Catalog()).toolkits
    assert (chosen.version, chosen.requested.placement.components, cudnn.version) == ("11.8", ("runtime",), "8.6")


def test_the_roles_components_count_too():
    asked = read_requested_stack(Catalog(), toolkit_components=["runtime", "development"])
    [(chosen, __)] = resolve(host_from_facts(host("V100", system=TRIXIE)), asked, Catalog()).toolkits
    assert chosen.version == "12.4"


@pytest.mark.parametrize("options", [{}, {"cuda": "12.8"}, {"framework": "torch==2.9"}])
def test_what_is_installed_stays_with_a_warning(options):
    facts = running("595.71.05", "H100", system=TRIXIE, toolkits=[toolkit("12.8.1", True)])
    stack = resolve_stack(facts, **options)
    assert [entry["cuda"] for entry in stack["toolkits"]] == ["12.8"]
    assert any("glibc 2.41" in text for text in stack["warnings"])


def test_a_working_driver_is_not_replaced_for_a_toolkit_that_nobody_named():
    facts = running("570.211.01", "H100", system=TRIXIE, flavour="open", source="nvidia")
    assert brief(facts, allow_replace=True) == "570 open nvidia"


def test_no_compiler_is_added_to_an_installed_runtime():
    facts = running("550.163.01", "V100", system=TRIXIE, toolkits=[{**toolkit("12.4.1"), "nvcc": None}])
    assert brief(facts) == "550 proprietary distro"
    assert "glibc" in resolve_stack(facts, cuda="12.4")["conflicts"][0]
