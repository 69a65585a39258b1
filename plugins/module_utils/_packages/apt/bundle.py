"""apt on a bundle, and on none of the host's own repositories."""

from __future__ import annotations

import glob
import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from urllib.parse import quote

from ..._download.bundle import Bundle
from ..._errors import BundleFault
from ..._formats.apt_sources import parse_sources, stanza
from ..._formats.bundle_manifest import REBUILD, Archive, Item
from ..._formats.openpgp import split_keys
from ..._options.upstreams import DEB_ARCHITECTURES
from ..._plan.transaction import Change, Request
from ..._probe.machine import Machine
from ..._system.ledger_files import File, write_file
from ..keys import bundled_key, not_as_signed
from ..staged import StagedRepositories
from .files import host_sources, trusted_keys
from .lists import PLAIN_LISTS, package_lists, read_debs
from .manager import Apt
from .view import AptView

_SETTINGS = (
    *PLAIN_LISTS,
    'Acquire::IndexTargets::deb::Packages::CompressionTypes "uncompressed";',
    'Acquire::By-Hash "false";',
    # A bundle is a snapshot, and outlives the week for which Debian signs an index.
    'Acquire::Check-Valid-Until "false";',
    'Acquire::AllowInsecureRepositories "false";',
    'APT::Get::AllowUnauthenticated "false";',
)


class BundleView(AptView):
    """apt checks each repository's whole index. Its lists are then cut down to the packages that are there."""

    def __init__(self, staged: StagedRepositories, bundle: Bundle) -> None:
        self._bundle = bundle
        self.tree = f"{staged.scratch}/bundle"
        self.debs: dict[tuple[str, str], list[tuple[Item, str]]] = {}  # by name and version, with the signed checksum
        self._archives = [row for row in bundle.section.repositories if not (staged.local and row.role == "nvidia")]
        super().__init__(staged, sources={}, settings=_SETTINGS)

    def need(self, source: str | None) -> bool:
        if self._needs:
            return False
        bundle = self._bundle
        bundle.lay_out(bundle.obtain(item for item in bundle.section.files if item.kind in ("index", "key")), self.tree)
        self._texts["/etc/apt/sources.list.d/bundle.sources"] = "\n".join(map(self._entry, self._archives))
        self._refresh()
        self._narrow()
        self._needs.add(None)
        return True

    def publish(self) -> bool:
        """The host has no use for lists of a repository that goes away."""
        return False

    def _site(self, archive: Archive) -> str:
        return f"file:{self.tree}/{quote(archive.path)}"

    def _entry(self, archive: Archive) -> str:
        keyring = self._path(f"bundle-{archive.role}.gpg")
        if not os.path.exists(keyring):
            staged, role = self._staged, archive.role
            key = _host_keys(staged.machine) if role == "distro" else bundled_key(staged, self._bundle, role)
            write_file(keyring, File(key))
        entry = stanza(self._site(archive), archive.suite, archive.components, keyring)
        return f"{entry}Targets: Packages\nArchitectures: {DEB_ARCHITECTURES[self._staged.architecture]}\n"

    def _update(self) -> None:
        result = self._run_update()
        if result.status:
            raise BundleFault(
                f"apt does not accept the bundle's index:\n{result.stderr.replace(f'file:{self.tree}/', '')[-1500:]}\n",
                f"{REBUILD} Each repository in it must be signed by NVIDIA or with a key that this host has.",
            )

    def _narrow(self) -> None:
        held = {self._site(row): self._bundle.section.below(row, "package") for row in self._archives}
        for listing in package_lists(self._staged.shell, self.config):
            if listing.site not in held:
                continue
            items, kept = held[listing.site], []
            for deb, record in read_debs(listing.file) if items else ():
                if deb.filename in items:
                    self.debs.setdefault((deb.name, deb.version), []).append((items[deb.filename], deb.sha256))
                    kept.append(record)
            write_file(listing.file, File(b"".join(kept)))
        for cache in glob.glob(self._path("*pkgcache.bin")):
            os.unlink(cache)


def _host_keys(machine: Machine) -> bytes:
    rows = (row for path, text in host_sources(machine).items() for row in parse_sources(path, text))
    paths = ["/etc/apt/trusted.gpg", *machine.glob("/etc/apt/trusted.gpg.d/*.[ga][ps][gc]")]
    # A closed site may have removed its sources.
    paths += [f"/usr/share/keyrings/{name}-archive-keyring.gpg" for name in ("debian", "ubuntu")]
    files = [*map(machine.read_bytes, paths), *(data for row in rows for data in trusted_keys(machine, row))]
    keys: dict[str, bytes] = {}
    for fingerprint, key in (pair for data in files for pair in split_keys(data).items()):
        keys[fingerprint] = max(key, keys.get(fingerprint, b""), key=len)  # a newer copy has more subkeys
    return b"".join(keys.values())


class BundleApt(Apt):
    def __init__(self, staged: StagedRepositories, bundle: Bundle) -> None:
        super().__init__(staged)
        self._bundle = bundle

    @cached_property
    def _view(self) -> BundleView:
        self.wait_for_locks()
        return BundleView(self._staged, self._bundle)

    def _items(self, versions: Iterable[tuple[str, str | None]]) -> list[Item]:
        found = [pair for name, version in versions if version for pair in self._view.debs.get((name, version), ())]
        for item, signed in found:
            if signed and signed != item.sha256:
                raise not_as_signed(item)
        return [item for item, __ in found]

    def _arriving(self, changes: list[Change]) -> list[Item]:
        return self._items((change.name, change.new) for change in changes)

    def download_sizes(self, request: Request, changes: list[Change]) -> dict[str, int]:
        items = self._arriving(changes)
        self._bundle.lay_out(self._bundle.prepare(items), self._view.tree)
        return {item.path: item.size for item in items}

    def download(self, request: Request, changes: list[Change]) -> None:
        self._bundle.lay_out(self._bundle.obtain(self._arriving(changes)), self._view.tree)
        super().download(request, changes)

    def execute(self, request: Request, changes: list[Change]) -> None:
        super().execute(request, changes)
        self._bundle.discard(self._arriving(changes))

    def prepare(self, versions: Mapping[str, str]) -> None:
        self._bundle.prepare(self._items(versions.items()))

    def fetch(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        items = self._items(versions.items())
        self._bundle.lay_out(self._bundle.obtain(items), self._view.tree)
        paths = super().fetch(versions, directory)
        self._bundle.discard(items)
        return paths
