"""A small Ubuntu 24.04 with NVIDIA's repositories. Names and relations are those of tests/lab/data/packages."""

from __future__ import annotations

from dataclasses import dataclass, field

KERNEL, NEXT_KERNEL = "6.8.0-51-generic", "6.8.0-60-generic"
OLD, NEW = "590.48.01", "595.71.05"
LIB, UNITS = "/usr/lib/x86_64-linux-gnu", "/usr/lib/systemd/system"


@dataclass(frozen=True)
class Deb:
    name: str
    version: str
    depends: str = ""
    files: dict[str, str] = field(default_factory=dict)  # "-> target" is a link
    origin: str = "nvidia"


def library(name, version, soname):
    return {f"{LIB}/{name}.so.{version}": "code", f"{LIB}/{name}.so.{soname}": f"-> {name}.so.{version}"}


def module_source(version):
    return {f"/usr/src/nvidia-{version}/dkms.conf": ""}


def _driver(version, build):
    persistence = {
        "/usr/bin/nvidia-persistenced": "code",
        f"{UNITS}/nvidia-persistenced.service": "ExecStart=/usr/bin/nvidia-persistenced --no-persistence-mode\n",
    }
    compute = {**library("libnvidia-ml", version, 1), **library("libcuda", version, 1), "/usr/bin/nvidia-smi": "code"}
    fabric = {"/usr/bin/nv-fabricmanager": "code", f"{UNITS}/nvidia-fabricmanager.service": ""}
    return [
        Deb("nvidia-open", build, "nvidia-dkms-open libnvidia-compute"),
        Deb("nvidia-dkms-open", build, "dkms", module_source(version)),
        Deb("libnvidia-compute", build, "nvidia-persistenced", compute),
        Deb("nvidia-persistenced", build, "", persistence),
        Deb("nvidia-fabricmanager", f"{version}-1", "", fabric),
        Deb("libnvidia-nscq", f"{version}-1"),
    ]


def _toolkit(version, nvcc, cudart):
    series = version.rpartition(".")[0]
    home, suffix = f"/usr/local/cuda-{series}", series.replace(".", "-")
    return [
        Deb(f"cuda-toolkit-{suffix}", f"{version}-1", f"cuda-compiler-{suffix} cuda-libraries-{suffix}"),
        Deb(f"cuda-compiler-{suffix}", f"{version}-1", f"cuda-nvcc-{suffix}"),
        Deb(f"cuda-libraries-{suffix}", f"{version}-1", f"cuda-cudart-{suffix}"),
        Deb(f"cuda-nvcc-{suffix}", f"{nvcc}-1", "", {f"{home}/bin/nvcc": "code"}),
        Deb(f"cuda-cudart-{suffix}", f"{cudart}-1", "", {f"{home}/lib64/libcudart.so.{cudart}": "code"}),
    ]


def _cudnn(version, cuda):
    release, runtime = version.rpartition(".")[0], f"libcudnn9-cuda-{cuda}"
    return [
        Deb(runtime, f"{version}-1", "", library("libcudnn", release, 9)),
        Deb(f"libcudnn9-headers-cuda-{cuda}", f"{version}-1"),
        Deb(f"libcudnn9-dev-cuda-{cuda}", f"{version}-1", f"{runtime} libcudnn9-headers-cuda-{cuda}"),
    ]


def _container_toolkit(version):
    programs = {"/usr/bin/nvidia-ctk": "code", "/usr/bin/nvidia-container-runtime": "code"}
    rows = [
        ("nvidia-container-toolkit", "nvidia-container-toolkit-base libnvidia-container-tools", {}),
        ("nvidia-container-toolkit-base", "", programs),
        ("libnvidia-container-tools", "libnvidia-container1", {}),
        ("libnvidia-container1", "", {}),
    ]
    return [Deb(name, f"{version}-1", depends, files, "container") for name, depends, files in rows]


def _ubuntu(name, version="1", depends="", files=None):
    return Deb(name, version, depends, files or {}, "distro")


def kernel_debs(kernel):
    image = {f"/boot/vmlinuz-{kernel}": "code", f"/boot/initrd.img-{kernel}": "image"}
    return [
        _ubuntu(f"linux-image-{kernel}", files={**image, f"/lib/modules/{kernel}/modules.dep": ""}),
        _ubuntu(f"linux-headers-{kernel}", files={f"/lib/modules/{kernel}/build/Makefile": ""}),
    ]


# The newest build of a name comes first.
DEBS = [
    *_driver(NEW, f"{NEW}-1ubuntu1"),
    *_driver(OLD, f"{OLD}-0ubuntu1"),
    *_toolkit("13.1.1", "13.1.115", "13.1.80"),
    *_toolkit("13.0.2", "13.0.88", "13.0.96"),
    *_toolkit("13.0.0", "13.0.48", "13.0.48"),
    *_cudnn("9.28.1.4", 13),
    *_cudnn("9.14.0.64", 13),
    *_container_toolkit("1.20.1"),
    *_container_toolkit("1.17.8"),
    *kernel_debs(KERNEL),
    *kernel_debs(NEXT_KERNEL),
    _ubuntu("linux-image-generic"),
    _ubuntu("linux-headers-generic", depends=f"linux-image-{NEXT_KERNEL}"),
    _ubuntu("libc6", "2.39-0ubuntu8"),
    _ubuntu("initramfs-tools", files={"/usr/sbin/update-initramfs": "code"}),
    _ubuntu("dkms", depends="gcc make"),
    *map(_ubuntu, ("gcc", "make", "pkg-config", "kmod", "libc6-dev", "libglvnd-dev")),
    _ubuntu("g++", files={"/usr/bin/g++": "-> g++-13", "/usr/bin/g++-13": "code"}),
    _ubuntu("docker.io", files={"/usr/bin/dockerd": "code"}),
    _ubuntu("podman", files={"/usr/bin/podman": "code"}),
    _ubuntu("site-solver", depends="cuda-toolkit-13-0"),
]


def find(name, version=None):
    return next((deb for deb in DEBS if deb.name == name and version in (None, deb.version)), None)
