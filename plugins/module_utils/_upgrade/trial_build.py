"""Builds a driver that is not installed yet for a kernel, in a folder that is thrown away."""

from __future__ import annotations

import os
import tempfile

from .._catalog.packages import is_dkms_package
from .._driver.kernel_module import module_failure
from .._errors import tail
from .._packages.installer import Installer
from .._system.scratch import remove
from .journal import Journal
from .package_cache import paths_of

_PARENT, _PREFIX = "/var/lib", "gpufleet-build-"  # as DKMS: /var/tmp may forbid programs
_ONLY_FILES = ("--nodeps", "--noscripts", "--notriggers", "--noplugins", "--nosignature")  # checked at the download


def try_build(installer: Installer, journal: Journal, kernel: str) -> None:
    """Raises a BuildFailure unless the journal's new driver compiles."""
    machine, shell, version = installer.machine, installer.shell, str(journal.after.driver[0])
    packages = {
        name: build
        for name, build in journal.after.present.items()
        if is_dkms_package(name, build) or "kernel-source" in name
    }
    for left in machine.glob(f"{_PARENT}/{_PREFIX}*"):  # by a run that was killed
        remove(machine.path(left))
    with tempfile.TemporaryDirectory(prefix=_PREFIX, dir=machine.path(_PARENT)) as scratch:
        for path in paths_of(journal.stash, packages):
            if installer.system.uses_rpm:
                shell.require("rpm", "--install", f"--root={scratch}", *_ONLY_FILES, path)
            else:
                shell.require("dpkg-deb", "--extract", path, scratch)
        folder = scratch.removeprefix(machine.root)
        sources = machine.glob(f"{folder}/usr/src/nvidia*/dkms.conf")
        if not sources or not machine.which("dkms"):
            installer.ledger.warnings.append(f"Driver {version} can be built for kernel {kernel} only after the drain.")
            return
        name, __, release = os.path.basename(os.path.dirname(sources[0])).rpartition("-")
        trees = ("--sourcetree", f"{scratch}/usr/src", "--dkmstree", scratch)
        result = shell.run("dkms", "build", "-m", name, "-v", release, "-k", kernel, *trees)
        if result.status:
            log = tail(machine.read(f"{folder}/{name}/{release}/build/make.log"))
            raise module_failure(kernel, version, f"{log or result.problem}\n")
