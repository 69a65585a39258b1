"""From the stacks that hosts will get to the packages and files that a bundle has to hold."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import replace

from .._catalog import packages as names
from .._catalog.driver_sets import prebuilt_module
from .._catalog.vaults import VAULTS
from .._containers.install import choose_build
from .._cuda.cudnn.install import ensure_cudnn_files
from .._cuda.toolkit.install import ensure_toolkit_files
from .._download.download import announce_downloads, as_download
from .._driver.entry import runfile_download
from .._driver.kernel_needs import other_source_of_headers
from .._errors import Refusal
from .._options.container_toolkit import PACKAGES as CONTAINER_PACKAGES
from .._options.placement import Placement
from .._packages.dnf.vault import stage_vaults
from .._plan import driver_requests, requests
from .._plan.cudnn_choice import CudnnChoice
from .._plan.driver_choice import DriverChoice
from .._plan.offer import NVLINK5, newest_match
from .._plan.stack import resolve
from .._plan.toolkit_choice import ToolkitChoice
from .._plan.transaction import Request
from .._session.planning import IndexOffer
from .._session.session import Session
from .._version import major, numbers, series, upstream
from .collector import Collector
from .order import Order

_FOR_A_KERNEL = re.compile(r"-[0-9]+\.[0-9]+\.[0-9]+-")  # prebuilt modules, of which each kernel has its own
# What a server needs with gcc or a newer glibc because of what it has already, which an empty root does not show.
_USUAL_RPMS = ("gcc-plugin-annobin", "glibc-langpack-en", "glibc-minimal-langpack")


class Contents:
    def __init__(self, session: Session, collector: Collector) -> None:
        self.stacks: dict[str, None] = {}
        self.kernels: dict[str, None] = {}
        self._session = session
        self._system = session.system
        self._collector = collector
        self._gathered: dict[str, list[str]] = {}

    def add(self, order: Order, present: bool) -> None:
        try:
            self._add_stack(order)
            self._add_container_toolkit(order)
        except Refusal as refusal:
            raise Refusal(f"For {order.name}: {refusal.cause}", refusal.fix) from refusal
        more = [("", other) for other in order.variants()]
        for what, other in (*more, *(order.present() if present else ())):
            try:
                self._add_stack(other)
            except Refusal as refusal:
                if what:
                    self._warn(f"The bundle cannot hold {what}, which {order.name} has now. {refusal.cause.strip()}")

    def add_named(self, packages: Iterable[str]) -> None:
        """Last, when every repository in use is staged."""
        plugin = self._collector.hold_plugin
        self._collector.index(None if self.stacks else "nvidia")
        usual = self._collector.versions(_USUAL_RPMS) if self._system.uses_rpm and self.stacks else ()
        for name in (*packages, *([plugin] if plugin else ()), *sorted({row.name for row in usual})):
            self._gather(Request({name: None}))

    def _warn(self, text: str) -> None:
        self._session.ledger.warnings.append(text)

    def _gather(self, request: Request) -> list[str]:
        if request.install and repr(request) not in self._gathered:
            self._gathered[repr(request)] = self._collector.gather(request)
        return self._gathered.get(repr(request), [])

    def _carry_older(self, dependencies: Iterable[str]) -> None:
        """A new driver may move those that NVIDIA builds too, such as dkms, and the way back needs the host's."""
        rows = self._collector.versions(dependencies)
        moving = {row.name for row in rows if row.origin == "nvidia"}
        for row in rows:
            if row.name in moving and not names.belongs_to_driver(row.name, row.version):
                self._collector.carry({row.name: row.version})

    def _carry_removable(self, order: Order) -> None:
        """What may go with the host's driver, for the way back."""
        toolkits = {series(row.version) for row in order.host.toolkits if row.version and row.method == "package"}
        metas = [name for version in sorted(toolkits) for name in names.cuda_metas(version)]
        for row in self._collector.versions([names.PRIME, names.DEBIAN_ALTERNATIVE, *metas]):
            if row.name not in metas or series(upstream(row.version)) in toolkits:
                self._collector.carry({row.name: row.version})

    def _gather_offered(self, wanted: Iterable[str]) -> None:
        offered = {row.name for row in self._collector.index(None)}
        for name in (name for name in wanted if name in offered):
            self._gather(Request({name: None}, source="distro"))

    def _add_stack(self, order: Order) -> None:
        stack = resolve(order.host, order.requested, self._session.catalog, lambda: IndexOffer(self._session))
        if stack.conflict:
            raise stack.conflict
        if stack.driver and not stack.driver.installed:
            self._add_driver(order, stack.driver)
        for toolkit, cudnn in stack.toolkits:
            if toolkit and not toolkit.installed:
                self._add_toolkit(order, toolkit)
            if toolkit and toolkit.compat:
                self._gather(Request({names.compat_package(series(toolkit.version)): None}))
            if cudnn and not cudnn.installed:
                self._add_cudnn(order, cudnn, cudnn.cuda_major if toolkit else None)

    def _add_container_toolkit(self, order: Order) -> None:
        if order.container_toolkit:
            build = choose_build(self._collector.index("container"), order.container_toolkit)
            versions = dict.fromkeys(CONTAINER_PACKAGES, build)
            self._gather(Request(versions, pins=versions, source="container"))
            self.stacks[f"container toolkit {upstream(build)}"] = None

    def _add_src(self, placement: Placement) -> bool:
        """Returns whether there is one. A path is on the hosts already."""
        if placement.src and (download := as_download(placement.src, placement.checksum)):
            announce_downloads(self._session.site, [download])
        return placement.src is not None

    def _add_driver(self, order: Order, choice: DriverChoice) -> None:
        collector, system = self._collector, self._system
        if choice.fabric == NVLINK5:
            collector.index("nvidia")
        if not self._add_src(order.settings.placement) and choice.source == "runfile":
            announce_downloads(self._session.site, [runfile_download(self._session, choice, order.settings.placement)])
        if choice.source == "runfile" and choice.fabric:
            self._gather(driver_requests.fabric_request(collector.index("nvidia"), system, choice, ()))
        if choice.source == "runfile" or order.settings.placement.src:
            request = Request(dict.fromkeys(names.runfile_tools(system)), source="distro")
        else:
            request = driver_requests.driver_request(collector.index(choice.source), system, choice, ())
            offered = {row.name for row in collector.index(None)}
            daemon = offered.intersection(driver_requests.persistence_daemon(request, system, choice.branch))
            request = replace(request, install={**request.install, **{name: request.pins.get(name) for name in daemon}})
        self._add_kernels(order, choice, request)
        needed = self._gather(collector.with_dkms(request))
        if order.has_driver:  # facts do not tell which of its packages, and each needs a successor and a way back
            collector.carry({name: version for name, version in request.pins.items() if not _FOR_A_KERNEL.search(name)})
            self._carry_older(needed)
            self._carry_removable(order)
        self.stacks[f"driver {choice.version} ({choice.kernel_modules})"] = None

    def _add_kernels(self, order: Order, choice: DriverChoice, driver: Request) -> None:
        collector, system = self._collector, self._system
        if order.host.system.distribution in VAULTS:
            for kernel in order.kernels:  # one at a time, since the bundle holds kernel-devel-matched for each
                stage_vaults(collector, self._session.installer.staged, order.host.system, [kernel])
        for kernel in order.kernels:
            if choice.prebuilt:
                name = prebuilt_module(str(choice.kernel_modules), choice.branch, kernel)
                what, gone = f"prebuilt modules of driver {choice.version} for", not collector.versions([name])
                request = replace(driver, install={**driver.install, name: None})
            else:
                install, lacking = driver_requests.headers_request(collector.index(None), system, [kernel], ())
                what, gone, request = "the headers of", bool(lacking), Request(install, source="distro")
            cause = f"No repository of the builder has {what} kernel {kernel}."
            if gone and kernel == order.kernels[0]:
                more, where = other_source_of_headers(collector, self._session.installer.staged, order.host.system)
                raise Refusal(
                    f"{cause}{more}",
                    f"Update the host's kernel, or for the builder {where}.",
                )
            if gone:
                self._warn(f"{cause} {order.name} boots that kernel next.")
                continue
            self._gather(request)
            self.kernels[kernel] = None
            if system.has_header_metas and not choice.prebuilt:
                self._gather_offered(self._likely_with(kernel))

    def _likely_with(self, kernel: str) -> list[str]:
        """Facts tell neither a host's kernel meta package, nor which gcc built its kernel."""
        flavour = re.sub(r"^[^-]+-([0-9]+-)?", "", kernel)
        metas = [f"linux-headers-{flavour}", f"linux-headers-{flavour}-hwe-{self._system.release}"]
        usual = self._system.gcc if self._system.kernels_may_need_newer_gcc else None
        return metas + ([f"gcc-{usual + step}" for step in (1, 2)] if usual else [])

    def _in_scratch(self, placement: Placement) -> Placement:
        return replace(placement, prefix=f"{self._session.installer.staged.scratch}/home")

    def _add_toolkit(self, order: Order, choice: ToolkitChoice) -> None:
        placement, version = choice.requested.placement, choice.version
        components = placement.components or order.toolkit_components
        if choice.method == "conda":
            self._warn(f"A bundle holds no conda packages, so CUDA {version} is left out.")
            return
        if not self._add_src(placement):
            if choice.method == "package":
                version = self._add_toolkit_packages(choice, components)
            else:
                there = replace(choice, requested=replace(choice.requested, placement=self._in_scratch(placement)))
                ensure_toolkit_files(self._session, there, components, None)
        limit = next((row.max_gcc for row in self._session.catalog.toolkits if row.version == series(version)), None)
        offered = {row.name for row in self._collector.index(None)}
        older = [f"g++-{number}" for number in range(limit or 0, 4, -1) if f"g++-{number}" in offered]
        self._gather_offered(
            [self._system.cxx_package, *(older[:1] if (limit or 0) < (self._system.gcc or 99) else ())]
        )
        self.stacks[f"CUDA {version}"] = None

    def _add_toolkit_packages(self, choice: ToolkitChoice, components: tuple[str, ...]) -> str:
        index = self._collector.index("nvidia")
        version = newest_match(requests.toolkit_versions(index), choice.version) or choice.version
        metas = names.toolkit_packages(self._system, series(version))
        roots = names.toolkit_metas(self._system, series(version), components)
        request = requests.toolkit_request(index, version, roots)
        builds = self._collector.builds(names.series_suffix(series(version)))
        extras = requests.extras_request(builds, self._system, version, components)
        request = Request({**request.install, **extras.install})
        if len(numbers(choice.requested.version)) > 2:
            request = requests.pinned(request, requests.release_pins(builds, metas.values(), version), set())
        self._gather(request)
        # Hosts learn from this one which toolkits there are.
        self._collector.carry(requests.toolkit_request(index, version).install)
        return version

    def _add_cudnn(self, order: Order, choice: CudnnChoice, toolkit_major: int | None) -> None:
        components = list(dict.fromkeys(("runtime", *(choice.placement.components or order.cudnn_components))))
        version = choice.version
        if choice.method == "conda":
            self._warn(f"A bundle holds no conda packages, so cuDNN {version} is left out.")
            return
        if not self._add_src(choice.placement):
            if choice.method == "package":
                index = self._collector.index("nvidia")
                groups = names.cudnn_packages(self._system, major(version), choice.cuda_major)
                build = str(requests.cudnn_runtime_version(index, choice))
                self._gather(requests.cudnn_request(index, build, groups, components, set()))
            else:
                there = replace(choice, home=self._in_scratch(choice.placement).prefix)
                version = ensure_cudnn_files(self._session, there, components, toolkit_major)
        self.stacks[f"cuDNN {version} for CUDA {choice.cuda_major}"] = None
