"""Running commands on the machine that holds the lab, and installing the tools for that."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "gpufleet-lab"

# A program (or file) that the lab needs, and the Debian or Ubuntu package that has it.
TOOLS = {
    "podman": "podman",
    "runc": "runc",
    "mmdebstrap": "mmdebstrap",
    "rpmbuild": "rpm",
    "createrepo_c": "createrepo-c",
    "gpg": "gnupg",
    "gcc": "gcc",
    "ip": "iproute2",
    "ssh": "openssh-client",
    "nc.openbsd": "netcat-openbsd",
    "/usr/include/dlfcn.h": "libc6-dev",
    "/usr/share/keyrings/debian-archive-keyring.gpg": "debian-archive-keyring",
}


class LabError(RuntimeError):
    """The lab itself failed, as opposed to the code under test."""


def say(message: str) -> None:
    print(f"lab: {message}\n", end="", file=sys.stderr, flush=True)  # One write, as threads share the stream.


def run(*argv: str | Path, check: bool = True, **options: Any) -> subprocess.CompletedProcess[str]:
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    command = [str(word) for word in argv]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False, **options)
    if check and done.returncode:
        raise LabError(f"{' '.join(command)[-600:]} exited {done.returncode}:\n{(done.stdout + done.stderr)[-4000:]}")
    return done


def write(path: Path, content: str | bytes, mode: int = 0o644) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    path.chmod(mode)


def install_tools(tools: dict[str, str] = TOOLS) -> None:
    if os.geteuid():
        raise LabError("The lab makes network namespaces and mounts, so it must run as root.")
    missing = [package for tool, package in tools.items() if not (shutil.which(tool) or Path(tool).is_file())]
    if not missing:
        return
    say(f"installing {' '.join(missing)}")
    # An unreachable third-party repository fails the update but not the install.
    run("apt-get", "update", check=False)
    install = ["apt-get", "install", "-y", "--no-install-recommends", "-o", "DPkg::Lock::Timeout=300"]
    run(*install, *missing, env={**os.environ, "DEBIAN_FRONTEND": "noninteractive"})
