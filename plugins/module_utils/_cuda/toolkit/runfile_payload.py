"""Takes the toolkit out of a runfile without running NVIDIA's installer.

As root that installer moves /usr/local/cuda and writes to /etc, whatever path it is given. It also needs libxml2, a
gcc that it likes and a /tmp/cuda-installer.log that it may write. A runfile is a makeself archive, so we have it
only unpack itself, and place the files ourselves: that needs none of these, and cannot install a driver.
"""

from __future__ import annotations

import glob
import json
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from collections.abc import Sequence
from contextlib import suppress

from ..._archives import explaining_damage
from ..._catalog.redistributables import FULL, essential, select
from ..._download.members import decompressed, tar_members
from ..._download.unpack import unpack_outline
from ..._errors import Refusal, tail
from ..._probe.cuda.toolkits import toolkit_version
from ..._probe.machine import THIS_MACHINE, search_paths
from ..._system.accounts import child_environment
from ..._version import major, numbers, series
from .layout import add_part, open_to_all

_HEADER = 1 << 16
_INSTALLERS = ("bin/cuda-uninstaller", "install-linux.pl", "InstallUtils.pm", "uninstall_cuda.pl")
_VERSION_FILES = ("builds/version.json", "builds/version.txt", "builds/cuda-toolkit/version.txt")
_AGAIN = "Give NVIDIA's runfile of the CUDA Toolkit for Linux, whole, and make sure that the disk has room."


def require_runfile(path: str, name: str) -> None:
    """Refuses a file that is no makeself archive, before a shell runs it."""
    with open(path, "rb") as file:
        header = file.read(_HEADER)
    if not header.startswith(b"#!") or b"--noexec" not in header:
        page = ", but a web page" if re.search(rb"(?i)<(!doctype|html)", header[:1000]) else ""
        raise Refusal(f"{name} is not a runfile{page}.", "Download NVIDIA's runfile of the CUDA Toolkit again.")


def extract(runfile: str, name: str, folder: str) -> str:
    """Returns the folder of the payload. Nothing is written outside `folder`."""
    require_runfile(runfile, name)
    # makeself does not quote every path, so it gets only plain, relative ones.
    os.makedirs(f"{folder}/tmp")
    os.symlink(os.path.abspath(runfile), f"{folder}/cuda.run")
    environment = {key: value for key, value in child_environment().items() if key != "DISPLAY"}
    environment.update(search_paths(), LC_ALL="C", TMPDIR=f"{folder}/tmp", TAR_OPTIONS="--no-same-owner")
    command = ["/bin/sh", "./cuda.run", "--noexec", "--nox11", "--keep", "--target", "payload"]
    done = subprocess.run(
        command,
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        check=False,
    )
    if done.returncode or not os.path.isdir(f"{folder}/payload"):
        log = tail(done.stdout.decode("utf-8", "replace"))[-2000:]
        raise Refusal(f"{name} failed to unpack itself (status {done.returncode}). Its log ends:\n{log}\n", _AGAIN)
    open_to_all(folder)  # a read-only directory could not be moved
    return f"{folder}/payload"


def assemble(payload: str, name: str, staged: str, components: Sequence[str]) -> Sequence[str]:
    """Returns the components that `staged` now has: before CUDA 11 the toolkit is one piece."""
    builds = f"{payload}/builds"
    if os.path.isdir(f"{builds}/cuda_cudart"):
        offered = os.listdir(builds)
        if lacking := sorted(essential(components) - set(offered)):
            raise Refusal(f"{name} lacks {', '.join(lacking)}.", _AGAIN)
        for part, whole in select(offered, components).items():
            add_part(f"{builds}/{part}", part, staged, whole=whole)
    elif os.path.isdir(f"{builds}/cuda-toolkit"):  # 10.1 and 10.2
        components = (FULL,)
        for part in ("cuda-toolkit", "cublas"):
            add_part(f"{builds}/{part}", part, staged)
    elif inner := glob.glob(f"{glob.escape(payload)}/run_files/cuda-linux*.run"):  # up to 10.0
        components = (FULL,)
        add_part(extract(inner[0], name, f"{payload}/inner"), "cuda-toolkit", staged)
    else:
        raise Refusal(f"{name} holds no CUDA Toolkit. It may be a driver, or a patch.", _AGAIN)
    for file in ("version.json", "version.txt", "EULA.txt"):
        if os.path.isfile(f"{builds}/{file}") and not os.path.lexists(f"{staged}/{file}"):
            shutil.copyfile(f"{builds}/{file}", f"{staged}/{file}")
    for file in _INSTALLERS:  # they would act on a list of files that only NVIDIA's installer writes
        if os.path.lexists(f"{staged}/{file}"):
            os.unlink(f"{staged}/{file}")
    return components


def is_vague(version: str) -> bool:
    """The files of some releases give a date or a component's build in place of the update's number."""
    return len(numbers(version)) < 3 or (major(version) >= 11 and numbers(version)[2] > 9)


def _payload_start(runfile: str) -> int | None:
    header = THIS_MACHINE.read_bytes(runfile, _HEADER)
    start = re.search(rb"(?s)\n(?=\x1f\x8b\x08|\xfd7zXZ\0|[\w./][^\n]{256}ustar)", header)
    return start.end() if start else None


def outline(runfile: str, staged: str, components: Sequence[str]) -> bool:
    """The names that `assemble` would give, and nothing is run. False where the payload does not tell."""
    with suppress(OSError, Refusal), tempfile.TemporaryDirectory(prefix=".runfile-", dir=staged) as payload:
        if (start := _payload_start(runfile)) is not None:
            unpack_outline(runfile, payload, str, tar_members(decompressed(runfile, start)))
            if not os.path.lexists(f"{payload}/run_files"):  # up to 10.0, a runfile within the runfile
                assemble(payload, runfile, staged, components)
                return True
    return False


def peek_version(runfile: str) -> str | None:
    """Reads the payload as far as its version file, and writes and runs nothing. None where it does not tell."""
    start = _payload_start(runfile)
    if start is None:
        return None
    with suppress(OSError, Refusal), explaining_damage(runfile), open(runfile, "rb") as file:
        file.seek(start)
        with tarfile.open(fileobj=file, mode="r|*") as archive:
            for member in archive:
                if found := _version_in(archive, member):
                    return series(found) if is_vague(found) else found
    return None


def _version_in(archive: tarfile.TarFile, member: tarfile.TarInfo) -> str | None:
    name = os.path.normpath(member.name)
    if inner := re.fullmatch(r"run_files/cuda-linux\.([0-9]+\.[0-9]+\.[0-9]+)-.*", name):
        return inner[1]
    file = archive.extractfile(member) if name in _VERSION_FILES and member.isfile() else None
    text = file.read(_HEADER).decode("latin-1") if file else ""
    told = json.loads(text)["cuda"]["version"] if text and name.endswith(".json") else text
    found = re.search(r"[0-9]+(\.[0-9]+)+", told)
    return found.group() if found else None


def read_version(staged: str) -> str | None:
    if version := toolkit_version(THIS_MACHINE, staged, {}):
        return version
    names = (os.path.basename(path) for path in glob.glob(f"{glob.escape(staged)}/lib64/libcudart.so.*.*.*"))
    return next((".".join(name.split(".")[2:4]) for name in names), None)
