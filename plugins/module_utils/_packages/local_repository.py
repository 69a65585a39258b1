"""NVIDIA's local-repository installers, used for one run and never installed."""

from __future__ import annotations

import glob
import os
import shutil
import stat
import subprocess
import tarfile
from collections.abc import Iterator
from typing import IO, cast

from .._archives import explaining_damage
from .._catalog.packages import installer_repository
from .._errors import Refusal
from .._formats.openpgp import split_keys
from .._options.upstreams import DEB_ARCHITECTURES
from .._probe.machine import THIS_MACHINE
from .._system.shell import program_path
from .installer import Installer
from .staged import LocalRepository, StagedRepositories

_MAGIC = {b"!<arch>\n": "deb", b"\xed\xab\xee\xdb": "rpm"}
_DESCRIBE = {
    "deb": ("dpkg-deb", "--show", "--showformat", "${Package} ${Architecture} ${Installed-Size}"),
    "rpm": ("rpm", "--query", "--package", "--nosignature", "--queryformat", "%{NAME} %{ARCH} %{LONGSIZE}"),
}
_STREAM = {"deb": ("dpkg-deb", "--fsys-tarfile"), "rpm": ("rpm2cpio",)}
_SPARE_BYTES = 256 << 20  # for the package indexes beside it
_CHUNK = 1 << 20
_CPIO_HEADER = 110
_AGAIN = "Download it again from NVIDIA."

Members = Iterator[tuple[str, int, IO[bytes]]]  # the name, size and content of each plain file


def use_local_repository(installer: Installer, path: str) -> None:
    """From here on, this installer takes the place of NVIDIA's network repository."""
    staged, path = installer.staged, os.path.abspath(path)
    kind = staged.system.package_manager.format
    name, size = _identify(staged, path, kind)
    installer.unstage()
    free = shutil.disk_usage(staged.scratch).free
    if free < size + _SPARE_BYTES:
        raise Refusal(
            f"Unpacking {name} needs {(size + _SPARE_BYTES) >> 20} MiB in {os.path.dirname(staged.scratch)},"
            f" which has {free >> 20} MiB free.",
            "Make room there, or install from the network repository.",
        )
    directory = f"{staged.scratch}/local"
    _unpack(path, kind, f"var/{name}/", directory)
    keys: dict[str, bytes] = {}
    for file in (*glob.glob(f"{directory}/*-keyring.gpg"), *glob.glob(f"{directory}/*.pub")):
        keys.update(split_keys(THIS_MACHINE.read_bytes(file)))
    if not keys or not os.path.isfile(f"{directory}/{'repodata/repomd.xml' if kind == 'rpm' else 'Release'}"):
        raise Refusal(f"{name} holds no repository with a signing key.", _AGAIN)
    staged.local = LocalRepository(directory, b"".join(keys.values()))


def _identify(staged: StagedRepositories, path: str, kind: str) -> tuple[str, int]:
    """The package's name and unpacked size, once it is known to be an installer for this host."""
    architecture = staged.architecture if kind == "rpm" else DEB_ARCHITECTURES[staged.architecture]
    ours = staged.system.repository
    fix = (
        f"Give NVIDIA's cuda-repo-{ours}-*-local, cudnn-local-repo-{ours}-* or nvidia-driver-local-repo-{ours}-*"
        f" {kind} file for {architecture}."
    )
    with open(path, "rb") as file:
        start = file.read(8)
    found = next((name for magic, name in _MAGIC.items() if start.startswith(magic)), None)
    if found is None:
        looks = " It looks like a web page, such as a login form." if start.lstrip().startswith(b"<") else ""
        raise Refusal(f"{path} is not a deb or rpm package.{looks}", fix)
    if found != kind:
        raise Refusal(f"{path} is for another distribution: this host takes {kind} packages, not {found}.", fix)
    result = staged.shell.run(*_DESCRIBE[kind], path)
    fields = result.stdout.split(" ")
    if result.status or len(fields) != 3:
        raise Refusal(f"{path} is damaged or cut short:\n{result.problem}\n", _AGAIN)
    name, built_for, size = fields
    repository = installer_repository(name)
    if repository is None:
        raise Refusal(f"{path} is the package {name}, which is not a local-repository installer.", fix)
    if repository != ours:
        raise Refusal(f"{name} is for another distribution: {repository}, where this host needs {ours}.", fix)
    if built_for != architecture:
        raise Refusal(f"{name} is for another architecture: {built_for}, where this host needs {architecture}.", fix)
    stated = int(size) * (1024 if kind == "deb" else 1) if size.isdigit() else 0
    return name, max(stated, os.path.getsize(path))


def _unpack(path: str, kind: str, top: str, directory: str) -> None:
    """Streams the plain files below `top`. A minimal EL host has neither cpio nor tar to do it."""
    program, *options = _STREAM[kind]
    command = [program_path(program) or program, *options, path]
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    with child:
        stream = cast(IO[bytes], child.stdout)
        with explaining_damage(path, _AGAIN):
            for name, size, content in _cpio_members(stream) if kind == "rpm" else _tar_members(stream):
                name = os.path.normpath(name).lstrip("/")
                if name.startswith(top):
                    target = f"{directory}/{name.removeprefix(top)}"
                    os.makedirs(os.path.dirname(target), exist_ok=True)
                else:
                    target = os.devnull
                _copy(content, size, target)
        while stream.read(_CHUNK):  # or the program dies of a closed pipe
            pass
    if child.returncode:
        raise Refusal(f"{path} is cut short or damaged.", _AGAIN)


def _copy(content: IO[bytes], size: int, target: str) -> None:
    with open(target, "wb") as out:
        while size:
            chunk = content.read(min(size, _CHUNK))
            if not chunk:
                raise EOFError
            size -= out.write(chunk)


def _tar_members(stream: IO[bytes]) -> Members:
    with tarfile.open(fileobj=stream, mode="r|") as archive:
        for member in archive:
            if member.isfile() and (content := archive.extractfile(member)):
                yield member.name, member.size, content


def _cpio_members(stream: IO[bytes]) -> Members:
    """The newc format: fields of eight hex digits, with the name and the content each padded to four bytes."""
    while True:
        header = stream.read(_CPIO_HEADER)
        mode, size, length = (int(header[at : at + 8], 16) for at in (14, 54, 94))
        name = os.fsdecode(stream.read(length + -(_CPIO_HEADER + length) % 4).partition(b"\0")[0])
        if name == "TRAILER!!!":
            return
        if stat.S_ISREG(mode):
            yield name, size, stream
        else:
            _copy(stream, size, os.devnull)
        stream.read(-size % 4)
