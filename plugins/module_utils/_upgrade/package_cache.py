"""The old and the new package files, kept on the node: between drain and return nothing may need the network."""

from __future__ import annotations

import glob
import os
import shutil
import tempfile
from collections.abc import Mapping

from .._checksum import file_digest
from .._download import cache as cached_files
from .._download.context import default_cache
from .._download.private_files import private_copy, roots_folder
from .._errors import Refusal
from .._packages.manager import Manager
from .._probe.trust import exposure
from .._system.disk import remove_empty
from .._system.files import sync_directory
from .._text import some

_APT_CACHE = "/var/cache/apt/archives"
Files = dict[str, list[str]]


def _digest(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            os.fsync(file.fileno())  # a rollback has to outlast a power cut
        return file_digest(path)
    except OSError:
        return None


def _in_apt_cache(name: str, version: str) -> str | None:
    stem = glob.escape(f"{name}_{version.replace(':', '%3a')}_")
    return next((path for path in glob.glob(f"{_APT_CACHE}/{stem}*.deb") if not path.endswith("_i386.deb")), None)


class PackageCache:
    def __init__(self, cache: str, earlier: Files) -> None:
        self.directory = roots_folder(cache, "upgrade")
        self.files: Files = {}
        self._earlier = earlier

    def _reuse(self, name: str, version: str) -> bool:
        key = f"{name} {version}"
        if key not in self.files and key in self._earlier and _digest(self._earlier[key][0]) == self._earlier[key][1]:
            self.files[key] = self._earlier[key]
        return key in self.files

    def lacks(self, versions: Mapping[str, str]) -> list[str]:
        """Takes over what an earlier upgrade left, and returns the rest."""
        return [f"{name} {version}" for name, version in sorted(versions.items()) if not self._reuse(name, version)]

    def fill(self, manager: Manager, versions: Mapping[str, str], dry: bool) -> list[str]:
        """Returns what is nowhere to be had. Repositories drop old versions, so copies on the node count too."""
        wanted = {name: version for name, version in versions.items() if not self._reuse(name, version)}
        if not wanted:
            return []
        cached = {name: path for name, version in wanted.items() if (path := _in_apt_cache(name, version))}
        if dry:
            offered = {(row.name, row.version) for row in manager.versions(wanted)}
            paths = {**cached, **{name: "" for name, version in wanted.items() if (name, version) in offered}}
        else:
            os.makedirs(self.directory, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".fetch-", dir=self.directory) as folder:
                paths = manager.fetch(wanted, folder)
                paths.update({name: shutil.copy(cached[name], folder) for name in cached.keys() - paths.keys()})
                for name, path in paths.items():
                    self._keep(f"{name} {wanted[name]}", path)
            remove_empty(self.directory)
        return [f"{name} {version}" for name, version in sorted(wanted.items()) if name not in paths]

    def _keep(self, key: str, fetched: str) -> None:
        path, digest = cached_files.free_name(f"{self.directory}/{os.path.basename(fetched)}"), str(_digest(fetched))
        cached_files.note(path, digest, lies_at=fetched)
        os.rename(fetched, path)
        sync_directory(self.directory)
        self.files[key] = [path, digest]

    def prune(self, kept: Files) -> None:
        paths = {path for path, __ in kept.values()}
        # The cache may have been elsewhere.
        earlier = [
            path
            for path, digest in self._earlier.values()
            if path not in paths and not exposure(path) and cached_files.is_ours(path, digest)
        ]
        cached_files.remove([*earlier, *cached_files.ours_in(self.directory, but=paths)])
        remove_empty(self.directory, levels=2 if os.path.dirname(self.directory) == default_cache() else 1)


def require_intact(files: Files) -> None:
    for path, digest in files.values():
        if _digest(path) != digest:
            raise Refusal(
                f"{path} is missing or damaged.",
                "Keep cache cleaners away from that directory. Name the version that you want, and run again.",
            )


def paths_of(files: Files, versions: Mapping[str, str]) -> list[str]:
    keys = [f"{name} {version}" for name, version in sorted(versions.items())]
    if missing := [key for key in keys if key not in files]:
        raise Refusal(
            f"The node has no copy of {some(missing)}.", "Install a working driver with the role nvidia_driver."
        )
    # An earlier release kept them in any cache, also where another user can swap them.
    copies = {key: [private_copy(files[key][0]), files[key][1]] for key in keys if exposure(files[key][0])}
    require_intact(copies)
    return [{**files, **copies}[key][0] for key in keys]
