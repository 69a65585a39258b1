"""What a component is given when a bundle is built: the request, and the contents that it adds to."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol, cast

from .._download.download import announce_downloads, as_download
from .._formats.bundle_manifest import Item
from .._formats.lockfile import LockedStack
from .._options.parsing import NONE
from .._options.placement import Placement
from .._options.requested_stack import RequestedStack
from .._options.upstreams import Location
from .._packages.manager import Manager
from .._plan.transaction import Request
from .._probe.model import Host
from .session import Session


@dataclass(frozen=True)
class BundleRequest:
    """One kind of host with one set of requested versions."""

    name: str
    host: Host
    kernels: tuple[str, ...]  # the first is the one that the driver cannot do without
    requested: RequestedStack
    variables: Mapping[str, Any]  # the roles' variables, as they were given
    driver_placement: Placement
    has_driver: bool  # in fact, whatever `host` says
    title: str = ""  # for something that the host has now: what to call it in a warning
    facts: Mapping[str, Any] = field(default_factory=dict)  # for what an add-on has there now
    locked: LockedStack | None = None  # its entry in a lockfile

    def only(self, title: str, **wanted: Any) -> BundleRequest:
        """A request for one thing that the host has now, as if it had no toolkit and no cuDNN."""
        kept = ("assume_gpus", "platform", "toolkit_components", "cudnn_components")
        nothing = RequestedStack(NONE, toolkits=(), cudnn=NONE, **{key: getattr(self.requested, key) for key in kept})
        host = replace(self.host, toolkits=(), cudnn=())
        return replace(self, title=title, host=host, requested=replace(nothing, **wanted), variables={})


class Collector(Manager, Protocol):
    """A package manager that gathers packages for other hosts."""

    def gather(self, request: Request) -> list[str]:
        """Notes all that a host with nothing installed would need for it, and returns their names."""

    def carry(self, versions: Mapping[str, str | None]) -> None:
        """Notes these alone."""


class Files(Protocol):
    """Those of a bundle that no package manager lists."""

    items: dict[str, Item]

    def add_file(self, path: str, origin: Location, name: str = "") -> str:
        """Moves a file of the builder's into the bundle, and returns its checksum. Hosts can read it by `name`."""


class BundleContents:
    def __init__(self, session: Session, collector: Collector) -> None:
        self.session = session  # the builder's
        self.collector = collector
        self.stacks: set[str] = set()  # for the summary, such as "CUDA 12.9.1"
        self.kernels: set[str] = set()
        self._gathered: dict[str, list[str]] = {}

    @property
    def files(self) -> Files:
        return cast(Files, self.session.context.supply)

    @property
    def scratch_home(self) -> str:
        """An empty prefix. A dry install into it names the files to download."""
        return f"{self.session.installer.staged.scratch}/home"

    def warn(self, text: str) -> None:
        self.session.ledger.warnings.append(text)

    def gather(self, request: Request) -> list[str]:
        """Adds these packages with all that they depend on, and returns the names."""
        if request.install and repr(request) not in self._gathered:
            self._gathered[repr(request)] = self.collector.gather(request)
        return self._gathered.get(repr(request), [])

    def available(self, names: Iterable[str]) -> list[str]:
        """Those of the packages that a repository of the builder has."""
        known = {row.name for row in self.collector.index(None)}
        return [name for name in names if name in known]

    def gather_if_available(self, names: Iterable[str]) -> None:
        for name in self.available(names):
            self.gather(Request({name: None}, source="distro"))

    def add_src(self, placement: Placement) -> None:
        """Adds a src that is a URL. One that is a path is on the hosts already."""
        if placement.src and (download := as_download(placement.src, placement.checksum)):
            announce_downloads(self.session.context, [download])
