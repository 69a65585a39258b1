"""dnf, resolving for a host that has nothing installed."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from .._catalog.packages import INDEXED_NAMES, OPENSSH, OPENSSL
from .._formats.bundle_manifest import Archive
from .._options.upstreams import VENDOR_REPOSITORIES
from .._packages.dnf.manager import Dnf, Rpm
from .._packages.installer import Installer
from .._plan.transaction import Request
from .gathered_files import GatheredFiles, PackageCopy, is_carried, slug


class DnfCollector(Dnf):
    def __init__(self, installer: Installer) -> None:
        super().__init__(installer.staged)
        self._installed = [name for name in installer.names if not re.search(f"{INDEXED_NAMES}|cuda", name)]
        self._wanted: set[str] = set()
        self._sees_dkms = False

    def _with_repositories(self, *options: tuple[str, str, str], unlocked: bool) -> dict[str, Any]:
        staged = self._staged
        root = {"empty_root": f"{staged.scratch}/root", "platform": f"platform:{staged.system.module_platform}"}
        # Without its updates, a bundle would be older than the hosts.
        whole = ("*", "skip_if_unavailable", "0")
        return {**super()._with_repositories(*options, whole, unlocked=True), **root, "zchunk": False}

    def with_dkms(self, request: Request) -> Request:
        """Without epel-release, which would give a closed host one more repository that it cannot reach."""
        if not self._sees_dkms and self._staged.upstreams.add_repository:
            self._stage_dkms(request)
            self._sees_dkms = True
        return request

    def gather(self, request: Request) -> list[str]:
        pins = request.install.items()
        # Such a package needs its kernel, which the hosts have and the builder's repositories no longer do.
        matched = {name: pin for name, pin in pins if name.endswith("-devel-matched") and pin in self.from_vault}
        self.carry(matched)
        request = replace(request, install={name: pin for name, pin in pins if name not in matched})
        arriving = self._arriving[tuple(self.simulate(request))]
        self._wanted.update(arriving)
        return [rpm.name for rpm in arriving.values()]

    def carry(self, versions: Mapping[str, str | None]) -> None:
        self._wanted.update(f"{name}-{version}" for name, version in versions.items())

    def _archive(self, name: str, top: str) -> Archive:
        roles = {entry: role for role in VENDOR_REPOSITORIES for entry in self._view.entries(role)}
        roles.update({"epel": "epel", **{entry: role for role, entry in self._view.ids.items()}})
        if name in roles:
            return Archive(f"{top}/{roles[name]}", roles[name])
        return Archive(f"{top}/distro/{slug(name)}", "distro")

    def store(self, gathered: GatheredFiles) -> list[Archive]:
        has_openssl = any(name.startswith(f"{OPENSSL}-") for name in self._wanted)
        if ssh := has_openssl and {row.name: None for row in self.versions(OPENSSH)}:
            self.gather(Request(ssh))
        # Also what is built along with a wanted package and installed here: glibc moves only with its language packs.
        rpms = [rpm for rpm in self.locate(self._wanted, self._installed) if is_carried(rpm.name)]
        archives = {name: self._archive(name, gathered.system) for name in sorted({rpm.repository for rpm in rpms})}
        used = gathered.add_packages(self, (_as_copy(rpm, archives[rpm.repository]) for rpm in rpms))
        archives = {name: archive for name, archive in archives.items() if archive.path in used}
        urls = {rpm.repository: rpm.url.removesuffix(rpm.location).rstrip("/") for rpm in rpms}
        for name, archive in archives.items():
            folder = next(rpm.metadata for rpm in rpms if rpm.repository == name)
            for file in sorted(os.listdir(folder)):
                path = f"repodata/{file}"
                gathered.add_index(f"{archive.path}/{path}", f"{folder}/{file}", f"{urls[name]}/{path}")
        keys = [self._staged.machine.read_bytes(path) for path in (*self._view.keys, *self._view.host_keys)]
        gathered.add_keys(self._staged, archives.values(), keys)
        return list(archives.values())


def _as_copy(rpm: Rpm, archive: Archive) -> PackageCopy:
    version = rpm.spelled.removeprefix(f"{rpm.name}-").rpartition(".")[0]
    sha256, other = (rpm.checksum, "") if rpm.algorithm == "sha256" else ("", f"{rpm.algorithm}:{rpm.checksum}")
    return PackageCopy(rpm.name, version, archive.path, rpm.location, rpm.url, rpm.size, sha256, rpm.spelled, other)
