import os

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._containers.component import ContainerToolkitComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn.component import CudnnComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.component import ToolkitComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.component import DriverComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables import (
    container_toolkit,
    cudnn,
    driver,
    stack,
    toolkit,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables import uninstall as uninstall_table
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.dry_run import dry_run
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system import scratch
from ansible_collections.gpufleet.nvidia.plugins.module_utils._uninstall.uninstall import uninstall

from tests.unit.facts.hosts import uname

from .repository import KERNEL, OLD
from .scratch_host import ScratchHost

# The modules: the options of each, and its work.
DRIVER = {**driver.DRIVER_OPTIONS, **driver.CONNECTION}, DriverComponent().provision
TOOLKIT = toolkit.ONE_TOOLKIT, ToolkitComponent().provision
CUDNN = cudnn.ONE_CUDNN, CudnnComponent().provision
CONTAINERS = container_toolkit.CONTAINER_OPTIONS, ContainerToolkitComponent().provision
PLAN = stack.PLAN, dry_run
UNINSTALL = uninstall_table.UNINSTALL, uninstall


@pytest.fixture
def host(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "uname", uname(KERNEL))
    monkeypatch.setattr(os, "fsync", lambda _: None)  # most of the time otherwise
    monkeypatch.setattr(scratch, "TOP", str(tmp_path))
    umask = os.umask(0o022)
    yield ScratchHost(tmp_path / "root")
    os.umask(umask)


@pytest.fixture
def with_driver(host):
    host.run(DRIVER, version=OLD)
    return host
