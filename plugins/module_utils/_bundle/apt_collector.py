"""apt, resolving for a host that has nothing installed."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from functools import cached_property

from .._catalog.packages import INDEXED_NAMES
from .._errors import Refusal
from .._formats.bundle_manifest import Archive
from .._options.upstreams import DEB_ARCHITECTURES, VENDOR_REPOSITORIES, is_nvidia_repository, vendor_path
from .._packages.apt.files import host_sources
from .._packages.apt.lists import PLAIN_LISTS, Deb, PackageList, package_lists, read_debs
from .._packages.apt.manager import Apt
from .._packages.apt.view import AptView
from .._packages.installer import Installer
from .._plan.transaction import Available, Request
from .._secrets import public_url
from .._system.ledger_files import File, write_file
from .gathered_files import GatheredFiles, PackageCopy, is_carried, slug

_FIELDS = ("Package", "Version", "Architecture", "Multi-Arch", "Provides")


class AptCollector(Apt):
    def __init__(self, installer: Installer) -> None:
        super().__init__(installer.staged)
        self._status = f"{self._staged.scratch}/status"
        self._architectures = (DEB_ARCHITECTURES[self._staged.architecture], "all")
        self._wanted: set[tuple[str, str | None]] = set()

    @cached_property
    def _view(self) -> AptView:
        write_file(self._status, File(b""))
        os.makedirs(pins := f"{self._staged.scratch}/pins")
        # Those about NVIDIA's packages are for this host's own driver. The others keep foreign repositories out.
        for path in self._staged.machine.glob("/etc/apt/preferences.d/*"):
            if not re.search("nvidia|cuda", self._staged.machine.read(path), re.IGNORECASE):
                os.symlink(path, f"{pins}/{os.path.basename(path)}")
        settings = (
            *PLAIN_LISTS,
            f'Dir::State::status "{self._status}";',
            f'Dir::State::extended_states "{self._status}.extended";',
            f'Dir::Etc::preferencesparts "{pins}";',
            'APT::Immediate-Configure "false";',  # it finds no order for an empty root, and we want none
        )
        view = AptView(self._staged, host_sources(self._staged.machine), settings)
        view.needs_every_index = True  # without its updates, a bundle would be older than the hosts
        return view

    @cached_property
    def _installed(self) -> dict[str, dict[str, str]]:
        layout = "\t".join(f"${{{field}}}" for field in ("db:Status-Status", *_FIELDS))
        rows = self._shell.require("dpkg-query", "--show", "--showformat", f"{layout}\n").splitlines()
        packages = (dict(zip(_FIELDS, row.split("\t")[1:])) for row in rows if row.startswith("installed\t"))
        return {row["Package"]: row for row in packages if row["Architecture"] in self._architectures}

    def index(self, source: str | None) -> list[Available]:
        before = self._index
        if super().index(source) is not before:
            self._assume_unoffered()
        return self._index

    def _assume_unoffered(self) -> None:
        """What this host has and no repository offers cannot be carried, and is taken to be on the others too."""
        write_file(self._status, File(b""))
        offered = set(self._shell.require("apt-cache", "-c", self._view.config, "pkgnames").split())
        records = (
            "".join(f"{field}: {value}\n" for field, value in row.items() if value) + "Status: install ok installed\n"
            for name, row in self._installed.items()
            if name not in offered and not re.search(f"{INDEXED_NAMES}|cuda", name)
        )
        write_file(self._status, File("\n".join(records).encode()))

    def gather(self, request: Request) -> list[str]:
        changes = self.simulate(request)
        self._wanted.update((change.name, change.new) for change in changes)
        return [change.name for change in changes]

    def carry(self, versions: Mapping[str, str | None]) -> None:
        self._wanted.update(versions.items())

    def _debs(self, listing: PackageList) -> Iterator[Deb]:
        """Also what is built along with a wanted package and installed here: libc6 moves only with libc-bin."""
        names = {*self._installed, *(name for name, __ in self._wanted)}
        listed = (deb for deb, __ in read_debs(listing.file))
        debs = [deb for deb in listed if deb.name in names and deb.architecture in self._architectures]
        builds = {_build(deb) for deb in debs if (deb.name, deb.version) in self._wanted}
        for deb in debs:
            along = deb.name in self._installed and _build(deb) in builds and not re.search(INDEXED_NAMES, deb.name)
            if is_carried(deb.name) and (along or (deb.name, deb.version) in self._wanted):
                yield deb

    def _archive(self, listing: PackageList, top: str) -> Archive:
        system, architecture = self._staged.system, self._staged.architecture
        for role in VENDOR_REPOSITORIES:
            if is_nvidia_repository(listing.site, system, architecture, role):
                return Archive(f"{top}/{role}/{vendor_path(role, system, architecture)}", role, listing.suite or "/")
        return Archive(f"{top}/distro/{slug(listing.site)}", "distro", listing.suite or "/")

    def store(self, gathered: GatheredFiles) -> list[Archive]:
        listings = package_lists(self._shell, self._view.config)
        lists = {listing: debs for listing in listings if (debs := [*self._debs(listing)])}
        for listing, debs in lists.items():
            if not listing.signed or not _release_files(listing):
                raise Refusal(
                    f"{debs[0].name} comes from {public_url(listing.site)}, which is not signed.",
                    "Build on a host without that repository.",
                )
        archives = {listing: self._archive(listing, gathered.system) for listing in lists}
        offered = (_as_copy(deb, listing, archives[listing]) for listing, debs in lists.items() for deb in debs)
        used = gathered.add_packages(self, offered)
        components: dict[Archive, set[str]] = {}
        for listing, archive in archives.items():
            if archive.path in used:
                components.setdefault(archive, set()).update(filter(None, [listing.component]))
                _store_index(gathered, listing, archive)
                if archive.role == "distro" and not listing.origin.startswith(("Ubuntu", "Debian")):
                    self._staged.warnings.append(
                        f"{lists[listing][0].name} comes from {public_url(listing.site)}."
                        " A host that lacks the key of that repository refuses the bundle."
                    )
        keys = [self._staged.machine.read_bytes(f"{self._staged.scratch}/{role}.gpg") for role in VENDOR_REPOSITORIES]
        gathered.add_keys(self._staged, components, keys)
        return [Archive(row.path, row.role, row.suite, tuple(sorted(names))) for row, names in components.items()]


def _as_copy(deb: Deb, listing: PackageList, archive: Archive) -> PackageCopy:
    origin = f"{listing.site}/{deb.filename}"
    return PackageCopy(deb.name, deb.version, archive.path, deb.filename, origin, deb.size, deb.sha256)


def _build(deb: Deb) -> tuple[str, str]:
    return deb.source, deb.version.rpartition(":")[2]


def _release_files(listing: PackageList) -> dict[str, str]:
    stem = listing.file[: -len(listing.key.replace("_", "%5f"))]
    for names in (("InRelease",), ("Release", "Release.gpg")):
        if all(os.path.isfile(stem + name) for name in names):
            return {name: stem + name for name in names}
    return {}


def _store_index(gathered: GatheredFiles, listing: PackageList, archive: Archive) -> None:
    folder = f"dists/{archive.suite}" if listing.component else archive.suite
    for name, source in {**_release_files(listing), listing.key: listing.file}.items():
        path = os.path.normpath(f"./{folder}/{name}")
        gathered.add_index(f"{archive.path}/{path}", source, f"{listing.site}/{path}")
