"""cuDNN inside a toolkit's home, from NVIDIA's manifests or from a file or folder of the user's."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from dataclasses import replace as changed

from ..._download.context import NO_SOURCE, Check, RunContext, Source
from ..._download.download import announce_downloads, as_download, fetch, file_name, obtain, read_checksum
from ..._download.private_files import readable, require_manifests
from ..._errors import Refusal
from ..._options.placement import Seen
from ..._prefix import tree
from ..._prefix.ownership import locate
from ..._prefix.sources import as_source, is_unchanged, look_at
from ..._prefix.tree_owner import require_room_in
from ..._probe.damage.file_status import REPLACED, is_library
from ..._probe.prefix_records import CUDNN, TOOLKIT, Installed, PrefixRecord
from ..._system.disk import explained, is_inside
from ..._text import some
from ..._version import agree, numbers
from .files import FILE_PATTERNS, Contents, complete_names, component_of
from .manifest import find_archive

# Bytes unpacked for each byte of a compressed tar, which does not tell its size: an estimate.
_GROWTH, _GROWTH_WITH_STATIC = 1.5, 3.0


@dataclass(frozen=True)
class _Requested:
    home: str
    version: str | None
    cuda_major: int | None
    components: tuple[str, ...]
    source: str | None = None
    replace: bool = False
    is_from_src: Callable[[PrefixRecord], bool] = lambda __: True  # a src of the recorded name still holds the same
    check: Check = lambda *__: None
    origin: Source = NO_SOURCE  # for the record

    def is_met_by(self, installed: Installed) -> bool:
        return (
            installed.source == self.source
            and set(installed.components) == set(self.components)
            and agree(installed.version, self.version or "")
            and (None in (installed.cuda_major, self.cuda_major) or installed.cuda_major == self.cuda_major)
        )


@dataclass(frozen=True)
class _State:
    installed: Installed | None
    hand_copied: list[str]
    done: bool


def ensure_cudnn_archive(
    context: RunContext,
    *,
    cuda_home: str,
    version: str | None,
    cuda_major: int | None,
    src: str | None,
    checksum: str | None,
    components: Sequence[str],
    replace: bool,
    check: Check,
    src_is_coming: bool = False,
    seen: Seen | None = None,
) -> None:
    """Installs or repairs it. With `src_is_coming`, the src is still on the controller, and `seen` describes it."""
    if not components or not set(components) <= set(FILE_PATTERNS):
        raise Refusal(f"cuDNN has no components {list(components)}.", f"Choose among {', '.join(FILE_PATTERNS)}.")
    download = as_download(src, checksum) if src else None
    label = file_name(download.location) if download else os.path.basename(os.path.abspath(src or ""))
    source = (read_checksum(checksum) if checksum else label) if src else None
    seen = (None if checksum else seen) if src_is_coming else look_at(src, checksum, cuda_home)
    parts = tuple(name for name in FILE_PATTERNS if name in components)

    def is_from_src(record: PrefixRecord) -> bool:
        def release() -> str | None:
            contents = Contents(label, context.architecture, parts)
            contents.preview(str(src))
            version, built_for = contents.release()
            return version if built_for in (None, record.installed.cuda_major) else None

        return is_unchanged(context, cuda_home, CUDNN, record, seen, (lambda: None) if src_is_coming else release)

    origin = as_source(src, seen)
    requested = _Requested(cuda_home, version, cuda_major, parts, source, replace, is_from_src, check, origin)

    with explained(f"install cuDNN into {cuda_home}"):
        tree.recover(context, cuda_home)
        state = _look(context, requested)
        if state.done:
            return
        require_room_in(cuda_home, 0)
        _require_free(requested)
        expected = requested
        if not src:
            # A repair puts back the release that was there, though the series may have a newer one by now.
            kept = state.installed if state.installed and requested.is_met_by(state.installed) else requested
            require_manifests(context, cuda_home)
            archive = find_archive(context, kept.version, cuda_major or kept.cuda_major)
            download, label = archive.download, file_name(archive.download.location)
            if checksum and read_checksum(checksum) != download.sha256:
                raise Refusal(f"The manifest gives {label} the checksum {download.sha256}.", "Leave checksum out.")
            expected = changed(requested, version=archive.version, cuda_major=archive.cuda_major)
            check(archive.version, archive.cuda_major)
            require_room_in(cuda_home, _estimate(requested, download.size or 0))

        contents = Contents(label, context.architecture, requested.components)
        if context.dry and (download or src_is_coming):
            contents.require_platform(label)  # only its name is known yet
            announce_downloads(context, [download] if download else [])
        else:
            path = fetch(context, [download])[0] if download else obtain(context, src or "", checksum, cuda_home)
            contents.preview(path)
            needed = _estimate(requested, os.path.getsize(path)) if contents.size is None else contents.size
            require_room_in(cuda_home, needed)
            if not context.dry:
                _install(context, requested, expected, contents, path, needed)
                return
        context.changes.append(tree.describe(cuda_home, CUDNN, state.installed, _identify(expected, contents)))
        tree.predict_set_aside(context, cuda_home, CUDNN)
        _report_replaced(context, requested, state)


def check_source(
    path: str, architecture: str, components: Sequence[str], version: str | None, cuda_major: int | None
) -> None:
    """Makes a dry run's checks of a src that is on the controller."""
    contents = Contents(os.path.basename(path), architecture, components)
    contents.preview(path)
    _identify(_Requested("the toolkit", version, cuda_major, tuple(components)), contents)


def _require_free(requested: _Requested) -> None:
    """Refuses where include or lib64 is no folder, or a folder has the name of one of cuDNN's files."""
    home = requested.home
    folders = sorted({"include" if component == "headers" else "lib64" for component in requested.components})
    paths = (path for folder in folders for path in glob.glob(f"{glob.escape(home)}/{folder}/*cudnn*"))
    named = (path for path in paths if component_of(os.path.basename(path)) in requested.components)
    taken = [os.path.relpath(path, home) for path in named if os.path.isdir(path) and not os.path.islink(path)]
    tree.require_free(home, CUDNN, folders, dict.fromkeys(taken))


def _estimate(requested: _Requested, compressed: int) -> int:
    return int(compressed * (_GROWTH_WITH_STATIC if "static" in requested.components else _GROWTH))


def _install(
    context: RunContext, requested: _Requested, expected: _Requested, contents: Contents, path: str, needed: int
) -> None:
    with tree.staging(context, requested.home, needed) as staged:
        state = _look(context, requested, locked=True)
        if state.done:  # by another host, while we waited
            return
        contents.stage(readable(path), staged)
        installed = _identify(expected, contents)
        told_version, told_major = contents.release()
        if not told_version:
            raise Refusal(f"{contents.label} does not tell its version.", "Give NVIDIA's whole archive as src.")
        complete_names(staged, installed.version)
        tree.switch(context, staged, requested.home, CUDNN, installed, state.hand_copied, requested.origin)
        _report_replaced(context, requested, state)
        if requested.source and told_major is None:
            context.warnings.append(
                f"{contents.label} does not tell which CUDA it is built for. Keep NVIDIA's file name, which says so."
            )


def _identify(requested: _Requested, contents: Contents) -> Installed:
    version, cuda_major = contents.release()
    if version and requested.version and not agree(version, requested.version):
        raise Refusal(
            f"{contents.label} holds cuDNN {version}, and not {requested.version}.",
            f"Ask for version {version}, or give the archive of {requested.version} as src.",
        )
    if cuda_major and requested.cuda_major and cuda_major != requested.cuda_major:
        raise Refusal(
            f"{contents.label} is built for CUDA {cuda_major},"
            f" and {requested.home} is to have CUDA {requested.cuda_major}.",
            f"Use NVIDIA's build for CUDA {requested.cuda_major}.",
        )
    version = max(version or "", requested.version or "", key=lambda text: len(numbers(text)))
    cuda_major = cuda_major or requested.cuda_major
    if version:
        requested.check(version, cuda_major)
    return Installed(version, "archive", cuda_major, requested.components, requested.source)


def _report_replaced(context: RunContext, requested: _Requested, state: _State) -> None:
    if state.hand_copied:
        context.changes.append(f"remove the hand-copied cuDNN ({len(state.hand_copied)} files) from {requested.home}")


def _look(context: RunContext, requested: _Requested, locked: bool = False) -> _State:
    root = os.path.realpath(requested.home)
    record = tree.recorded(root, CUDNN)
    # Half-way through a switch, our own files are in no record.
    found = _cudnn_files(root) if locked or not tree.interrupted(root) else []
    ours = {locate(root, name) for name in record.files} if record else set()
    foreign = [name for name in found if name not in ours]
    broken = tree.broken(context, root, CUDNN, locked)
    replaced = tree.inspected(context, root, CUDNN).named(REPLACED)
    is_met = record is not None and requested.is_met_by(record.installed) and requested.is_from_src(record)
    installed = record.installed if record else None
    libraries = [name for name in replaced if is_library(name)]
    if is_met and not requested.replace and not (broken and libraries):  # a repair would mix two releases
        if foreign:
            context.warnings.append(f"Copied into {requested.home} by hand, and so left alone: {some(foreign)}.")
        return _State(installed, [], done=not broken)
    if foreign or libraries:
        _require_replaceable(requested, root, [*libraries, *foreign], broken)
    hand_copied = [*foreign, *replaced] if requested.replace else []
    return _State(installed, hand_copied, done=is_met and not hand_copied and not broken)


def _require_replaceable(requested: _Requested, root: str, theirs: list[str], broken: list[str]) -> None:
    toolkit, names = tree.recorded(root, TOOLKIT), some(theirs)
    if toolkit and not toolkit.files.keys().isdisjoint(theirs):
        raise Refusal(f"The toolkit in {requested.home} has its own cuDNN: {names}.", "Use it, or another cuda_home.")
    if root == "/usr" or glob.glob(f"{glob.escape(root)}/conda-meta/*cudnn-[0-9]*.json"):
        raise Refusal(
            f"{requested.home} has a cuDNN that belongs to a package manager: {names}.",
            "Remove that package first, or choose another cuda_home.",
        )
    if not requested.replace:
        damage = f" Missing or damaged there: {some(broken)}." if broken else ""
        raise Refusal(
            f"{requested.home} has a cuDNN that was copied in by hand: {names}.{damage}",
            "Set replace: true to have all of its files replaced, or choose another cuda_home.",
        )


def _cudnn_files(root: str) -> list[str]:
    found: set[str | None] = set()
    for folder in ("include", "lib64", "lib"):
        directory = os.path.realpath(f"{root}/{folder}")
        if folder != "lib" and not is_inside(directory, root):
            raise Refusal(
                f"{root}/{folder} is a link to {directory}, outside {root}.",
                "Give the cuda_home that really holds the toolkit's files.",
            )
        if os.path.isdir(directory):
            found |= {locate(root, f"{folder}/{name}") for name in os.listdir(directory) if component_of(name)}
    return sorted(filter(None, found))
