"""The release of an installer that is given as src comes from the file, since its name may be any, or out of date."""

from __future__ import annotations

import os
from dataclasses import replace

from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import Placement
from .._options.requested_stack import RequestedCudnn, RequestedStack, RequestedToolkit
from .._probe.sources import installer_release
from .._version import agree


def with_installers_read(requested: RequestedStack, driver: Placement) -> RequestedStack:
    """Takes versions from the installer files, so that a replaced src is not met by the installed release."""

    def cudnn(entry: RequestedCudnn) -> RequestedCudnn:
        if "cudnn" not in requested.manage or entry.placement.method != "package":
            return entry
        return replace(entry, version=_version("cuDNN", entry.version, entry.placement))

    def toolkit(entry: RequestedToolkit) -> RequestedToolkit:
        if "toolkit" in requested.manage and entry.placement.method == "package":
            entry = replace(entry, version=_version("CUDA", entry.version, entry.placement))
        return replace(entry, cudnn=entry.cudnn and cudnn(entry.cudnn))

    return replace(
        requested,
        driver=_version("driver", requested.driver, driver) if "driver" in requested.manage else requested.driver,
        toolkits=tuple(map(toolkit, requested.toolkits)),
        cudnn=cudnn(requested.all_cudnn[0]).version,
        cudnn_by_toolkit=tuple((cuda, cudnn(entry)) for cuda, entry in requested.cudnn_by_toolkit),
    )


def _version(title: str, asked: str, placement: Placement) -> str:
    src = placement.src
    if not src or "://" in src or asked in (AUTO, NONE):
        return asked
    release = installer_release(src) if placement.remote_src else placement.seen and placement.seen.release
    if release and not agree(release, asked):
        raise Refusal(
            f"{os.path.basename(src)} holds {title} {release}, and not {asked}.",
            f"Give the file of {asked} as src. For {release}, use NVIDIA's name for that file, and ask for {release}.",
        )
    return max(asked, release or "", key=len)
