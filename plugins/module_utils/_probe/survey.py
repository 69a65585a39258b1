"""A whole host from every source, for the facts."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from .host import read_host
from .machine import Machine
from .survey_model import CudnnFacts, DriverFacts, GpuFacts, Survey, SystemFacts, ToolkitFacts, known_fields


def survey_host(machine: Machine, subsets: Collection[str], search_paths: Sequence[str] = ()) -> Survey:
    host = read_host(machine, search_paths)
    return Survey(
        system=SystemFacts(**known_fields(host.system)),
        gpus=tuple(GpuFacts(**known_fields(gpu)) for gpu in host.gpus),
        nvswitch=host.nvswitch,
        driver=DriverFacts(**known_fields(host.driver)),
        toolkits=tuple(ToolkitFacts(**known_fields(toolkit)) for toolkit in host.toolkits),
        cudnn=tuple(CudnnFacts(**known_fields(copy)) for copy in host.cudnn),
    )
