"""The machine's disk, and the package archive that it installs from."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from pathlib import Path

from ..cache import cached
from ..packaging import keys
from ..system import run
from .native import SETUP, Offer, compiled_module, layer, offer, run_script, scratch_root

ARCHIVE_PORT = 8081
ARCHIVE_URL = f"http://10.0.2.2:{ARCHIVE_PORT}"  # QEMU's name for the loopback of the lab's namespace
DRIVER = "nvidia-driver nvidia-kernel-dkms nvidia-smi libcuda1 nvidia-persistenced"


@dataclass(frozen=True)
class Disk:
    folder: Path  # root.img, and esp/ with shim and GRUB
    archive: Path
    kernels: tuple[str, str]  # the installed one, and the newer one in the archive


def _archive(base: tuple[Path, ...], debian: Offer) -> Path:
    def build(out: Path) -> None:
        with scratch_root(out, base) as root:
            run_script(root, "archive.sh", out, DRIVER=DRIVER, KERNELS=" ".join(debian.kernels))
        suite = out / "dists/bookworm"
        with keys.signers() as signers:
            signers["distro"].sign(suite / "Release", suite / "InRelease", "--clearsign")

    return cached("vm-archive", [*base, SETUP / "archive.sh", keys.folder()], build)


def disk() -> Disk:
    debian = offer()
    base = layer("vm-base", debian.layers, "base.sh", DRIVER=DRIVER)
    archive = _archive(base, debian)
    modules = {kernel: compiled_module(debian, kernel) for kernel in debian.kernels}
    first = debian.kernels[0]

    def build(out: Path) -> None:
        with scratch_root(out, base) as root:
            for kernel, folder in modules.items():
                shutil.copytree(folder, root / "usr/lib/lab/modules" / kernel)
            shutil.copy(keys.folder() / "distro.gpg", root / "etc/apt/trusted.gpg.d/lab.gpg")
            shutil.copy(next(archive.glob(f"pool/main/linux-image-{first}_*.deb")), root / "tmp")
            run_script(root, "system.sh", out, KERNEL=first, ARCHIVE=ARCHIVE_URL)
            (root / "run/.containerenv").unlink(missing_ok=True)
            run("mke2fs", "-q", "-t", "ext4", "-L", "root", "-d", root, out / "root.img", "6G")

    inputs = [archive, *modules.values(), SETUP / "system.sh", SETUP / "files", ARCHIVE_URL]
    return Disk(cached("vm-disk", inputs, build), archive, debian.kernels)
