"""The disk of each kind of host, as a stack of cached layers. The scripts that make them are in setup/."""

from __future__ import annotations

import shutil
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from . import bootstrap, containers, more_systems, pythons
from .cache import cached
from .packaging import keys, tree
from .system import HERE, LabError, run, write

SETUP = HERE / "setup"
# OS -> the Debian release underneath, and the script that dresses it.
STAND_INS = {
    "ubuntu": ("bookworm", "ubuntu.sh"),
    "debian": ("bookworm", "debian.sh"),
    "debian13": ("trixie", "debian.sh"),
    "slurm": ("bookworm", "debian.sh"),  # with Debian's Slurm, for schedulers/
    "rocky": ("trixie", "rocky.sh"),
    "rocky8": ("trixie", "rocky8.sh"),
    "rocky94": ("trixie", "rocky94.sh"),  # an earlier minor release than its repositories
    "rocky10": ("trixie", "rocky10.sh"),
    "alma87": ("trixie", "alma87.sh"),
    "ubuntu-translated": ("bookworm", "ubuntu.sh"),
    "rocky-translated": ("trixie", "rocky.sh"),
}
# OS -> the image that LAB_REAL=1 pulls, and the script that makes a server of it.
VENDOR_IMAGES = {
    "ubuntu": ("docker.io/library/ubuntu:24.04", "real-apt.sh"),
    "debian": ("docker.io/library/debian:12", "real-apt.sh"),
    "debian13": ("docker.io/library/debian:13", "real-apt.sh"),
    "rocky": ("docker.io/library/rockylinux:9", "real-dnf.sh"),
    "rocky10": ("docker.io/rockylinux/rockylinux:10", "real-dnf.sh"),
}
EL8 = ("rocky8", "alma87")
LOCAL_CAS = Path("/usr/local/share/ca-certificates")


@dataclass(frozen=True)
class Image:
    layers: tuple[Path, ...]
    real: bool  # a real distribution on this machine's network, without the simulated kernel
    closed: bool = False  # but in the lab's network

    @property
    def online(self) -> bool:
        return self.real and not self.closed


def _layer(name: str, below: tuple[Path, ...], script: str, mounts: dict[str, Path], online: bool) -> tuple[Path, ...]:
    def build(out: Path) -> None:
        root = containers.mount_root(out, below)
        try:
            containers.add_guest(root)
            if online:
                _share_registry_access(root)
            else:
                run("gcc", "-shared", "-fPIC", "-O2", "-o", root / "usr/lib/lab/shim.so", HERE / "guest/shim.c")
            volumes = [f"--volume={path}:/run/{target}:ro" for target, path in {"setup": SETUP, **mounts}.items()]
            options = ["--rm", f"--network={'host' if online else 'none'}", f"--env=MIRROR={tree.MIRROR_URL}", *volumes]
            command = ["sh", "-eu", f"/run/setup/{script}"]
            containers.podman("run", *containers.RUN_OPTIONS, *options, "--rootfs", root, *command)
        finally:
            containers.unmount_root(out)

    # Real package indexes go stale: their kernel's headers leave the registry.
    week = date.today().isocalendar()[:2] if online else None
    sources = [SETUP / script] + ([SETUP / "server.sh"] if online else [SETUP, HERE / "guest/shim.c"])
    return (*below, cached(name, [*below, *mounts.values(), *sources, week], build))


def _share_registry_access(root: Path) -> None:
    containers.share_name_service(root)
    if (root / "etc/apt").is_dir():
        write(root / "etc/apt/apt.conf.d/99lab-network", bootstrap.apt_network_settings())
        if LOCAL_CAS.is_dir():
            shutil.copytree(LOCAL_CAS, root / LOCAL_CAS.relative_to("/"), dirs_exist_ok=True)


def _pulled(reference: str) -> Path:
    def build(out: Path) -> None:
        container = containers.podman("create", "--pull=always", reference, "true").stdout.strip()
        try:
            containers.podman("export", "--output", out / "root.tar", container)
        finally:
            containers.podman("rm", container)
        (out / "root").mkdir()
        run("tar", "--numeric-owner", "-C", out / "root", "-xpf", out / "root.tar")
        (out / "root.tar").unlink()

    return cached("pulled", [reference, date.today().isocalendar()[:2]], build)


def image(os: str, vendor: bool = False, compiler: bool = False) -> Image:
    """`vendor` takes the distribution's own image. `compiler` adds Debian's real g++ to the Ubuntu stand-in."""
    if os == "debian-real":
        return Image(_layer(os, (bootstrap.debian("bookworm"),), "real-apt.sh", {}, online=True), real=True)
    if os in more_systems.BASES and not vendor:
        own = {"setup": more_systems.SETUP, "more": more_systems.repositories(), "keys": keys.folder()}
        return Image(_layer(os, image(more_systems.BASES[os]).layers, f"{os}.sh", own, online=False), real=False)
    if os not in (known := [*STAND_INS, *more_systems.BASES]):
        raise LabError(f"Unknown os {os!r}. Choose from {', '.join(known)} or debian-real.")
    if vendor:
        if os not in VENDOR_IMAGES:
            raise LabError(f"There is no real image for {os}. Choose from {', '.join(VENDOR_IMAGES)}.")
        reference, script = VENDOR_IMAGES[os]
        return Image(_layer(f"{os}-vendor", (_pulled(reference),), script, {}, online=True), real=True)
    suite, script = STAND_INS[os]
    mounts = {"mirror": tree.stand_ins(), "keys": keys.folder()}
    if os in EL8:
        mounts["python"] = pythons.python(pythons.OF_EL8).parent
    layers: tuple[Path, ...] = (bootstrap.debian(suite),)
    if compiler and os == "ubuntu":
        layers = _layer("compiler", layers, "compiler.sh", {}, online=True)
    if os.endswith("-translated"):
        layers = _layer("translations", layers, "translations.sh", {}, online=True)
    if os == "slurm":
        layers = _layer("slurm-daemons", layers, "slurm.sh", {"setup": HERE / "schedulers/setup"}, online=True)
    return Image(_layer(os, layers, script, mounts, online=False), real=False)
