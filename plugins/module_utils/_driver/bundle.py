"""The driver's packages and files for a bundle, with what each kernel needs to get its module."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from .._catalog import packages as names
from .._catalog.driver_sets import prebuilt_module
from .._catalog.kernel_names import likely_headers_metas
from .._catalog.systems import OperatingSystem
from .._catalog.vaults import VAULTS
from .._download.download import announce_downloads
from .._errors import Refusal
from .._options.parsing import AUTO, NONE
from .._options.placement import ANYHOW
from .._packages.dnf.vault import stage_vaults
from .._plan import driver_requests
from .._plan.available import NVLINK5
from .._plan.driver_choice import DriverChoice
from .._plan.transaction import Request
from .._probe.model import Driver, Host
from .._session.bundling import BundleContents, BundleRequest, Collector
from .._version import major, series, upstream
from .kernel_needs import other_source_of_headers
from .source import runfile_download

_FOR_A_KERNEL = re.compile(r"-[0-9]+\.[0-9]+\.[0-9]+-")  # prebuilt modules, of which each kernel has its own


def possible_drivers(request: BundleRequest) -> Iterator[BundleRequest]:
    """What else the same request may lead to on a host that has a driver."""
    requested, installed = request.requested, request.host.driver.installed_version
    if not installed or requested.driver == NONE:
        return
    may_be_prebuilt = _may_be_prebuilt(request.host) and requested.prebuilt is None
    if requested.driver == str(major(installed)):  # upgrade takes the newest release of a branch
        request = _without_driver(request)
        yield request
    if may_be_prebuilt:
        yield replace(request, requested=replace(request.requested, prebuilt=True))


def installed_driver(request: BundleRequest) -> Iterator[BundleRequest]:
    """The driver that the host has from packages, as a request for a host that lacks it."""
    version, fabric_manager = request.host.driver.installed_version, request.requested.fabric_manager
    if version and request.host.driver.source in ("nvidia", "distro"):
        same = request.only(f"driver {version}", driver=version, fabric_manager=fabric_manager, site_key=True)
        same = _without_driver(replace(same, host=request.host, driver_placement=ANYHOW))
        yield same
        if _may_be_prebuilt(request.host):
            yield replace(same, title="", requested=replace(same.requested, prebuilt=True))


def _may_be_prebuilt(host: Host) -> bool:
    """Facts do not tell whether the host's driver is."""
    return host.driver.source == "distro" and host.system.similar_row.has_signed_modules


def _without_driver(request: BundleRequest) -> BundleRequest:
    """As for a host with no driver. Its source and kind of modules stay, unless the request names others."""
    driver, requested = request.host.driver, replace(request.requested, manage=("driver",))
    if requested.source == AUTO and driver.source in ("nvidia", "distro"):
        requested = replace(requested, source=driver.source)
    if requested.kernel_modules == AUTO and driver.kernel_modules:
        requested = replace(requested, kernel_modules=driver.kernel_modules)
    return replace(request, host=replace(request.host, driver=Driver()), requested=requested)


def add_driver(contents: BundleContents, request: BundleRequest, choice: DriverChoice) -> None:
    session, collector, placement = contents.session, contents.collector, request.driver_placement
    system = session.system
    if choice.fabric == NVLINK5:
        collector.index("nvidia")
    contents.add_src(placement)
    if choice.source == "runfile" and not placement.src:
        announce_downloads(session.context, [runfile_download(session, choice, placement)])
    if choice.source == "runfile" and choice.fabric:
        contents.gather(driver_requests.fabric_request(collector.index("nvidia"), system, choice, ()))
    if choice.source == "runfile" or placement.src:
        driver = Request(dict.fromkeys(names.runfile_tools(system)), source="distro")
    else:
        driver = driver_requests.driver_request(collector.index(choice.source), system, choice, ())
        daemon = contents.available(driver_requests.persistence_daemon(driver, system, choice.branch))
        driver = replace(driver, install={**driver.install, **{name: driver.pins.get(name) for name in daemon}})
    _add_kernels(contents, request, choice, driver)
    needed = contents.gather(collector.with_dkms(driver))
    if request.has_driver:  # facts do not tell which of its packages, and each needs a successor and a way back
        collector.carry({name: version for name, version in driver.pins.items() if not _FOR_A_KERNEL.search(name)})
        _carry_older(collector, needed)
        _carry_removable(collector, request.host)
    contents.stacks.add(f"driver {choice.version} ({choice.kernel_modules})")


def _add_kernels(contents: BundleContents, request: BundleRequest, choice: DriverChoice, driver: Request) -> None:
    collector, system, staged = contents.collector, contents.session.system, contents.session.installer.staged
    if request.host.system.distribution in VAULTS:
        for kernel in request.kernels:  # one at a time, since the bundle holds kernel-devel-matched for each
            stage_vaults(collector, staged, request.host.system, [kernel])
    # Facts do not tell which kernel a host has beside UEK, so it is taken to be the builder's.
    beside = [row for row in contents.session.host.packages if row.name == "kernel-core"]
    for kernel in request.kernels:
        if choice.prebuilt:
            name = prebuilt_module(str(choice.kernel_modules), choice.branch, kernel)
            what, gone = f"prebuilt modules of driver {choice.version} for", not collector.versions([name])
            packages = replace(driver, install={**driver.install, name: None})
        else:
            install, lacking = driver_requests.headers_request(collector.index(None), system, [kernel], beside)
            what, gone, packages = "the headers of", bool(lacking), Request(install, source="distro")
        cause = f"No repository of the builder has {what} kernel {kernel}."
        if gone and kernel == request.kernels[0]:
            more, where = other_source_of_headers(collector, staged, request.host.system)
            raise Refusal(f"{cause}{more}", f"Update the host's kernel, or for the builder {where}.")
        if gone:
            contents.warn(f"{cause} {request.name} boots that kernel next.")
            continue
        contents.gather(packages)
        contents.kernels.add(kernel)
        if system.has_header_metas and not choice.prebuilt:
            contents.gather_if_available(_likely_with(system, kernel))


def _likely_with(system: OperatingSystem, kernel: str) -> list[str]:
    """Facts tell neither a host's kernel meta package, nor which gcc built its kernel."""
    metas = likely_headers_metas(system, kernel)
    usual = system.gcc if system.kernels_may_need_newer_gcc else None
    return metas + ([f"gcc-{usual + step}" for step in (1, 2)] if usual else [])


def _carry_older(collector: Collector, dependencies: Iterable[str]) -> None:
    """A new driver may move packages that NVIDIA builds too, such as dkms. A rollback needs the host's version."""
    rows = collector.versions(dependencies)
    moving = {row.name for row in rows if row.origin == "nvidia"}
    for row in rows:
        if row.name in moving and not names.belongs_to_driver(row.name, row.version):
            collector.carry({row.name: row.version})


def _carry_removable(collector: Collector, host: Host) -> None:
    """Packages that may be removed with the host's driver. A rollback needs them."""
    toolkits = {series(row.version) for row in host.toolkits if row.version and row.method == "package"}
    metas = [name for version in sorted(toolkits) for name in names.cuda_metas(version)]
    for row in collector.versions([names.PRIME, names.DEBIAN_ALTERNATIVE, *metas]):
        if row.name not in metas or series(upstream(row.version)) in toolkits:
            collector.carry({row.name: row.version})
