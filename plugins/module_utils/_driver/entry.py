"""The driver's options, and the way from them to the files or the repository that it comes from."""

from __future__ import annotations

from typing import Any

from .._catalog.driver_sets import runfile_path
from .._download.site import Download
from .._errors import Refusal
from .._options.driver_settings import DriverSettings, read_driver_settings
from .._options.placement import Placement
from .._plan.driver_choice import DriverChoice
from .._session.installers import installer_for
from .._session.session import Session
from .activation import Reboot
from .install import ensure_driver

_AUTO = {"type": "raw", "default": "auto"}
# Those that hold no secret, and so may travel in a result.
PLAIN_DRIVER_OPTIONS: dict[str, dict[str, Any]] = {
    "kernel_modules": {"type": "str", "default": "auto"},
    "source": {"type": "str", "default": "auto"},
    "compute_only": _AUTO,
    "prebuilt": _AUTO,
    "fabric_manager": _AUTO,
    "kernel": {"type": "str"},
    "module_parameters": _AUTO,
    "peermem": _AUTO,
    "persistence": {"type": "bool", "default": True},
    "device_nodes": _AUTO,
    "allow_replace": {"type": "bool", "default": False},
    "take_over": {"type": "bool", "default": False},
    "checksum": {"type": "str"},
}
DRIVER_OPTIONS = {
    **PLAIN_DRIVER_OPTIONS,
    "src": {"type": "str"},
    "signing_key": {"type": "str", "no_log": True},
    "signing_certificate": {"type": "str"},
}


def apply_driver(session: Session, choice: DriverChoice) -> Reboot | None:
    settings = read_driver_settings(session.params)
    if choice.installed:
        return ensure_driver(session.installer, choice, settings)
    if choice.source == "runfile":
        return ensure_driver(session.installer, choice, settings, _runfile(session, choice, settings))
    installer = installer_for(session, settings.placement)
    reboot = ensure_driver(installer, choice, settings) if installer else None
    if installer:
        session.installer.packages = installer.packages
    return reboot


def runfile_download(session: Session, choice: DriverChoice, placement: Placement) -> Download:
    from .._download.download import as_download

    download = as_download(placement.src, placement.checksum) if placement.src else None
    path = runfile_path(choice.version, session.site.architecture)
    location = session.installer.staged.upstreams.base("runfile").below(path)
    if placement.checksum is None:
        raise Refusal(
            f"No manifest has the checksum of {location.url}.",
            "Download it once, and give what `sha256sum` prints as nvidia_driver_checksum.",
        )
    return download or Download(location, placement.checksum)


def _runfile(session: Session, choice: DriverChoice, settings: DriverSettings) -> str:
    """Its path, checked. Empty where a dry run has not got the file."""
    from .._download.download import announce_downloads, fetch, obtain
    from .runfile import check_runfile

    site, placement = session.site, settings.placement
    if placement.src and "://" not in placement.src:
        path = obtain(site, placement.src, placement.checksum)
    else:
        download = runfile_download(session, choice, placement)
        if site.dry:
            announce_downloads(site, [download])
            return ""
        path = fetch(site, [download])[0]
    check_runfile(session.installer, path, choice.version)
    return path
