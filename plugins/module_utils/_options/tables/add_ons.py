"""The components that are off unless asked for. Every run imports this, so their tables must import little."""

from __future__ import annotations

from typing import NamedTuple

from ..option import Option, Table, task_option
from .container_toolkit import CONTAINER_OPTIONS, IN_PROVISION
from .dcgm import DCGM_IN_PROVISION, DCGM_OPTIONS
from .environments import ENVIRONMENT_OPTIONS
from .gpu_settings import GPU_SETTINGS, SETTING_OPTIONS
from .libraries import LIBRARY_OPTIONS
from .slurm_gres import GRES_OPTIONS, GRES_SWITCH


class AddOn(NamedTuple):
    option: str  # of nvidia_stack_info, which holds its options
    module: str  # also its tag. Its task registers `__<module>_result`
    title: str  # in the plan: at most 12 characters
    table: Table
    role: str | None = None  # that has its variables
    switch: Option | None = None  # the variable that turns it on in the playbooks
    asked_by: tuple[str, ...] = ()  # without a switch: it is on where one of these options is not empty
    in_upgrade: bool = False  # nvidia_upgrade takes its options too
    facts: tuple[str, ...] = ()  # the parts of the facts that its `drift` reads

    @property
    def rows(self) -> list[Option]:
        return [row for row in (self.switch, *self.table.values()) if row and row.variable]


# By their names in `manage` and in a plan's steps, in the order of COMPONENTS.
ADD_ONS = {
    "libraries": AddOn(
        "libraries",
        "cuda_libraries",
        "Libraries",
        LIBRARY_OPTIONS,
        role="cuda_toolkit",
        asked_by=("libraries",),
        in_upgrade=True,
        facts=("libraries",),
    ),
    "environments": AddOn(
        "environments",
        "gpufleet_environments",
        "Environments",
        ENVIRONMENT_OPTIONS,
        role="gpufleet_environments",
        asked_by=("environments",),
        in_upgrade=True,
    ),
    "settings": AddOn(
        "gpu_settings",
        "nvidia_gpu_settings",
        "Settings",
        GPU_SETTINGS,
        role="nvidia_gpu_settings",
        asked_by=(*SETTING_OPTIONS, "per_gpu"),
        in_upgrade=True,
        facts=("gpus", "record"),
    ),
    "container": AddOn(
        "container_toolkit",
        "nvidia_container_toolkit",
        "Containers",
        CONTAINER_OPTIONS,
        role="nvidia_container_toolkit",
        switch=IN_PROVISION,
    ),
    "dcgm": AddOn(
        "dcgm",
        "nvidia_dcgm",
        "DCGM",
        DCGM_OPTIONS,
        role="nvidia_dcgm",
        switch=DCGM_IN_PROVISION,
        in_upgrade=True,
        facts=("dcgm",),
    ),
    "gres": AddOn(
        "slurm_gres",
        "slurm_gres",
        "Slurm",
        GRES_OPTIONS,
        role="slurm_gres",
        switch=GRES_SWITCH,
        in_upgrade=True,
        facts=("record", "gpus"),
    ),
}

ADD_ON_ROWS = [row for add_on in ADD_ONS.values() for row in add_on.rows]
PLANNED_ADD_ONS = {
    add_on.option: task_option("Its options, where it takes part.", type="dict", suboptions=add_on.table)
    for add_on in ADD_ONS.values()
}
UPGRADED_ADD_ONS = {add_on.option: PLANNED_ADD_ONS[add_on.option] for add_on in ADD_ONS.values() if add_on.in_upgrade}
