"""What the install record tells about a host: whether its driver is ours, and what is only half installed."""

from __future__ import annotations

from dataclasses import replace

from .._formats.install_record import DRIVER, InstallRecord, Transaction, Wanted, cudnn_component
from .._probe.model import Cudnn, Driver, Host
from .driver_choice import DriverChoice


def wanted_driver(choice: DriverChoice) -> Wanted:
    return Wanted(
        version=choice.version,
        kernel_modules=str(choice.kernel_modules),
        source=str(choice.source),
        compute_only=bool(choice.compute_only),
        prebuilt=bool(choice.prebuilt),
    )


def is_our_driver(record: InstallRecord, driver: Driver) -> bool:
    entry = record.entry(DRIVER)
    by_runfile = (entry.wanted.source, entry.wanted.version) == ("runfile", driver.installed_version)
    return by_runfile if driver.source == "runfile" else bool(entry.roots)


def driver_is_half_done(driver: Driver, record: InstallRecord) -> bool:
    """False once someone has finished the job by hand, with this driver or another."""
    entry = record.entry(DRIVER)
    if not record.unfinished(DRIVER) or driver.source == "runfile":
        return False
    if driver.state == "ready" and entry.pending.packages is Transaction.INSTALL:
        return False
    return driver.installed_version in (None, entry.wanted.version, entry.pending.replaces)


def _cudnn_is_half_done(copy: Cudnn, record: InstallRecord) -> bool:
    if not copy.version or not copy.path.startswith("/usr/lib"):
        return False
    # Its files may be there before the package is listed, and then tell no CUDA major.
    recorded = [entry.wanted.cuda_major for entry in record.in_use.values() if entry.wanted.cuda_major]
    majors = [copy.cuda_major] if copy.cuda_major else recorded
    return any(record.unfinished(cudnn_component(copy.version, cuda)) for cuda in majors)


def as_recorded(host: Host, record: InstallRecord) -> Host:
    """What an interrupted run left half installed does not count, and our own driver's source needs no guess."""
    driver, wanted = host.driver, record.entry(DRIVER).wanted
    if wanted and wanted.version == driver.installed_version and driver.source != "runfile":
        driver = replace(driver, source=wanted.source)
    return replace(
        host,
        driver=Driver() if driver_is_half_done(driver, record) else driver,
        toolkits=tuple(row for row in host.toolkits if not record.unfinished(row.path.removeprefix("/usr/local/"))),
        cudnn=tuple(copy for copy in host.cudnn if not _cudnn_is_half_done(copy, record)),
    )
