"""What a Windows host is made of. Each part comes from a package registry, once."""

from __future__ import annotations

import sys
from pathlib import Path

from .. import bootstrap, pythons
from ..cache import cached
from ..system import run, write

WINE = "wine wine64"
# For PowerShell on Linux, which then needs no ICU and contacts nobody.
ENVIRONMENT = {"DOTNET_SYSTEM_GLOBALIZATION_INVARIANT": "1", "POWERSHELL_TELEMETRY_OPTOUT": "1"}
# ansible-core runs modules on PowerShell 7 from 2.21 on, which needs Python 3.12.
CONTROLLER = ("python=3.12", "ansible-core>=2.21", "jmespath", "packaging")
NVCC, CUDNN = "13.0.88", "9.28.1.4"
WHEELS = (f"nvidia-cuda-nvcc=={NVCC}", f"nvidia-cudnn-cu13=={CUDNN}")


def _conda(name: str, platform: str, package: str) -> Path:
    def build(out: Path) -> None:
        channel = ["--override-channels", "-c", "conda-forge"]
        run("micromamba", "create", "-y", "-p", out / "env", "--platform", platform, *channel, package)

    return cached(name, [platform, package], build) / "env"


def linux_powershell() -> Path:
    return _conda("powershell", "linux-64", "powershell")


def windows_powershell() -> Path:
    return _conda("windows-powershell", "win-64", "powershell=7.5")


def windows_python() -> Path:
    return _conda("windows-python", "win-64", "python=3.12")


def wheels() -> Path:
    """NVIDIA's real programs for Windows."""

    def build(out: Path) -> None:
        options = ["--no-deps", "--only-binary=:all:", "--platform=win_amd64"]
        run(sys.executable, "-m", "pip", "download", *options, "--dest", out, *WHEELS)

    return cached("windows-wheels", WHEELS, build)


def controller() -> Path:
    """A folder of Python packages with ansible-core, for the Python of CONTROLLER."""
    python = pythons.python(CONTROLLER[0])

    def build(out: Path) -> None:
        run(python / "bin/python3", "-m", "pip", "install", "--target", out / "packages", *CONTROLLER[1:])

    return cached("windows-controller", [python.parent, CONTROLLER], build) / "packages"


def wine_root() -> Path:
    """Debian 13 with Wine 10, and a fresh prefix in /wine. Debian 12's Wine 8 cannot run PowerShell."""

    def build(out: Path) -> None:
        write(out / "apt.conf", bootstrap.apt_network_settings())
        write(out / "dpkg.cfg", bootstrap.NO_DOCS)
        # Without the overrides, the first start would look for Mono and Gecko.
        boot = "env WINEPREFIX=/wine WINEDEBUG=-all WINEDLLOVERRIDES=mscoree,mshtml= sh -c 'wineboot -i; wineserver -w'"
        run(
            "mmdebstrap",
            "--variant=apt",
            "--mode=root",
            f"--include={WINE}",
            f"--keyring={bootstrap.KEYRING}",
            f"--aptopt={out}/apt.conf",
            f"--dpkgopt={out}/dpkg.cfg",
            f'--customize-hook=unshare --net chroot "$1" {boot}',
            "trixie",
            out / "root",
            bootstrap.REGISTRY,
        )

    return cached("wine", [WINE], build) / "root"


def dotnet_framework() -> Path:
    """The reference assemblies of .NET Framework 4.6.2, which Windows Server 2016 has. Mono ships them."""

    def build(out: Path) -> None:
        run("apt-get", "update", check=False)
        run("apt-get", "download", "mono-devel", cwd=out)
        run("sh", "-c", "dpkg-deb --fsys-tarfile *.deb | tar -x ./usr/lib/mono/4.6.2-api && rm *.deb", cwd=out)

    return cached("dotnet-framework", ["4.6.2"], build) / "usr/lib/mono/4.6.2-api"
