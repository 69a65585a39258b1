"""A builder's part of a bundle: the files for the hosts of its own system."""

from __future__ import annotations

from dataclasses import asdict

from .._apply.session import Session
from .._errors import Refusal
from .._plan.bundle_manifest import Section, system_name
from .apt_collector import AptCollector
from .collector import Collector
from .contents import Contents
from .dnf_collector import DnfCollector
from .order import read_order
from .shelf import Shelf


def build(session: Session) -> None:
    work, system = session.params["work"], system_name(session.host.system)
    if not work:
        raise Refusal("nvidia_bundle was called without its action plugin.", "Call it as a task.")
    session.result["system"] = system
    if system not in work["orders"]:
        return
    orders = [read_order(session.catalog, order) for order in work["orders"][system]]
    installer = session.installer
    stage = installer.stage
    stage.shield_driver = False  # the builder's own driver is not what this is about
    collector: Collector = DnfCollector(stage, installer.names) if stage.system.family == "el" else AptCollector(stage)
    installer.manager = collector
    session.site.supply = shelf = Shelf(session.site, system, work["have"], work["listed"], work["looks_only"])
    contents = Contents(session, collector)
    for order in orders:
        contents.add(order, work["present"])
    contents.add_named(work["packages"])
    repositories = collector.store(shelf)
    files = tuple(shelf.items[path] for path in sorted(shelf.items))
    section = Section(tuple(sorted(contents.stacks)), tuple(sorted(contents.kernels)), tuple(repositories), files)
    session.ledger.changes.clear()  # what the dry installs foretold
    session.result.update(section=asdict(section), outbox=shelf.outbox, download_bytes=shelf.fetched_bytes)
