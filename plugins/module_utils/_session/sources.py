"""The release of an installer that is given as src comes from the file, since its name may be any, or out of date."""

from __future__ import annotations

import os
from dataclasses import replace

from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import Placement
from .._options.requested_stack import CudnnWish, ToolkitWish, Wish
from .._probe.sources import installer_release
from .._version import agree


def with_installers_read(wish: Wish, driver: Placement) -> Wish:
    """Otherwise the release that is installed would go on satisfying the wish after its src was replaced."""

    def cudnn(entry: CudnnWish) -> CudnnWish:
        if "cudnn" not in wish.manage or entry.placement.method != "package":
            return entry
        return replace(entry, version=_version("cuDNN", entry.version, entry.placement))

    def toolkit(entry: ToolkitWish) -> ToolkitWish:
        if "toolkit" in wish.manage and entry.placement.method == "package":
            entry = replace(entry, version=_version("CUDA", entry.version, entry.placement))
        return replace(entry, cudnn=entry.cudnn and cudnn(entry.cudnn))

    return replace(
        wish,
        driver=_version("driver", wish.driver, driver) if "driver" in wish.manage else wish.driver,
        toolkits=tuple(map(toolkit, wish.toolkits)),
        cudnn=cudnn(wish.all_cudnn[0]).version,
        cudnn_by_toolkit=tuple((cuda, cudnn(entry)) for cuda, entry in wish.cudnn_by_toolkit),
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
