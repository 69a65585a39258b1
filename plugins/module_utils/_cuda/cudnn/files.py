"""Which files are cuDNN's, what they tell about their release, and the link names that they need."""

from __future__ import annotations

import glob
import os
import re
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field

from ..._download import members
from ..._download.unpack import reading, require_architecture, require_built_for, require_elf, unpack
from ..._errors import Refusal
from ..._probe.cuda.cudnn_search import VERSION_HEADER, header_version
from ..._version import agree, numbers

FILE_PATTERNS = {
    "runtime": re.compile(r"libcudnn\w*\.so(\.[0-9]+)*"),
    "headers": re.compile(r"cudnn(?!_frontend|_backend_base)\w*\.h"),  # the C++ frontend is another product
    "static": re.compile(r"libcudnn\w*\.a"),
}
_FOLDER = re.compile(r"|include|lib|lib64|\w+-linux-gnu")
_VERSION = r"(?P<version>[0-9]+(?:\.[0-9]+)+)"
_TELLING_NAMES = (
    re.compile(rf"cudnn-linux-\w+-{_VERSION}_cuda(?P<cuda>[0-9]+)"),
    re.compile(rf"nvidia_cudnn_cu(?P<cuda>[0-9]+)-{_VERSION}"),
    re.compile(rf"cudnn-(?P<cuda>[0-9]+)\.[0-9]-linux-\w+-v{_VERSION}"),
    re.compile(r"libcudnn\.so\.(?P<version>[0-9]+(?:\.[0-9]+){0,2})"),
)
_PLATFORM = re.compile(r"cudnn.*linux.*?[-_](x86_64|x64|sbsa|aarch64|ppc64le)")
_ARCHITECTURES = {"x64": "x86_64", "sbsa": "aarch64"}
_MAX_HEADER = 1 << 19
# A dry run would otherwise take as long as the install, since a tar can only be read from its start.
_PREVIEW_BYTES = 32 * 10**6


def component_of(name: str) -> str | None:
    return next((component for component, pattern in FILE_PATTERNS.items() if pattern.fullmatch(name)), None)


def _is_compressed_tar(path: str) -> bool:
    if os.path.isdir(path):
        return False
    with open(path, "rb") as file:
        return file.read(2) in (b"\xfd7", b"\x1f\x8b")


@dataclass
class Contents:
    """What has been seen of one source."""

    label: str  # its file name
    architecture: str
    components: Collection[str]
    size: int | None = None  # of the wanted files, where a preview saw them all
    _versions: set[str] = field(default_factory=set)
    _cuda_majors: set[int] = field(default_factory=set)
    _found: set[str] = field(default_factory=set)

    def preview(self, path: str) -> None:
        """Reads as much as is cheap, and writes nothing."""
        self._note_neighbours(path)
        slow, seen, wanted = _is_compressed_tar(path), 0, 0
        with reading(path) as found:
            for member in found:
                name = os.path.basename(self._place(os.path.normpath(member.name)) or "")
                if name and member.kind == members.FILE:
                    wanted += member.size
                    start = b""
                    for chunk in member.chunks():
                        start += chunk
                        if len(start) >= _MAX_HEADER:
                            break
                    self._note_content(name, start)
                seen += member.size
                if slow and seen > _PREVIEW_BYTES:
                    return
        self.size = wanted
        self._require_components()

    def stage(self, path: str, staged: str) -> None:
        unpack(path, staged, self._place)
        self._require_components()
        for file in sorted(glob.glob(f"{glob.escape(staged)}/*/*")):
            name = os.path.basename(file)
            if os.path.islink(file):
                _point_at_sibling(file, self.label)
            elif component_of(name) == "runtime":
                require_architecture(file, self.architecture)
            elif VERSION_HEADER.fullmatch(name):
                with open(file, "rb") as header:
                    self._note_content(name, header.read(_MAX_HEADER))
        if "headers" not in self.components and os.path.isdir(f"{staged}/include"):
            shutil.rmtree(f"{staged}/include")

    def release(self) -> tuple[str | None, int | None]:
        """The version and CUDA major. The source's own name only adds to what the files say: people rename."""
        versions = sorted(self._versions, key=lambda version: (len(numbers(version)), version))
        if not all(agree(version, versions[-1]) for version in versions) or len(self._cuda_majors) > 1:
            raise Refusal(f"{self.label} holds more than one cuDNN ({', '.join(versions)}).", "Give only one as src.")
        version, cuda_major = versions[-1] if versions else None, next(iter(self._cuda_majors), None)
        named_version, named_major = _told_by(self.label)
        if not named_version or not agree(named_version, version or ""):
            return version, cuda_major
        return max(version or "", named_version, key=len), cuda_major or named_major

    def require_platform(self, name: str) -> None:
        if found := _PLATFORM.search(name):
            require_built_for(self.label, _ARCHITECTURES.get(found.group(1), found.group(1)), self.architecture)

    def _place(self, member: str) -> str | None:
        *folders, name = member.split("/")
        if folders and folders[0].endswith(".dist-info"):
            self._note_name(folders[0])
        component = component_of(name)
        if not component or not _FOLDER.fullmatch(folders[-1] if folders else ""):
            return None
        self._found.add(component)
        for part in (*folders, name):
            self._note_name(part)
            self.require_platform(part)
        if component in self.components or VERSION_HEADER.fullmatch(name):
            return f"{'include' if component == 'headers' else 'lib64'}/{name}"
        return None

    def _note_neighbours(self, path: str) -> None:
        """An installed wheel keeps its version and CUDA major beside its folder."""
        packages, found, rest = os.path.realpath(path).rpartition("/nvidia/cudnn")
        if found and not rest:
            records = glob.glob(f"{glob.escape(packages)}/nvidia_cudnn_cu*.dist-info")
            if len(records) == 1:
                self._note_name(os.path.basename(records[0]))

    def _note_name(self, name: str) -> None:
        version, cuda_major = _told_by(name)
        if version:
            self._versions.add(version)
        if cuda_major:
            self._cuda_majors.add(cuda_major)

    def _note_content(self, name: str, start: bytes) -> None:
        if component_of(name) == "runtime":
            require_elf(name, start, self.architecture)
        elif VERSION_HEADER.fullmatch(name) and (version := header_version(start.decode("latin-1"))):
            self._versions.add(version)

    def _require_components(self) -> None:
        if not self._found - {"headers"} and set(self.components) != {"headers"}:
            raise Refusal(f"{self.label} holds no cuDNN library for Linux.", "Give NVIDIA's Linux download as src.")
        if absent := [component for component in self.components if component not in self._found]:
            raise Refusal(
                f"{self.label} has no files for the component {absent[0]}.",
                f"Leave {absent[0]} out of components, or use NVIDIA's .tar.xz archive.",
            )


def _told_by(name: str) -> tuple[str | None, int | None]:
    for pattern in _TELLING_NAMES:
        if found := pattern.match(name):
            cuda = found.groupdict().get("cuda")
            return found.group("version"), int(cuda) if cuda else None
    return None, None


def _point_at_sibling(link: str, label: str) -> None:
    """lib becomes lib64, which may itself be a link, so only a bare name stays right."""
    target = os.path.basename(os.readlink(link))
    os.unlink(link)
    os.symlink(target, link)
    if not os.path.lexists(os.path.join(os.path.dirname(link), target)):
        raise Refusal(
            f"{label} holds the link {os.path.basename(link)}, and not its target {target}.",
            "Give the whole archive, or a folder with all of its files.",
        )


def complete_names(staged: str, version: str) -> None:
    """Gives each library the three names of NVIDIA's archives: the facts read the version from the real file's."""
    parts = [str(part) for part in numbers(version)[:3]]
    for file in sorted(glob.glob(f"{glob.escape(staged)}/*/*"), reverse=True):
        if component_of(os.path.basename(file)) != "runtime":
            _link(re.sub(r"_v[0-9]+(?=\.[ah]$)", "", file), file)
        elif not os.path.islink(file):
            bare = file[: file.rindex(".so") + 3]
            soname, full = f"{bare}.{parts[0]}", f"{bare}.{'.'.join(parts)}"
            if file in (bare, soname) and not os.path.lexists(full):
                os.rename(file, full)
                file = full
            _link(soname, file)
            _link(bare, soname)


def _link(name: str, target: str) -> None:
    if not os.path.lexists(name):
        os.symlink(os.path.basename(target), name)
