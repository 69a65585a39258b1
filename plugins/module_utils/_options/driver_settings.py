"""How the driver is to be set up, beyond which one it is."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from .._errors import Refusal
from .module_parameters import Parameters, read_module_parameters
from .parsing import read_optional_switch
from .placement import ANYHOW, Placement, read_driver_placement


@dataclass(frozen=True)
class DriverSettings:
    """None leaves a setting as the host has it."""

    kernel: str | None = None
    allow_replace: bool = False
    placement: Placement = ANYHOW
    signing_key: str | None = field(default=None, repr=False)
    signing_certificate: str | None = None
    module_parameters: Parameters | None = None
    peermem: bool | None = None
    persistence: bool = True
    device_nodes: bool | None = None


def read_driver_settings(params: Mapping[str, Any]) -> DriverSettings:
    kernel = (params.get("kernel") or "").strip()
    if not re.fullmatch(r"[\w.+~-]{0,128}", kernel):
        raise Refusal("nvidia_driver_kernel is not a kernel release.", "Write it as `uname -r` prints it.")
    key, certificate = ((params.get(name) or "").strip() or None for name in ("signing_key", "signing_certificate"))
    if bool(key) != bool(certificate):
        raise Refusal(
            "Only one of nvidia_driver_signing_key and nvidia_driver_signing_certificate is set.", "Give both."
        )
    placement = read_driver_placement(params.get("src"), params.get("checksum"))
    return DriverSettings(
        kernel=kernel or None,
        allow_replace=bool(params.get("allow_replace")),
        placement=placement,
        signing_key=key,
        signing_certificate=certificate,
        module_parameters=read_module_parameters(params.get("module_parameters", "auto")),
        peermem=read_optional_switch("nvidia_driver_peermem", params.get("peermem")),
        persistence=bool(params.get("persistence", True)),
        device_nodes=read_optional_switch("nvidia_driver_device_nodes", params.get("device_nodes")),
    )


def requested_driver(params: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of read_requested_stack among a module's driver options, all but the version."""
    settings = read_driver_settings(params)
    names = ("kernel_modules", "source", "compute_only", "prebuilt", "fabric_manager")
    return {
        **{name: params.get(name) for name in names},
        "allow_replace": settings.allow_replace,
        "take_over": bool(params.get("take_over")),
        "driver_placement": settings.placement,
        "site_key": settings.signing_key is not None,
    }
