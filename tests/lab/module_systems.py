"""Debian's Lmod and Environment Modules. They are only unpacked, since each would take over every login shell."""

from __future__ import annotations

import os
from pathlib import Path

from .cache import cached
from .system import install_tools, run

_PACKAGES = ("lmod", "environment-modules")
_NEEDED = {
    "tclsh": "tcl",
    "lua5.3": "lua5.3",
    "/usr/share/lua/5.3/posix/init.lua": "lua-posix",
    "/usr/share/lua/5.3/term/init.lua": "lua-term",
    "/usr/lib/x86_64-linux-gnu/lua/5.3/lfs.so": "lua-filesystem",
}


def _unpack(out: Path) -> None:
    if run("apt-get", "download", *_PACKAGES, cwd=out, check=False).returncode:
        run("apt-get", "update", check=False)
        run("apt-get", "download", *_PACKAGES, cwd=out)
    for package in out.glob("*.deb"):
        run("dpkg-deb", "--extract", package, out)


def load_with_each(modulepath: Path, module: str) -> dict[str, str]:
    """By system, the shell code that `module load` gives."""
    install_tools(_NEEDED)
    root = cached("module-systems", _PACKAGES, _unpack)
    commands = {
        "Lmod": ["lua5.3", max(root.glob("usr/share/lmod/[0-9]*/libexec/lmod"))],
        "Environment Modules": ["tclsh", next(root.glob("usr/lib/*/modulecmd.tcl"))],
    }
    variables = {"PATH": os.defpath, "HOME": str(modulepath), "MODULEPATH": str(modulepath), "LMOD_IGNORE_CACHE": "1"}
    return {name: run(*command, "sh", "load", module, env=variables).stdout for name, command in commands.items()}
