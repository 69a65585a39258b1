"""What a toolkit's components need besides their meta packages."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.packages import toolkit_extras
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.requests import Build, extras_request

from tests.unit.install.systems import SYSTEM


@pytest.mark.parametrize(
    ("family", "series", "components", "expected"),
    [
        ("ubuntu", "13.0", ["full", "development"], ""),
        ("ubuntu", "13.0", ["runtime"], ""),
        ("debian", "13.0", ["compiler"], "cuda-nvdisasm-13-0"),
        ("el", "12.2", ["development"], "cuda-crt-12-2 cuda-nvml-devel-12-2 cuda-nvtx-12-2"),
        ("ubuntu", "12.1", ["development"], "cuda-nvcc-12-1 cuda-nvml-dev-12-1 cuda-nvtx-12-1"),
    ],
)
def test_their_names(family, series, components, expected):
    assert toolkit_extras(SYSTEM[family], series, components) == expected.split()


def test_they_are_of_the_release_and_only_those_that_the_index_has():
    builds = [
        Build("cuda-compiler-13-0", "13.0.0-1", {"cuda-crt-13-0": "13.0.48"}),
        *(Build("cuda-crt-13-0", version, {}) for version in ("13.0.88-1", "13.0.48-1")),
        Build("cuda-nvtx-13-0", "13.0.85-1", {}),
    ]
    request = extras_request(builds, SYSTEM["ubuntu"], "13.0.0", ["development"])
    assert request.install == {"cuda-crt-13-0": "13.0.48-1", "cuda-nvtx-13-0": None}
