"""A bundle's directory on the controller. What it held stays whole until all that is new has arrived.

A system's lock is held while its files arrive, so other systems' builders work meanwhile. The directory's own lock is
held for each change of the bundle, and for each look that would call such a change damage.
"""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, nullcontext, suppress

from ...module_utils._checksum import file_digest
from ...module_utils._errors import Refusal
from ...module_utils._formats.bundle_manifest import MANIFEST, Item, Section, dump_manifest, read_manifest
from ...module_utils._system import files
from ...module_utils._system.disk import Lock, is_inside, make_directories, remove_empty, require_room
from ...module_utils._system.drafts import remove_abandoned
from .._bundle_push import manifest_bytes
from . import tar

_INCOMING = ".incoming"
LOCK_SECONDS = 600


class Overtaken(Refusal):
    """Another build has taken away a file that this one counted on."""


def _sections(directory: str) -> dict[str, Section]:
    if not os.path.exists(f"{directory}/{MANIFEST}"):
        return {}
    return read_manifest(manifest_bytes(directory), f"{directory}/{MANIFEST}")


def _digest(path: str) -> str | None:
    try:
        return file_digest(path) if os.path.isfile(path) else None
    except FileNotFoundError:  # another build has just removed it
        return None


def _has(by_path: Mapping[str, Item], item: Item) -> bool:
    return item.path in by_path and by_path[item.path].sha256 == item.sha256


def _work_files(incoming: str) -> list[str]:
    """The numbered drafts, and the list of what has been begun."""
    with suppress(FileNotFoundError):
        return [f"{incoming}/{name}" for name in os.listdir(incoming) if name == MANIFEST or name.isdecimal()]
    return []


class Directory:
    def __init__(self, path: str, lock_timeout: int = LOCK_SECONDS) -> None:
        self.path, self.lock_timeout = os.path.abspath(os.path.expanduser(path)), lock_timeout
        self.warnings: list[str] = []
        require_room(self.path, 0)
        names = os.listdir(self.path) if os.path.isdir(self.path) else []
        if MANIFEST not in names and _INCOMING not in names and set(names) - {"lost+found"}:
            raise Refusal(f"{self.path} holds other files, and is not a bundle.", "Name a new or empty directory.")

    @contextmanager
    def _locked(self, system: str = "") -> Iterator[None]:
        # The builders of one run take turns at the directory's lock, which must work with any lock_timeout.
        seconds = self.lock_timeout if system else max(self.lock_timeout, LOCK_SECONDS)
        name = f"{system}.lock" if system else "lock"
        try:
            with Lock(f"{self.path}/{_INCOMING}/{name}", seconds):
                yield
        finally:
            remove_empty(f"{self.path}/{_INCOMING}")

    def sections(self) -> dict[str, Section]:
        return _sections(self.path)

    def _items(self) -> dict[str, Item]:
        return {item.path: item for section in self.sections().values() for item in section.files}

    def _is_intact(self, item: Item) -> bool:
        return _digest(f"{self.path}/{item.path}") == item.sha256

    def intact(self) -> dict[str, Item]:
        """By path. Read again, so that building repairs a damaged file."""
        return {path: item for path, item in self._items().items() if self._is_intact(item)}

    def require_intact(self) -> None:
        with self._locked():
            self._require_intact()

    def _require_intact(self) -> None:
        """A build repairs only the systems that it is for."""
        for system, section in self.sections().items():
            if damaged := next((item for item in section.files if not self._is_intact(item)), None):
                raise Refusal(
                    f"The bundle's file {damaged.path} is missing or damaged.", f"Build it again for {system} too."
                )

    def _begun(self, system: str) -> list[Item]:
        """The files that an interrupted build may have placed, or may have yet to remove."""
        return [item for row in _sections(f"{self.path}/{_INCOMING}/{system}").values() for item in row.files]

    def require_free_places(self, system: str, items: Iterable[Item]) -> None:
        """A plain file that the manifest lists is repaired. Anything else needs the content that a build gave it."""
        listed = self._items()
        known = {(item.path, item.sha256) for item in (*listed.values(), *self._begun(system))}
        for item in items:
            path = f"{self.path}/{item.path}"
            if not is_inside(os.path.realpath(path), os.path.realpath(self.path)):
                raise Refusal(
                    f"{path} leads out of the bundle through a link, and no build put it there.",
                    "Remove the link, then run again.",
                )
            if not os.path.lexists(path) or (item.path in listed and os.path.isfile(path) and not os.path.islink(path)):
                continue
            if (digest := _digest(path)) != item.sha256 and (item.path, digest) not in known:
                raise Refusal(
                    f"The bundle needs the name {path}, and no build put it there.", "Move it away, then run again."
                )

    def update(self, system: str, section: Section, intact: dict[str, Item], pull: Callable[[str, str], None]) -> bool:
        """`pull` brings the builder's file with a checksum to a path. Returns whether anything changed."""
        new = [item for item in section.files if not _has(intact, item)]
        kept = [item for item in section.files if _has(intact, item)]
        incoming = f"{self.path}/{_INCOMING}/{system}"
        if not new and self.sections().get(system) == section and not _work_files(incoming):
            return False
        with self._locked(system):
            with self._locked():
                self._require_still_listed(kept)
                self.require_free_places(system, new)
            drafts = self._gather(incoming, new, intact, pull)
            with self._locked():
                self._require_still_listed(kept)
                self.require_free_places(system, new)
                self._commit(system, section, drafts)
            for path in _work_files(incoming):
                os.unlink(path)
            remove_empty(incoming)
        return True

    def _require_still_listed(self, items: Iterable[Item]) -> None:
        listed = self._items()
        if not all(_has(listed, item) for item in items):
            raise self._overtaken()

    def _overtaken(self) -> Overtaken:
        return Overtaken(f"Another build has changed {self.path} during this one.", "Run again when it has finished.")

    def _gather(
        self, incoming: str, new: list[Item], intact: Mapping[str, Item], pull: Callable[[str, str], None]
    ) -> dict[Item, str]:
        # What another build has brought while this one waited is at hand too.
        at_hand = {item.sha256: item.path for item in (*self._items().values(), *intact.values())}
        counted_on = {item.sha256 for item in intact.values()}
        make_directories(incoming)
        require_room(incoming, sum(item.size for item in new))
        drafts = {item: f"{incoming}/{number}" for number, item in enumerate(new)}
        if link := next(filter(os.path.islink, [os.path.dirname(incoming), incoming, *drafts.values()]), None):
            raise Refusal(f"The build works in {link}, and that is a link.", "Remove the link, then run again.")
        for item, draft in drafts.items():
            if item.sha256 in at_hand:
                with suppress(FileNotFoundError):
                    shutil.copyfile(f"{self.path}/{at_hand[item.sha256]}", draft)
            if _digest(draft) != item.sha256:
                if item.sha256 in counted_on:  # so the builder has not fetched it
                    raise self._overtaken()
                pull(item.sha256, draft)
                if _digest(draft) != item.sha256:
                    raise Refusal(f"{item.path} was damaged on its way from the builder.", "Run again.")
            with open(draft, "rb") as file:
                os.fchmod(file.fileno(), 0o644)
                os.fsync(file.fileno())
        return drafts

    def _commit(self, system: str, section: Section, drafts: Mapping[Item, str]) -> None:
        sections = self.sections()
        earlier = sections[system].files if system in sections else ()
        ours = tuple(dict.fromkeys([*self._begun(system), *earlier, *drafts]))
        begun = dump_manifest({system: Section((), (), (), ours)})
        files.write(f"{self.path}/{_INCOMING}/{system}/{MANIFEST}", begun, keep_hard_links=False)
        for item, draft in drafts.items():
            self._place(draft, f"{self.path}/{item.path}")
        files.write(f"{self.path}/{MANIFEST}", dump_manifest({**sections, system: section}), keep_hard_links=False)
        written = {(item.path, item.sha256) for item in ours}
        for name in sorted({item.path for item in ours} - self._items().keys()):
            path = f"{self.path}/{name}"
            if not os.path.islink(path) and (name, _digest(path)) in written:
                os.unlink(path)
            elif os.path.lexists(path):
                self.warnings.append(f"The bundle no longer needs {path}. It stays, as it was changed after the build.")
            remove_empty(os.path.dirname(path), levels=name.count("/"))

    @staticmethod
    def _place(draft: str, path: str) -> None:
        if os.path.lexists(path):
            with open(draft, "rb") as source, files.replacing(path, keep_hard_links=False) as target:
                shutil.copyfileobj(source, target)
        else:
            make_directories(os.path.dirname(path))
            os.replace(draft, path)
            files.sync_directory(os.path.dirname(path))

    def check_tar_path(self, path: str) -> str:
        path = os.path.abspath(os.path.expanduser(path))
        if not path.endswith(".tar") or os.path.isdir(path) or is_inside(path, self.path):
            raise Refusal(f"{path} cannot be used as the tar file.", "Give a name with .tar, outside the bundle.")
        if tar.holds_other_things(path):
            raise Refusal(f"{path} holds other files, and is not a bundle.", "Give another name, or move it away.")
        require_room(os.path.dirname(path), 0)
        return path

    def pack(self, path: str, dry: bool) -> bool:
        """Returns whether it had to be written."""
        with nullcontext() if dry else self._locked():
            if not (items := self._items()):
                return False
            if not dry:  # a killed run's draft is as large as the bundle, and would take the room
                remove_abandoned(os.path.dirname(os.path.realpath(path)))
            digests = {MANIFEST: file_digest(f"{self.path}/{MANIFEST}")}
            digests.update({name: items[name].sha256 for name in sorted(items)})
            if tar.holds(path, os.path.basename(self.path), digests):
                return False
            if not dry:
                require_room(os.path.dirname(path), sum(item.size for item in items.values()))
                self._require_intact()
                tar.write(path, self.path, digests)
            return True
