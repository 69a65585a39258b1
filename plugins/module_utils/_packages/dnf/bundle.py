"""dnf on a bundle, and on none of the host's own repositories."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any
from urllib.parse import quote

from ..._checksum import file_digest
from ..._download.bundle import Bundle
from ..._errors import BundleFault
from ..._formats.bundle_manifest import REBUILD, Archive, Item
from ..._plan.transaction import Available, Change, Request
from ..._system.ledger_files import text_file, write_file
from ..._system.shell import Result
from ..keys import bundled_key, not_as_signed
from ..staged import StagedRepositories
from .manager import Dnf, Rpm, spelled
from .signatures import badly_signed
from .view import DnfView

_ID = "gpufleet-bundle"
# They ask Red Hat's or the cloud's servers at every start.
_ONLINE_PLUGINS = ("subscription-manager", "product-id", "amazon-id")


class BundleView(DnfView):
    """Each repository keeps its own metadata, and so its module streams. dnf is shown the packages that are there."""

    def __init__(self, staged: StagedRepositories, bundle: Bundle) -> None:
        self.tree = f"{staged.scratch}/bundle"
        self.archives: dict[str, Archive] = {}  # by id
        bundle.lay_out(bundle.obtain(item for item in bundle.section.files if item.kind in ("index", "key")), self.tree)
        keys = {
            row.role: bundled_key(staged, bundle, row.role)
            for row in bundle.section.repositories
            if row.role != "distro" and not (staged.local and row.role == "nvidia")
        }
        super().__init__(staged, with_host_repositories=False)
        self.key_files = {role: [self._stage_key(key, f"{role}.key")] for role, key in keys.items()}
        self.key_files["distro"] = self.host_keys
        for number, archive in enumerate(bundle.section.repositories):
            if archive.role in self.key_files:
                self._define(f"{_ID}-{number}", archive, bundle.section.below(archive, "package").values())
        staged.litter.append(f"/var/cache/dnf/{_ID}-*/")

    def _define(self, name: str, archive: Archive, packages: Iterable[Item]) -> None:
        self.archives[name], self.urls[name] = archive, archive.path
        if archive.role != "distro":
            self.ids[archive.role] = name
        signs_index = archive.role == "container"
        options = {
            "name": archive.path,
            "baseurl": f"file://{self.tree}/{quote(archive.path)}",
            "gpgcheck": int(not signs_index),
            "repo_gpgcheck": int(signs_index),
            "gpgkey": " ".join(f"file://{path}" for path in self.key_files[archive.role]),
            "skip_if_unavailable": 0,
            "includepkgs": ",".join(item.name for item in packages) or _ID,
        }
        text = "".join(f"{option}={value}\n" for option, value in options.items())
        write_file(self._path(f"{name}.repo"), text_file(f"[{name}]\n{text}"))


class BundleDnf(Dnf):
    def __init__(self, staged: StagedRepositories, bundle: Bundle) -> None:
        super().__init__(staged)
        self._bundle = bundle
        self._used: set[Item] = set()

    @cached_property
    def _view(self) -> BundleView:
        return BundleView(self._staged, self._bundle)

    def _with_repositories(self, *options: tuple[str, str, str], unlocked: bool) -> dict[str, Any]:
        where = super()._with_repositories(*options, unlocked=unlocked)
        return {**where, "without_plugins": [*where["without_plugins"], *_ONLINE_PLUGINS], "zchunk": False}

    def _dnf(self, *arguments: str) -> Result:
        return super()._dnf("--setopt=zchunk=0", *(f"--disableplugin={name}" for name in _ONLINE_PLUGINS), *arguments)

    def index(self, source: str | None) -> list[Available]:
        return self._refresh() if self._index is None else self._index

    def with_dkms(self, request: Request) -> Request:
        return request

    def _supply(self, rpms: Iterable[Rpm], dry: bool) -> list[Item]:
        """Checks the packages as dnf will, so that a bad one shows before anything has changed."""
        view, bundle = self._view, self._bundle
        held = {name: bundle.section.below(archive, "package") for name, archive in view.archives.items()}
        found = {}
        for rpm in rpms:
            if rpm.repository in held:
                item = held[rpm.repository].get(os.path.normpath(rpm.location))
                if item is None:
                    raise BundleFault(f"The bundle lacks {rpm.location}.", REBUILD)
                if rpm.algorithm == "sha256" and rpm.checksum != item.sha256:
                    raise not_as_signed(item)
                found[item] = rpm
        paths = bundle.prepare(found) if dry else bundle.obtain(found)
        for item, path in paths.items():
            if found[item].algorithm != "sha256" and file_digest(path, found[item].algorithm) != found[item].checksum:
                raise not_as_signed(item)
        # Only the container repository signs its index; any other could have been rewritten along with the manifest.
        unvouched = {path: item for item, path in paths.items() if found[item].repository != view.ids.get("container")}
        if bad := badly_signed(self._staged, list(unvouched), [*view.keys, *view.host_keys]):
            raise BundleFault(
                f"The bundle's file {unvouched[bad[0]].path} is damaged, or signed with no key that this host trusts.",
                REBUILD,
            )
        bundle.lay_out(paths, view.tree)
        for name in {rpm.repository for rpm in found.values()} - set(view.ids.values()) if not dry else ():
            self._narrow_keys(name, [path for item, path in paths.items() if found[item].repository == name])
        return list(found)

    def _narrow_keys(self, repository: str, paths: list[str]) -> None:
        """dnf imports every key that a repository lists, for good."""
        if key := next((key for key in self._view.host_keys if not badly_signed(self._staged, paths, [key])), None):
            self._view.options.append((repository, "gpgkey", f"file://{key}"))

    def download_sizes(self, request: Request, changes: list[Change]) -> dict[str, int]:
        self._supply(self._arriving[tuple(changes)].values(), dry=True)
        return super().download_sizes(request, changes)

    def download(self, request: Request, changes: list[Change]) -> None:
        self._used.update(self._supply(self._arriving[tuple(changes)].values(), dry=False))
        super().download(request, changes)

    def execute(self, request: Request, changes: list[Change]) -> None:
        super().execute(request, changes)
        self._bundle.discard(self._used)
        self._used.clear()

    def prepare(self, versions: Mapping[str, str]) -> None:
        self._supply(self.locate(_spelled(versions)), dry=True)

    def fetch(self, versions: Mapping[str, str], directory: str) -> dict[str, str]:
        items = self._supply(self.locate(_spelled(versions)), dry=False)
        paths = super().fetch(versions, directory)
        self._bundle.discard(items)
        return paths


def _spelled(versions: Mapping[str, str]) -> list[str]:
    return [spelled(name, version) for name, version in versions.items()]
