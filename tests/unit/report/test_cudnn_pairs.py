"""Each toolkit is shown with its own cuDNN."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.inventory import predicted_inventory
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.outcomes import versions

from ..install.hosts import host, toolkit

NO_DRIVER = {"installed_version": None, "kernel_modules": None}
PACKAGE = {"version": "9.10.2", "path": "/usr/lib64", "cuda_major": 12}


def inside(cuda, version):
    return {"version": version, "path": f"/usr/local/cuda-{cuda}/lib64", "cuda_major": int(cuda[:2])}


@pytest.mark.parametrize(
    ("toolkits", "copies", "shown"),
    [
        (
            "11.8 12.4 12.8",
            [inside("12.4", "9.1.0"), inside("11.8", "8.9.7"), PACKAGE],
            "11.8: 8.9.7, 12.4: 9.1.0, 12.8: 9.10.2",
        ),
        ("12.8 12.9", [PACKAGE], "9.10.2"),
        ("13.0 12.8", [PACKAGE], "12.8: 9.10.2, 13.0: none"),
        ("13.0", [PACKAGE], "13.0: none, other: 9.10.2"),
        ("", [PACKAGE], "9.10.2"),
        ("12.8 13.0", [], "-"),
        ("12.8 13.0", [{"version": "9.10.2"}], "9.10.2"),  # as an older journal has it
    ],
)
def test_what_a_host_has(toolkits, copies, shown):
    assert versions({"driver": NO_DRIVER, "toolkits": [*map(toolkit, toolkits.split())], "cudnn": copies})[2] == shown


def test_what_a_host_will_have():
    node = host_from_facts(host("A100"))
    cudnn = {"12.8": "9.10", "12.4": "9.1", "11.8": "8.9"}
    stack = resolve(node, read_requested_stack(Catalog(), cuda=list(cudnn), cudnn=cudnn), Catalog())
    after = predicted_inventory(node, stack)
    assert versions(after)[1:] == ["11.8, 12.4, 12.8", "11.8: 8.9, 12.4: 9.1, 12.8: 9.10.2"]
    assert [row["path"] for row in after["toolkits"] if row["default"]] == ["/usr/local/cuda-12.8"]
