"""Puts NVIDIA's real nvcc and cuDNN, from NVIDIA's wheels, into the ubuntu2404 packages of the same versions."""

from __future__ import annotations

import sys
import tempfile
import zipfile
from pathlib import Path

from .cache import cached
from .packaging import tree
from .packaging.spec import File, Link, Package
from .system import run

CUDNN = "9.28.1.4"
CUDA_HOME = "/usr/local/cuda-13.0"
TARGET = f"{CUDA_HOME}/targets/x86_64-linux"
LIB = "/usr/lib/x86_64-linux-gnu"
CUDA_FOLDERS = {
    "cu13/bin": f"{CUDA_HOME}/bin",
    "cu13/nvvm": f"{CUDA_HOME}/nvvm",
    "cu13/include": f"{TARGET}/include",
    "cu13/lib": f"{TARGET}/lib",
}
# Package -> the wheel with its files, their common version, and where the wheel's folders go.
SOURCES = {
    "cuda-nvcc-13-0": ("nvidia-cuda-nvcc", "13.0.88", CUDA_FOLDERS),
    "cuda-crt-13-0": ("nvidia-cuda-crt", "13.0.88", CUDA_FOLDERS),
    "libnvvm-13-0": ("nvidia-nvvm", "13.0.88", {**CUDA_FOLDERS, "cu13/lib": f"{CUDA_HOME}/nvvm/lib64"}),
    "cuda-cccl-13-0": ("nvidia-cuda-cccl", "13.0.85", CUDA_FOLDERS),
    "cuda-cudart-13-0": ("nvidia-cuda-runtime", "13.0.96", {"cu13/lib": f"{TARGET}/lib"}),
    "cuda-cudart-dev-13-0": ("nvidia-cuda-runtime", "13.0.96", {"cu13/include": f"{TARGET}/include"}),
    "libcudnn9-cuda-13": ("nvidia-cudnn-cu13", CUDNN, {"cudnn/lib": LIB}),
    "libcudnn9-headers-cuda-13": ("nvidia-cudnn-cu13", CUDNN, {"cudnn/include": "/usr/include/x86_64-linux-gnu"}),
}
WHEELS = sorted({f"{wheel}=={version}" for wheel, version, _ in SOURCES.values()})
# The wheel's own profile expects a flat layout. This one has the targets/ folder of the packages.
NVCC_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
LD_LIBRARY_PATH += $(TOP)/lib:
PATH += $(CICC_PATH):$(_HERE_):
INCLUDES += "-I$(TOP)/targets/x86_64-linux/include" $(_SPACE_)
SYSTEM_INCLUDES += "-isystem" "$(TOP)/targets/x86_64-linux/include/cccl" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/targets/x86_64-linux/lib"
"""


def _download(out: Path) -> None:
    run(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", out, *WHEELS)


def _fill(package: Package, unpacked: Path) -> None:
    wheel, version, folders = SOURCES.get(package.name, ("", "", {}))
    if package.version != f"{version}-1":
        return
    # Keep the links that give the packages their layout, such as lib64 and libcudnn.so.
    package.files = {path: item for path, item in package.files.items() if isinstance(item, Link)}
    for inside, destination in folders.items():
        source = unpacked / wheel.replace("-", "_") / "nvidia" / inside
        for file in filter(Path.is_file, source.rglob("*")):
            path = f"{destination}/{file.relative_to(source)}"
            if ".so." in file.name and file.name.startswith(("libcudnn", "libcudart")):
                # A wheel has only the soname. A package has the full version, and a link.
                full = f"{path.rsplit('.', 1)[0]}.{'.'.join(version.split('.')[:3])}"
                package.files[path], path = Link(Path(full).name), full
            package.files[path] = File(file, 0o755 if "/bin/" in path else 0o644)
    if package.name == "cuda-nvcc-13-0":
        package.files[f"{CUDA_HOME}/bin/nvcc.profile"] = File(NVCC_PROFILE.encode())


def cudnn_wheel() -> Path:
    return next(cached("wheels", WHEELS, _download).glob("nvidia_cudnn*.whl"))


def repository() -> Path:
    """A tree with only the ubuntu2404 repository, for the mirror to serve in front of the stand-ins."""
    wheels = cached("wheels", WHEELS, _download)

    def build(out: Path) -> None:
        with tempfile.TemporaryDirectory(dir=out) as folder:
            for wheel in wheels.glob("*.whl"):
                with zipfile.ZipFile(wheel) as archive:
                    archive.extractall(Path(folder, wheel.name.split("-")[0]))
            tree.build_repositories(out, only="ubuntu2404", edit=lambda package: _fill(package, Path(folder)))

    return cached("mirror-real-cuda", [wheels, tree.stand_ins(), Path(__file__)], build)
