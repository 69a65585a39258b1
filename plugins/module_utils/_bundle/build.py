"""A builder's part of a bundle: the files for the hosts of its own system."""

from __future__ import annotations

from collections.abc import Iterable
from contextlib import nullcontext, suppress
from dataclasses import asdict, replace

from .._catalog.systems import APT, DNF, PackageManager
from .._download import cache
from .._errors import Refusal
from .._formats.bundle_manifest import Section, system_name
from .._plan.stack import resolve
from .._plan.transaction import Request
from .._probe.model import Driver
from .._session.bundling import BundleContents, BundleRequest
from .._session.planning import IndexVersions
from .._session.session import Session
from .._stack.components import COMPONENTS
from .._stack.locking import require_same_files
from .._system.disk import Lock, remove_empty
from .apt_collector import AptCollector
from .dnf_collector import DnfCollector
from .gathered_files import GatheredFiles, outbox_of
from .request import read_bundle_request

_COLLECTORS: dict[PackageManager, type[AptCollector | DnfCollector]] = {APT: AptCollector, DNF: DnfCollector}
# What a server needs with gcc or a newer glibc because of what it has already, which an empty root does not show.
_USUAL_RPMS = ("gcc-plugin-annobin", "glibc-langpack-en", "glibc-minimal-langpack")


def build(session: Session) -> None:
    work, system = session.params["work"], system_name(session.host.system)
    if not work:
        raise Refusal("nvidia_bundle was called without its action plugin.", "Call it as a task.")
    session.result["system"] = system
    outbox = outbox_of(session.context, system)
    if work.get("is_fetched"):
        _empty(outbox)
    elif system in work["requests"]:
        with nullcontext() if work["looks_only"] else Lock(f"{outbox}/{cache.LOCK}", session.context.lock_timeout):
            _gather(session, system)


def _empty(outbox: str) -> None:
    """Does nothing while another build runs, which counts on these files and removes them at its own end."""
    with suppress(Refusal), Lock(lock := f"{outbox}/{cache.LOCK}", 0):
        cache.remove({*cache.ours_in_outbox(outbox)} - {lock})
    remove_empty(outbox)


def _gather(session: Session, system: str) -> None:
    work = session.params["work"]
    requests = [read_bundle_request(session.catalog, request) for request in work["requests"][system]]
    installer = session.installer
    installer.staged.shield_driver = False  # the builder's own driver is not what this is about
    installer.manager = collector = _COLLECTORS[installer.system.package_manager](installer)
    gathered = GatheredFiles(session.context, system, work["have"], work["listed"], work["looks_only"])
    session.context.supply = gathered
    contents = BundleContents(session, collector)
    for request in requests:
        add_request(contents, request, work["present"])
    _add_packages(contents, work["packages"])
    repositories = collector.store(gathered)
    files = tuple(gathered.items[path] for path in sorted(gathered.items))
    section = Section(tuple(sorted(contents.stacks)), tuple(sorted(contents.kernels)), tuple(repositories), files)
    session.ledger.changes.clear()  # what the dry installs predicted
    session.result.update(section=asdict(section), outbox=gathered.outbox, download_bytes=gathered.fetched_bytes)


def add_request(contents: BundleContents, request: BundleRequest, present: bool) -> None:
    try:
        _add_stack(contents, request)
        if request.requested.locked_by:  # also for a node of this kind that is added later
            fresh = replace(request.host, driver=Driver(), toolkits=(), cudnn=())
            _add_stack(contents, replace(request, host=fresh))
    except Refusal as refusal:
        raise Refusal(f"For {request.name}: {refusal.cause}", refusal.fix) from refusal
    for other in (other for component in COMPONENTS for other in component.bundle_also(request, present)):
        try:
            _add_stack(contents, other)
        except Refusal as refusal:
            if other.title:
                cause = refusal.cause.strip()
                contents.warn(f"The bundle cannot hold {other.title}, which {request.name} has now. {cause}")


def _add_stack(contents: BundleContents, request: BundleRequest) -> None:
    session = contents.session
    stack = resolve(request.host, request.requested, session.catalog, lambda: IndexVersions(session))
    if stack.conflict:
        raise stack.conflict
    if request.locked and request.requested.locked_by:
        require_same_files(session, request.requested, request.locked, stack)
    for component in COMPONENTS:
        component.bundle(contents, request, stack)


def _add_packages(contents: BundleContents, packages: Iterable[str]) -> None:
    """Adds those that the user named. This comes last, when every repository in use is staged."""
    collector, plugin = contents.collector, contents.collector.hold_plugin
    collector.index(None if contents.stacks else "nvidia")
    usual = collector.versions(_USUAL_RPMS) if contents.session.system.uses_rpm and contents.stacks else ()
    for name in (*packages, *([plugin] if plugin else ()), *sorted({row.name for row in usual})):
        contents.gather(Request({name: None}))
