"""An installed cuDNN fits only a CUDA that it has a build for, and packages hold the headers of one major."""

from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts

from .hosts import host

LIB = "/usr/lib/x86_64-linux-gnu"
BOTH = [{"version": "13.0", "cudnn": "9.14"}, {"version": "11.8", "cudnn": "8.9"}]


def plan(*copies, components=("runtime", "headers"), **options):
    facts = host("T4", system="ubuntu 22.04", cudnn=[{"path": LIB, **copy} for copy in copies])
    requested = replace(read_requested_stack(Catalog(), **options), cudnn_components=components)
    return resolve(host_from_facts(facts), requested, Catalog())


@pytest.mark.parametrize(
    ("version", "cuda", "fits"),
    [
        ("7.6.5", "13.0", False),
        ("7", "11.8", False),
        ("6.0.21", "12.9", False),
        ("8.9.7", "13.0", False),
        ("8.6.0", "12.9", False),
        ("9.10.2", "13.0", False),
        ("9.14.0", "11.8", False),
        ("9.40.0", "11.8", False),
        ("8.9.7", "12.9", True),
        ("9", "13.0", True),
        ("9.40.0", "13.0", True),
    ],
)
def test_a_copy_of_unknown_build_is_kept_only_where_it_may_fit(version, cuda, fits):
    [(__, cudnn)] = plan({"version": version, "method": "archive"}, cuda=cuda).toolkits
    assert bool(cudnn.installed) == fits


@pytest.mark.parametrize("entries", [BOTH, BOTH[::-1]])
def test_the_second_major_with_headers_comes_by_archive(entries):
    assert [cudnn.method for __, cudnn in plan(cuda=entries).toolkits] == ["package", "archive"]
    assert [cudnn.method for __, cudnn in plan(cuda=entries, components=("runtime",)).toolkits] == ["package"] * 2


@pytest.mark.parametrize(("headers", "method"), [(True, "archive"), (False, "package")])
def test_installed_headers_of_cudnn_8_hold_their_place(headers, method):
    old = {"version": "8.9.7", "cuda_major": 11, "method": "package", "headers": headers}
    [(__, cudnn)] = plan(old, cuda="13.0").toolkits
    assert cudnn.method == method


def test_two_majors_with_headers_by_package_are_refused():
    entries = [BOTH[0], {"version": "11.8", "cudnn": {"version": "8.9", "method": "package"}}]
    conflict = plan(cuda=entries).conflict
    assert "headers" in conflict.cause and "cudnn_components: [runtime]" in conflict.fix
