"""The toolkit from a runfile: NVIDIA's own by version, or the user's."""

from __future__ import annotations

import os
import re
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial

from ..._catalog.runfiles import Runfile, find_runfile
from ..._catalog.systems import NVIDIA_IN_CHINA, UPSTREAMS
from ..._download.context import Check, Download, RunContext
from ..._download.download import announce_downloads, as_download, fetch, find_in_cache, obtain, read_checksum
from ..._download.private_files import readable
from ..._errors import Refusal
from ..._options.upstreams import Location
from ..._prefix import tree
from ..._prefix.sources import as_source, is_unchanged, look_at
from ..._prefix.tree_owner import require_room_in
from ..._probe.machine import THIS_MACHINE
from ..._probe.prefix_records import TOOLKIT, Installed, PrefixRecord, is_ours
from ..._system.disk import explained
from ..._version import agree, major, series
from .home import Work, predict, refuse_foreign, refuse_other_major, work_left
from .layout import finish
from .runfile_payload import assemble, extract, is_vague, outline, peek_version, read_version, require_runfile

_GROWTH = 3  # an estimate; the payload of 10.0 is unpacked twice


@dataclass(frozen=True)
class _Origin:
    file: Download | str
    name: str
    release: str | None  # as the catalog or the name has it


def ensure_toolkit_runfile(
    context: RunContext,
    *,
    version: str | None,
    home: str,
    src: str | None,
    checksum: str | None,
    components: Sequence[str],
    check: Check,
) -> None:
    source = (read_checksum(checksum) if checksum else _file_name(src)) if src else None
    seen = look_at(src, checksum, home)
    peeked = cache(partial(peek_version, str(src)))

    def is_from_src(record: PrefixRecord) -> bool:
        same_name = source == record.installed.source
        return not src or (same_name and is_unchanged(context, home, TOOLKIT, record, seen, peeked))

    tree.recover(context, home)
    work = work_left(context, home, version, components, is_from_src)
    while work is not None:
        refuse_foreign(home, locked=False)
        require_room_in(home, 0)  # before gigabytes are fetched
        origin = _given(src, checksum) if src else _from_catalog(context, work.version, checksum)
        outlined = partial(_outline, context, origin, work)
        # A src may have any name, so only a dry run, which knows no more, goes by it.
        if origin.release and (context.dry or not src):
            _accept(origin.release, version, origin.name, home, check)
        if context.dry and isinstance(origin.file, Download):
            announce_downloads(context, [origin.file])
            predict(context, home, _expected(origin.release or version, work, source), 0, outlined)
            return
        path = _at_hand(context, origin, checksum, home)
        with explained(f"read {path}"):
            require_runfile(path, origin.name)
            needed = _GROWTH * os.path.getsize(path)
        if context.dry:
            # Reading gigabytes is worth it only where the name is no guide.
            is_doubtful = not origin.release or is_ours(THIS_MACHINE, home, TOOLKIT)
            if told := peeked() if is_doubtful else None:
                _accept(told, version, origin.name, home, check)
            release = max(told or "", origin.release or version or "", key=len)
            predict(context, home, _expected(release, work, source), needed, outlined)
            return
        with tree.staging(context, home, needed) as staged:
            planned, work = work, work_left(context, home, version, components, is_from_src, locked=True)
            if work == planned:  # or else another host was here while we waited
                refuse_foreign(home, locked=True)
                found, held = _stage(readable(path), origin.name, staged, origin.release, planned)
                _accept(found, version, origin.name, home, check)
                finish(staged, home, found, context.architecture)
                installed = Installed(found, "runfile", major(found), held, source)
                tree.switch(context, staged, home, TOOLKIT, installed, source=as_source(src, seen))
                return


def _at_hand(context: RunContext, origin: _Origin, checksum: str | None, home: str) -> str:
    if isinstance(origin.file, Download):
        return fetch(context, [origin.file])[0]
    try:
        return obtain(context, origin.file, checksum, home)
    except Refusal:
        # The catalog vouches for NVIDIA's own file, whoever could have changed it.
        if not checksum and origin.release and (known := find_runfile(origin.release, context.architecture)):
            with suppress(Refusal):
                return obtain(context, origin.file, known.sha256, home)
        raise


def _outline(context: RunContext, origin: _Origin, work: Work, staged: str) -> bool:
    paths = find_in_cache(context, [origin.file]) if isinstance(origin.file, Download) else [origin.file]
    return bool(paths and outline(paths[0], staged, work.components))


def _expected(release: str | None, work: Work, source: str | None) -> Installed:
    return Installed(release or "", "runfile", major(release) if release else None, work.components, source)


def _given(src: str, checksum: str | None) -> _Origin:
    file, name = as_download(src, checksum) or src, _file_name(src)
    named = re.match(r"cuda_([0-9]+\.[0-9]+\.[0-9]+)_", name)
    return _Origin(file, name, named.group(1) if named else None)


def _file_name(src: str) -> str:
    return os.path.basename(re.split(r"[?#]", src)[0] if "://" in src else src)


def _from_catalog(context: RunContext, version: str | None, checksum: str | None) -> _Origin:
    if not version:
        raise Refusal("A runfile needs a version or a src.", "Give one of them.")
    runfile = find_runfile(version, context.architecture)
    if runfile is None:
        nearest = find_runfile(series(version), context.architecture)
        raise Refusal(
            f"The catalog has no checksum for the runfile of CUDA {version} on {context.architecture}.",
            f"Give src and checksum, or use {f'version {nearest.release}' if nearest else 'another method'}.",
        )
    download = Download(_location(context, runfile), read_checksum(checksum) if checksum else runfile.sha256)
    return _Origin(download, os.path.basename(runfile.path), runfile.release)


def _location(context: RunContext, runfile: Runfile) -> Location:
    """A user's mirror is asked for every runfile, since its hosts may reach nothing else."""
    if runfile.host and context.nvidia.url in (UPSTREAMS["nvidia"], NVIDIA_IN_CHINA):
        return Location(runfile.url)
    return context.nvidia.below(runfile.path)


def _accept(release: str, version: str | None, name: str, home: str, check: Check) -> None:
    if version and not agree(release, version):
        raise Refusal(f"{name} holds CUDA {release}, not {version}.", f"Ask for CUDA {release}, or give another src.")
    refuse_other_major(home, release)
    check(release, major(release))


def _stage(path: str, name: str, staged: str, named: str | None, work: Work) -> tuple[str, tuple[str, ...]]:
    with tempfile.TemporaryDirectory(prefix=".runfile-", dir=staged) as scratch:
        held = tuple(assemble(extract(path, name, scratch), name, staged, work.components))
    found = read_version(staged)
    if found is None:
        raise Refusal(f"The files in {name} tell no CUDA version.", "Give NVIDIA's runfile of the CUDA Toolkit.")
    if is_vague(found):
        found = named if named and series(named) == series(found) else series(found)
    return found, held
