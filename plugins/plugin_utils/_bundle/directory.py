"""A bundle's directory on the controller. What it held stays whole until all that is new has arrived."""

from __future__ import annotations

import hashlib
import os
import shutil
import tarfile
from collections.abc import Callable
from contextlib import suppress

from ...module_utils._errors import Refusal
from ...module_utils._plan.bundle_manifest import MANIFEST, Item, Section, dump_manifest, read_manifest
from ...module_utils._prefix.disk import Lock, is_inside, make_directories, remove_empty, require_room
from ...module_utils._prefix.download import file_digest
from .._bundle_push import manifest_bytes

_INCOMING = ".incoming"
_LOCK_SECONDS = 600


class Directory:
    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(os.path.expanduser(path))
        require_room(self.path, 0)
        names = os.listdir(self.path) if os.path.isdir(self.path) else []
        if MANIFEST not in names and _INCOMING not in names and set(names) - {"lost+found"}:
            raise Refusal(f"{self.path} holds other files, and no bundle.", "Name a new or empty directory.")

    def sections(self) -> dict[str, Section]:
        if not os.path.exists(f"{self.path}/{MANIFEST}"):
            return {}
        return read_manifest(manifest_bytes(self.path), f"{self.path}/{MANIFEST}")

    def _items(self) -> dict[str, Item]:
        return {item.path: item for section in self.sections().values() for item in section.files}

    def _is_intact(self, item: Item) -> bool:
        path = f"{self.path}/{item.path}"
        return os.path.isfile(path) and file_digest(path) == item.sha256

    def intact(self) -> dict[str, Item]:
        """By path. Read again, so that building mends a damaged file."""
        return {path: item for path, item in self._items().items() if self._is_intact(item)}

    def require_intact(self) -> None:
        """A build repairs only the systems that it is for."""
        for system, section in self.sections().items():
            if damaged := next((item for item in section.files if not self._is_intact(item)), None):
                raise Refusal(
                    f"The bundle's file {damaged.path} is missing or damaged.", f"Build it again for {system} too."
                )

    def update(self, system: str, section: Section, intact: dict[str, Item], pull: Callable[[str, str], None]) -> bool:
        """`pull` brings the builder's file with a checksum to a path. Returns whether anything changed."""
        new = [
            item for item in section.files if intact.get(item.path) is None or intact[item.path].sha256 != item.sha256
        ]
        if not new and self.sections().get(system) == section:
            return False
        incoming, at_hand = f"{self.path}/{_INCOMING}/{system}", {item.sha256: path for path, item in intact.items()}
        make_directories(incoming)
        require_room(incoming, sum(item.size for item in new))
        drafts = {item: f"{incoming}/{number}" for number, item in enumerate(new)}
        for item, draft in drafts.items():
            if item.sha256 in at_hand:
                shutil.copyfile(f"{self.path}/{at_hand[item.sha256]}", draft)
            elif not os.path.isfile(draft) or file_digest(draft) != item.sha256:
                pull(item.sha256, draft)
            if file_digest(draft) != item.sha256:
                raise Refusal(f"{item.path} was damaged on its way from the builder.", "Run again.")
            os.chmod(draft, 0o644)
        with Lock(f"{self.path}/{_INCOMING}/lock", _LOCK_SECONDS):  # other systems' builders finish meanwhile
            before, sections = self._items(), {**self.sections(), system: section}
            for item, draft in drafts.items():
                make_directories(os.path.dirname(f"{self.path}/{item.path}"))
                os.replace(draft, f"{self.path}/{item.path}")
            with open(f"{incoming}/{MANIFEST}", "wb") as file:
                file.write(dump_manifest(sections))
                os.fchmod(file.fileno(), 0o644)
            os.replace(file.name, f"{self.path}/{MANIFEST}")
            for path in before.keys() - self._items().keys():
                with suppress(FileNotFoundError):
                    os.unlink(f"{self.path}/{path}")
                remove_empty(os.path.dirname(f"{self.path}/{path}"), levels=path.count("/"))
        shutil.rmtree(incoming)
        remove_empty(os.path.dirname(incoming))
        return True

    def check_tar_path(self, path: str) -> str:
        path = os.path.abspath(os.path.expanduser(path))
        if not path.endswith(".tar") or os.path.isdir(path) or is_inside(path, self.path):
            raise Refusal(f"{path} is no place for the tar file.", "Give a name with .tar, outside the bundle.")
        require_room(os.path.dirname(path), 0)
        return path

    def pack(self, path: str, dry: bool) -> bool:
        """Not compressed, as packages are already. Returns whether it had to be written."""
        top, items = os.path.basename(self.path), self._items()
        names = [MANIFEST, *sorted(items)]
        if not items or self._is_packed(path, top, names):
            return False
        if dry:
            return True
        require_room(os.path.dirname(path), sum(item.size for item in items.values()))
        self.require_intact()
        make_directories(os.path.dirname(path))
        draft = f"{path}.{os.getpid()}~"
        try:
            with tarfile.open(draft, "w", dereference=True) as archive:
                for name in names:
                    archive.add(f"{self.path}/{name}", f"{top}/{name}", filter=_without_owner)
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
        return True

    def _is_packed(self, path: str, top: str, names: list[str]) -> bool:
        """Reads all of it: a tar file has no checksum of its members."""
        wanted = {path: item.sha256 for path, item in self._items().items()}
        wanted[MANIFEST] = file_digest(f"{self.path}/{MANIFEST}")
        try:
            with tarfile.open(path, "r:") as archive:
                return archive.getnames() == [f"{top}/{name}" for name in names] and all(
                    _member_digest(archive, member) == wanted[name] for name, member in zip(names, archive)
                )
        except (OSError, tarfile.TarError):
            return False


def _member_digest(archive: tarfile.TarFile, member: tarfile.TarInfo) -> str | None:
    file, digest = archive.extractfile(member) if member.isfile() else None, hashlib.sha256()
    while file and (chunk := file.read(1 << 20)):
        digest.update(chunk)
    return digest.hexdigest() if file else None


def _without_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member
