"""What is done outside the emulator, in containers: reading Debian's index and compiling NVIDIA's module."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from pathlib import Path

from .. import bootstrap, containers
from ..cache import cached, discard
from ..system import LabError, run

SETUP = Path(__file__).resolve().parent / "setup"
NICE = ("nice", "-n", "15")


@dataclass(frozen=True)
class Offer:
    """What Debian 12 has today."""

    layers: tuple[Path, ...]
    versions: dict[str, str]
    kernels: tuple[str, str]  # the two newest, the older first


@contextmanager
def scratch_root(out: Path, layers: Sequence[Path]) -> Iterator[Path]:
    """The layers as one root whose changes are thrown away."""
    try:
        yield containers.mount_root(out / "scratch", layers)
    finally:
        discard(out / "scratch")


def run_script(root: Path, script: str, out: Path, **variables: str) -> None:
    """In a container that reaches Debian's registry, with `out` at /run/out."""
    containers.share_name_service(root)
    variables |= {"DEBIAN_FRONTEND": "noninteractive", "REGISTRY": bootstrap.REGISTRY}
    options = ["--rm", "--network=host", f"--volume={SETUP}:/run/setup:ro", f"--volume={out}:/run/out"]
    options += [f"--env={name}={value}" for name, value in variables.items()]
    command = [*NICE, "sh", "-eu", f"/run/setup/{script}"]
    run(*containers.PODMAN, "run", *containers.RUN_OPTIONS, *options, "--rootfs", root, *command)


def layer(name: str, below: tuple[Path, ...], script: str, *inputs: object, **variables: str) -> tuple[Path, ...]:
    def build(out: Path) -> None:
        try:
            run_script(containers.mount_root(out, below), script, out, **variables)
        finally:
            containers.unmount_root(out)

    return (*below, cached(name, [*below, SETUP / script, variables, *inputs], build))


def offer() -> Offer:
    # An index goes stale: the packages that it names leave the registry.
    layers = layer("vm-index", (bootstrap.debian("bookworm"),), "index.sh", date.today().isocalendar()[:2])
    text = (layers[-1] / "packages").read_text()
    versions = dict(re.findall(r"^Package: (\S+)$.*?^Version: (\S+)$", text, re.MULTILINE | re.DOTALL))
    images = [name.removeprefix("linux-image-") for name in versions if name.startswith("linux-image-")]
    kernels = [kernel for kernel in images if f"linux-headers-{kernel}" in versions]
    kernels.sort(key=lambda kernel: int(kernel.split("-")[1]))
    if len(kernels) < 2:
        raise LabError(f"The virtual machine needs two kernels with headers, and Debian 12 offers {kernels}.")
    return Offer(layers, versions, (kernels[-2], kernels[-1]))


def compiled_module(debian: Offer, kernel: str) -> Path:
    """A folder with the .ko files. It outlives the index: only a new driver or kernel is compiled again."""

    def build(out: Path) -> None:
        with scratch_root(out, debian.layers) as root:
            run_script(root, "compile.sh", out, KERNEL=kernel)

    versions = [debian.versions["nvidia-kernel-dkms"], debian.versions[f"linux-headers-{kernel}"]]
    return cached("vm-module", [kernel, versions, SETUP / "compile.sh"], build)
