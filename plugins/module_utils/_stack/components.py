"""The components, in the order in which they are installed. `uninstall` goes backwards."""

from __future__ import annotations

from .._containers.component import ContainerToolkitComponent
from .._cuda.cudnn.component import CudnnComponent
from .._cuda.libraries.component import LibrariesComponent
from .._cuda.toolkit.component import ToolkitComponent
from .._dcgm.component import DcgmComponent
from .._driver.component import DriverComponent
from .._environments.component import EnvironmentsComponent
from .._session.component import Component
from .._settings.component import GpuSettingsComponent
from .._slurm.component import GresComponent

COMPONENTS: list[Component] = [
    DriverComponent(),
    ToolkitComponent(),
    CudnnComponent(),
    LibrariesComponent(),
    EnvironmentsComponent(),
    GpuSettingsComponent(),
    ContainerToolkitComponent(),
    DcgmComponent(),
    GresComponent(),
]
