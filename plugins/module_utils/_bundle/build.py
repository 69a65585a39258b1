"""A builder's part of a bundle: the files for the hosts of its own system."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext, suppress
from dataclasses import asdict
from functools import partial

from .._catalog.systems import APT, DNF, PackageManager
from .._download import cache
from .._errors import Refusal
from .._formats.bundle_manifest import Section, system_name
from .._session.session import Session
from .._system.disk import Lock, remove_empty
from .apt_collector import AptCollector
from .collector import Collector
from .contents import Contents
from .dnf_collector import DnfCollector
from .gathered_files import GatheredFiles, outbox_of
from .order import read_order


def build(session: Session) -> None:
    work, system = session.params["work"], system_name(session.host.system)
    if not work:
        raise Refusal("nvidia_bundle was called without its action plugin.", "Call it as a task.")
    session.result["system"] = system
    outbox = outbox_of(session.site, system)
    if work.get("is_fetched"):
        _empty(outbox)
    elif system in work["orders"]:
        with nullcontext() if work["looks_only"] else Lock(f"{outbox}/{cache.LOCK}", session.site.lock_timeout):
            _gather(session, system)


def _empty(outbox: str) -> None:
    """Does nothing while another build runs, which counts on these files and removes them at its own end."""
    with suppress(Refusal), Lock(lock := f"{outbox}/{cache.LOCK}", 0):
        cache.remove({*cache.ours_in_outbox(outbox)} - {lock})
    remove_empty(outbox)


def _gather(session: Session, system: str) -> None:
    work = session.params["work"]
    orders = [read_order(session.catalog, order) for order in work["orders"][system]]
    installer = session.installer
    staged = installer.staged
    staged.shield_driver = False  # the builder's own driver is not what this is about
    collectors: dict[PackageManager, Callable[[], Collector]] = {
        APT: partial(AptCollector, staged),
        DNF: partial(DnfCollector, staged, installer.names),
    }
    installer.manager = collector = collectors[installer.system.package_manager]()
    session.site.supply = gathered = GatheredFiles(
        session.site, system, work["have"], work["listed"], work["looks_only"]
    )
    contents = Contents(session, collector)
    for order in orders:
        contents.add(order, work["present"])
    contents.add_named(work["packages"])
    repositories = collector.store(gathered)
    files = tuple(gathered.items[path] for path in sorted(gathered.items))
    section = Section(tuple(sorted(contents.stacks)), tuple(sorted(contents.kernels)), tuple(repositories), files)
    session.ledger.changes.clear()  # what the dry installs predicted
    session.result.update(section=asdict(section), outbox=gathered.outbox, download_bytes=gathered.fetched_bytes)
