"""Which folders a change of packages depends on. A lab host shows what dpkg and rpm do there."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages import package_folders
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

from ..prefix.conftest import write_tree
from .users import MALLORY, folder, needs_root

pytestmark = needs_root
HOME = "usr/local/cuda-12.4"


@pytest.mark.parametrize(
    ("name", "theirs", "is_refused"),
    [
        ("cuda-nvcc-12-4", "", True),
        ("cuda-nvcc-12-4", "nvvm", True),
        ("cuda-nvcc-12-4", "samples", False),
        ("libcublas-dev-12-4", "targets/x86_64-linux/lib", True),
        ("cuda-toolkit-12-4-config-common", "", True),
        ("libcublas-dev-12-4", "nvvm", False),
        ("cuda-nvcc-12-9", "", False),
        ("cudnn9-cuda-12-4", "", False),
    ],
)
def test_only_the_folders_of_the_changing_packages_count(public, name, theirs, is_refused):
    write_tree(public, {"var/lib/dpkg/info/cuda-nvcc-12-4.list": f"/{HOME}\n/{HOME}/nvvm/bin/cicc\n".encode()})
    folder(public / HOME / theirs, MALLORY)
    if is_refused:
        with pytest.raises(Refusal, match=f"the user {MALLORY} can change {public / HOME / theirs}. Fix"):
            package_folders.require_roots_folders(Machine(str(public)), [name], ["cuda-nvcc-12-4"], uses_rpm=False)
    else:
        package_folders.require_roots_folders(Machine(str(public)), [name], ["cuda-nvcc-12-4"], uses_rpm=False)
