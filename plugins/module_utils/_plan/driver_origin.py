"""Where a new driver may come from on this host, and in which shape."""

from __future__ import annotations

import re

from .._catalog.packages import is_desktop_package, is_prebuilt_module
from .._options.parsing import AUTO
from .._version import major, numbers
from .available import NVLINK5, NVSWITCH
from .conflict import Conflict
from .context import Context

_FIRST_NVLINK5_CAPABILITY = 10


def has_prebuilt_modules(context: Context) -> bool:
    """Of the installed driver: those of an earlier one are often left behind."""
    version = context.host.driver.installed_version
    names = (package.name for package in context.host.packages if is_prebuilt_module(package.name))
    return bool(version) and any(re.search(rf"nvidia-{major(str(version))}[.-]", name) for name in names)


def dkms_modules_load(context: Context) -> bool:
    system = context.host.system
    return not system.secure_boot or bool(system.dkms_key_enrolled) or context.requested.site_key


def takes_prebuilt(context: Context) -> bool:
    requested, offered = context.requested, context.system.has_signed_modules
    possible = offered and requested.source in (AUTO, "distro")
    if requested.prebuilt and not possible:
        where = f"the source {requested.source}" if offered else context.system_name
        raise Conflict(
            f"Prebuilt modules come from Ubuntu's own packages, and {where} has none.",
            {"source": "distro"} if offered else None,
            {"prebuilt": None},
        )
    if requested.prebuilt or (possible and requested.prebuilt is None and has_prebuilt_modules(context)):
        return True
    if dkms_modules_load(context):
        return False
    if possible and requested.prebuilt is None:
        return True
    raise Conflict(
        "Secure Boot is on, and would reject the module: no key that DKMS signs with is enrolled.",
        {"source": "distro", "prebuilt": True} if offered else None,
        {"driver": AUTO} if requested.driver != AUTO and context.host.driver.installed_version else None,
        advice=enrolment_steps("KEY.der") + " Then set nvidia_driver_signing_key and nvidia_driver_signing_certificate."
        " This makes a pair: `openssl req -new -x509 -newkey rsa:2048 -nodes -days 36500 -subj /CN=gpu-modules/"
        " -addext extendedKeyUsage=codeSigning -keyout KEY.pem -outform DER -out KEY.der`.",
    )


def enrolment_steps(certificate: str) -> str:
    return f"Enrol a key: run `mokutil --import {certificate}`, reboot, and confirm at the host's console."


def sources(context: Context, prebuilt: bool) -> list[str]:
    requested = context.requested
    if requested.source == "runfile" and (requested.driver == AUTO or len(numbers(requested.driver)) < 2):
        raise Conflict(
            "A runfile is one exact version, and there is no index to choose it from.",
            {"source": AUTO},
            advice="Give the full nvidia_driver_version with nvidia_driver_checksum, or the file as nvidia_driver_src.",
        )
    possible = ["nvidia", "distro"] if context.system.distro_branches else ["nvidia"]
    if requested.source not in (AUTO, "runfile", *possible):
        raise Conflict(f"{context.system_name} has no driver source {requested.source}.", {"source": AUTO})
    return ["distro"] if prebuilt else possible if requested.source == AUTO else [requested.source]


def is_compute_only(context: Context, replacing: bool) -> bool:
    """Unless told, a replacement keeps the shape of the driver before it."""
    if context.requested.compute_only is not None:
        return context.requested.compute_only
    packages = context.host.packages
    from_packages = replacing and bool(packages) and context.host.driver.source != "runfile"
    return from_packages and not any(is_desktop_package(row.name, row.version) for row in packages)


def fabric(context: Context) -> str | None:
    wanted, host, targets = context.requested.fabric_manager, context.host, context.targets
    if wanted and host.gpus and not host.nvswitch:
        raise Conflict("This host has no NVSwitch, and Fabric Manager fails without one.", {"fabric_manager": None})
    if not (host.nvswitch if wanted is None else wanted):
        return None
    has_nvlink5 = any(not row.known or major(row.generation.capability) >= _FIRST_NVLINK5_CAPABILITY for row in targets)
    return NVLINK5 if has_nvlink5 else NVSWITCH
