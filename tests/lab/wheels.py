"""Package indexes for pip: PyPI under simple/ and PyTorch's under whl/. The wheels are tiny, but for pip's own."""

from __future__ import annotations

import base64
import hashlib
import re
import shutil
import sys
import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from urllib.parse import quote

from .cache import cached
from .system import run

PIP = "pip==25.3"
REAL_TORCH = "torch==2.13.0"
# It computes on the CPU, and sees the GPUs that it is given.
_TORCH = """\
import os, types
__version__, version = {version!r}, types.SimpleNamespace(cuda={cuda!r})
cuda = types.SimpleNamespace(init=lambda: None, device_count=lambda: len(os.environ["CUDA_VISIBLE_DEVICES"].split(",")))

class tensor:
    def __init__(self, numbers, device=None): self.numbers = numbers
    def __mul__(self, other): return tensor([a * b for a, b in zip(self.numbers, other.numbers)])
    def sum(self): return types.SimpleNamespace(item=lambda: sum(self.numbers))
"""


def publish(index: Path, wheel: Path) -> None:
    """Lists a wheel on its project's page, with its checksum."""
    folder = index / re.sub(r"[-_.]+", "-", wheel.name.split("-")[0]).lower()
    folder.mkdir(parents=True, exist_ok=True)
    if wheel.parent != folder:
        (folder / wheel.name).symlink_to(wheel)
    digest = hashlib.sha256(wheel.read_bytes()).hexdigest()
    with open(folder / "index.html", "a") as page:
        page.write(f'<a href="{quote(wheel.name)}#sha256={digest}">{wheel.name}</a>\n')


def add_wheel(
    index: Path,
    name: str,
    version: str,
    requires: Iterable[str] = (),
    code: str = "",
    tag: str = "py3-none-any",
    more: Mapping[str, str] | None = None,
) -> Path:
    """A package with a command of its own name, which prints its version."""
    module = name.replace("-", "_")
    info = f"{module}-{version}.dist-info"
    needs = "".join(f"Requires-Dist: {requirement}\n" for requirement in requires)
    files = {
        f"{module}/__init__.py": f"__version__ = {version!r}\ndef main(): print(__version__)\n{code}",
        f"{module}/late.py": f"VERSION = {version!r}\n",
        f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{needs}",
        f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        f"{info}/entry_points.txt": f"[console_scripts]\n{name} = {module}:main\n",
        **(more or {}),
    }
    digests = {path: base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()) for path, text in files.items()}
    rows = [f"{path},sha256={digests[path].decode().rstrip('=')},{len(text)}\n" for path, text in files.items()]
    wheel = index / name / f"{module}-{version}-{tag}.whl"
    wheel.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in {**files, f"{info}/RECORD": "".join(rows) + f"{info}/RECORD,,\n"}.items():
            archive.writestr(zipfile.ZipInfo(path), text)
    publish(index, wheel)
    return wheel


def add_torch(index: Path, version: str, cuda: str | None, tag: str = "py3-none-any") -> Path:
    return add_wheel(index, "torch", version, ["filelock"], _TORCH.format(version=version, cuda=cuda), tag)


def downloaded(*requirements: str, python: str = "3.11") -> list[Path]:
    """Real wheels from the package registry, with all that they need."""

    def download(out: Path) -> None:
        options = ("--only-binary=:all:", "--python-version", python, "--dest", out)
        run(sys.executable, "-m", "pip", "download", *options, *requirements)

    return sorted(cached("python-wheels", [*requirements, python], download).glob("*.whl"))


def add_indexes(root: Path, with_pip: bool = True) -> None:
    """As on the real ones, PyPI has each release's default build, and only PyTorch's names the CUDA in the version."""
    pypi = root / "simple"
    for name, version in (("filelock", "3.16.1"), ("numpy", "2.1.3"), ("tool", "1.0"), ("tool", "2.0")):
        add_wheel(pypi, name, version)
    for version, builds in {"2.7.0": "12.6 12.8", "2.7.1": "12.6 12.8", "2.8.0": "12.8 12.6"}.items():
        add_torch(pypi, version, builds.split()[0])
        add_torch(root / "whl/cpu", f"{version}+cpu", None)
        for cuda in builds.split():
            add_torch(root / f"whl/cu{cuda.replace('.', '')}", f"{version}+cu{cuda.replace('.', '')}", cuda)
    if with_pip:
        (pypi / "pip").mkdir()
        publish(pypi, Path(shutil.copy(downloaded(PIP)[0], pypi / "pip")))
