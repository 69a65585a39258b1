"""Gets the driver's source, which is a repository, a local installer or a runfile, and installs from it."""

from __future__ import annotations

from .._catalog.driver_sets import runfile_path
from .._download.context import Download
from .._errors import Refusal
from .._options.placement import Placement
from .._options.tables.driver import DriverSettings, read_driver_settings
from .._plan.driver_choice import DriverChoice
from .._session.installers import installer_for
from .._session.session import Session
from .activation import Reboot
from .install import ensure_driver


def apply_driver(session: Session, choice: DriverChoice) -> Reboot | None:
    settings = read_driver_settings(session.params)
    if choice.installed:
        return ensure_driver(session.installer, choice, settings)
    if choice.source == "runfile":
        return ensure_driver(session.installer, choice, settings, _runfile(session, choice, settings))
    installer = installer_for(session, settings.placement)
    if installer is None:
        return None
    reboot = ensure_driver(installer, choice, settings)
    session.installer.packages = installer.packages
    return reboot


def runfile_download(session: Session, choice: DriverChoice, placement: Placement) -> Download:
    from .._download.download import as_download

    download = as_download(placement.src, placement.checksum) if placement.src else None
    path = runfile_path(choice.version, session.context.architecture)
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

    context, placement = session.context, settings.placement
    if placement.src and "://" not in placement.src:
        path = obtain(context, placement.src, placement.checksum)
    else:
        download = runfile_download(session, choice, placement)
        if context.dry:
            announce_downloads(context, [download])
            return ""
        path = fetch(context, [download])[0]
    check_runfile(session.installer, path, choice.version)
    return path
