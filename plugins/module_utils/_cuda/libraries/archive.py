"""A library inside a toolkit's home, from NVIDIA's manifests or from a wheel, archive or folder of the user's."""

from __future__ import annotations

import glob
import os
import re
from contextlib import suppress

from ..._download.context import Download, RunContext
from ..._download.download import announce_downloads, as_download, fetch, file_name, obtain
from ..._download.private_files import readable, require_manifests
from ..._download.unpack import reading, require_architecture, require_built_for, unpack
from ..._errors import Refusal
from ..._options.libraries import ARCHIVE, VARIABLE
from ..._options.parsing import AUTO
from ..._plan.libraries import LibraryChoice
from ..._prefix import tree
from ..._prefix.sources import as_source, is_unchanged, look_at
from ..._prefix.tree_owner import require_room_in
from ..._probe.cuda.libraries import soname
from ..._probe.prefix_records import Installed, PrefixRecord
from ..._system.disk import explained
from ..._version import major, starts_with
from .manifest import find_archive

_GROWTH = 2  # bytes unpacked for each byte of an archive: an estimate
_MEMBER = re.compile(r"(?:.*?/)??(include|lib|lib64)/(.+)")
# Stubs would hide the real files. CMake's and pkg-config's name the folder lib, which a toolkit does not have.
_LEFT_OUT = re.compile(r"(stubs|cmake|pkgconfig|__pycache__)(/.*)?|.*_static\.a|.*\.py")
_PLATFORM = re.compile(r"[-_](x86_64|sbsa|aarch64|ppc64le)\b")


def ensure_archive(context: RunContext, choice: LibraryChoice, home: str) -> str | None:
    """Installs or repairs it, and returns its version. None where a copy of someone else's stays."""
    name, src = choice.library.name, choice.src
    with explained(f"install {choice.library.title} into {home}"):
        tree.recover(context, home)
        record = tree.recorded(home, name)
        kept = record.installed if record and _meets(context, record, choice, home) else None
        if kept and not tree.broken(context, home, name):
            return kept.version
        if not record and _keeps_hand_copied(context, choice, home):
            return None
        require_room_in(home, 0)
        tree.require_free(home, name, ["include", "lib64"], {})
        if src:
            version, download = choice.version, as_download(src, choice.checksum)
        else:  # a repair puts back the release that was there
            require_manifests(context, home)
            version, download = find_archive(context, choice._replace(version=kept.version) if kept else choice)
        new = Installed(version, ARCHIVE, major(choice.cuda), source=_source(choice))
        _install(context, choice, home, download, record, new)
    return version


def _source(choice: LibraryChoice) -> str | None:
    return choice.src and (choice.checksum or os.path.basename(choice.src))


def _meets(context: RunContext, record: PrefixRecord, choice: LibraryChoice, home: str) -> bool:
    """`auto` keeps a copy wherever it came from."""
    have = record.installed
    if have.cuda_major != major(choice.cuda) or not starts_with(have.version, choice.version):
        return False
    if not choice.src:
        return True
    seen = look_at(choice.src, choice.checksum, home)
    return have.source == _source(choice) and is_unchanged(context, home, choice.library.name, record, seen, str)


def _keeps_hand_copied(context: RunContext, choice: LibraryChoice, home: str) -> bool:
    theirs = [] if tree.interrupted(home) else glob.glob(f"{glob.escape(home)}/lib64/{choice.library.stem}.so*")
    cause = f"{home} has a {choice.library.title} that was copied in by hand"
    if theirs and choice.version != AUTO:
        raise Refusal(f"{cause}: {min(theirs)}.", f"Move its files away, or leave it out of {VARIABLE}.")
    if theirs:
        context.warnings.append(f"{cause}, so that stays.")
    return bool(theirs)


def _install(
    context: RunContext,
    choice: LibraryChoice,
    home: str,
    download: Download | None,
    old: PrefixRecord | None,
    new: Installed,
) -> None:
    name, src, library = choice.library.name, choice.src, f"lib64/{soname(choice.library, new.version)}"
    label = file_name(download.location) if download else os.path.basename(str(src))
    if found := _PLATFORM.search(label):
        require_built_for(label, found[1].replace("sbsa", "aarch64"), context.architecture)
    lacks = Refusal(f"{label} holds no {os.path.basename(library)}.", f"Give NVIDIA's {choice} for Linux as src.")
    if context.dry and download:
        require_room_in(home, (download.size or 0) * _GROWTH)
        announce_downloads(context, [download])
    else:
        path = fetch(context, [download])[0] if download else obtain(context, str(src), choice.checksum, home)
        require_room_in(home, needed := os.path.getsize(path) * _GROWTH)
        if context.dry and not _may_hold(path, library):
            raise lacks
    if context.dry:
        context.changes.append(tree.describe(home, name, old.installed if old else None, new))
        tree.predict_set_aside(context, home, name)
        return
    origin = as_source(src, look_at(src, choice.checksum, home))
    with tree.staging(context, home, needed) as staged:
        now = tree.recorded(home, name)
        if now and now != old and now.installed == new and not tree.broken(context, home, name, locked=True):
            return  # by another host, while we waited
        unpack(readable(path), staged, _place)
        _add_link_names(f"{staged}/lib64")
        if not os.path.isfile(f"{staged}/{library}"):
            raise lacks
        require_architecture(f"{staged}/{library}", context.architecture)
        tree.switch(context, staged, home, name, new, source=origin)


def _place(member: str) -> str | None:
    found = _MEMBER.fullmatch(member)
    if not found or ".dist-info/" in member or "/share/" in member or _LEFT_OUT.fullmatch(found[2]):
        return None
    return f"{'include' if found[1] == 'include' else 'lib64'}/{found[2]}"


def _may_hold(path: str, library: str) -> bool:
    """A tar can only be read from its start, which would take a dry run as long as the install."""
    with reading(path) as members:
        names = (_place(os.path.normpath(member.name)) or "" for member in members)
        is_slow = os.path.isfile(path) and not path.endswith((".whl", ".zip"))
        return next(names, None) is not None if is_slow else any(name.startswith(library) for name in names)


def _add_link_names(folder: str) -> None:
    """A wheel holds no links, and the linker looks for a name without a number."""
    for path in sorted(glob.glob(f"{glob.escape(folder)}/lib*.so.*")):
        if found := re.fullmatch(r"(.*\.so)(\.[0-9]+)(\.[0-9]+)*", path):
            for name, target in ((found[1] + found[2], path), (found[1], found[1] + found[2])):
                with suppress(FileExistsError):
                    os.symlink(os.path.basename(target), name)
