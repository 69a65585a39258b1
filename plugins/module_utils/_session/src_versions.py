"""The release of an installer that is given as src comes from the file, since its name may be any, or out of date."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import Placement
from .._options.requested_stack import RequestedCudnn, RequestedStack, RequestedToolkit
from .._options.tables.driver import read_driver_settings
from .._probe.sources import installer_release
from .._version import agree


def with_installers_read(requested: RequestedStack, params: Mapping[str, Any]) -> RequestedStack:
    """Takes versions from the installer files, so that a replaced src is not met by the installed release."""

    def cudnn(entry: RequestedCudnn) -> RequestedCudnn:
        if "cudnn" not in requested.manage or entry.placement.method != "package":
            return entry
        return replace(entry, version=_version("cuDNN", entry.version, entry.placement))

    def toolkit(entry: RequestedToolkit) -> RequestedToolkit:
        if "toolkit" in requested.manage and entry.placement.method == "package":
            entry = replace(entry, version=_version("CUDA", entry.version, entry.placement))
        return replace(entry, cudnn=entry.cudnn and cudnn(entry.cudnn))

    driver = requested.driver
    if "driver" in requested.manage:
        driver = _version("driver", driver, read_driver_settings(params).placement)
    return replace(
        requested,
        driver=driver,
        toolkits=tuple(map(toolkit, requested.toolkits)),
        cudnn=cudnn(requested.all_cudnn[0]).version,
        cudnn_by_toolkit=tuple((cuda, cudnn(entry)) for cuda, entry in requested.cudnn_by_toolkit),
    )


def _version(title: str, wanted: str, placement: Placement) -> str:
    src = placement.src
    if not src or "://" in src or wanted in (AUTO, NONE):
        return wanted
    release = installer_release(src) if placement.remote_src else placement.seen and placement.seen.release
    if release and not agree(release, wanted):
        raise Refusal(
            f"{os.path.basename(src)} holds {title} {release}, and not {wanted}.",
            f"Give the file of {wanted} as src. For {release}, use NVIDIA's name for that file, and ask for {release}.",
        )
    return max(wanted, release or "", key=len)
