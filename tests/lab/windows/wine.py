"""A Windows host in Wine, with the real PowerShell for Windows, and an Ansible that can run modules on it."""

from __future__ import annotations

import ctypes
import json
import os
import subprocess
import zipfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from .. import pythons
from ..cache import cached
from ..system import HERE, TOOLS, LabError, install_tools, run, write
from . import downloads, hardware, parts
from .simulated import VARIABLES

INSIDE = HERE / "windows/in_wine"
COMPILER = "x86_64-w64-mingw32-gcc"
OUR_KEY = r"SOFTWARE\gpufleet"
RELEASE = "13.0.2"  # whose nvcc is parts.NVCC

_NEW_NETWORK = 0x40000000
_WINE = (
    "env -i PATH=/usr/bin:/bin HOME=/root LANG=C.UTF-8 WINEPREFIX=/wine WINEDEBUG=-all WINEDLLOVERRIDES=mshtml="
    " LAB_ROOT=C:/lab POWERSHELL_TELEMETRY_OPTOUT=1 POWERSHELL_UPDATECHECK=Off"
)
_SSH = """#!/bin/sh
# The last argument is the command.
for command; do :; done
file=$(mktemp -p {root}/tmp)
printf %s "$command" >"$file"
[ -t 0 ] && exec </dev/null  # Ansible gives a terminal where it has no input
exec chroot {root} {wine} wine C:/tools/python/python.exe C:/tools/lab/login.py "Z:/tmp/${{file##*/}}"
"""
_SCP = r"""#!/bin/sh
# The last two arguments are a file here, and [host]:its path there.
for argument; do source=$target; target=$argument; done
target=$(printf %s "${{target#*]:}}" | tr -d \"\' | tr '\\' /)
exec cp "$source" "{root}/wine/drive_c${{target#*C:}}"
"""


def _driver() -> Path:
    def build(out: Path) -> None:
        install_tools({COMPILER: "gcc-mingw-w64-x86-64-win32"})
        run(COMPILER, "-shared", "-static", "-o", out / "nvcuda.dll", INSIDE / "nvcuda.c", "-lpthread")
        run(COMPILER, "-o", out / "nvidia-smi.exe", INSIDE / "nvidia-smi.c")

    return cached("windows-driver", [*sorted(INSIDE.glob("*.c")), HERE / "packaging/libcuda.c"], build)


def _mirror() -> Path:
    """NVIDIA's real nvcc and cuDNN, from its wheels, in zips of NVIDIA's layout. The other parts are stand-ins."""
    wheels = parts.wheels()

    def files(pattern: str, folder: str) -> dict[str, bytes]:
        with zipfile.ZipFile(next(wheels.glob(pattern))) as wheel:
            return {name.removeprefix(folder): wheel.read(name) for name in wheel.namelist() if name.startswith(folder)}

    def build(out: Path) -> None:
        nvcc = files("nvidia_cuda_nvcc*", "nvidia/cu13/")
        downloads.publish_toolkit(out, RELEASE, {**downloads.toolkit_parts(RELEASE), "cuda_nvcc": nvcc})
        cudnn = {
            name.replace("bin/", "bin/x64/"): data for name, data in files("nvidia_cudnn*", "nvidia/cudnn/").items()
        }
        downloads.publish_cudnn(out, parts.CUDNN, [13], cudnn)

    return cached("windows-mirror", [wheels, Path(downloads.__file__)], build)


@contextmanager
def _closed_network() -> Iterator[None]:
    """This thread, and all that it starts, then has only its own loopback."""
    libc = ctypes.CDLL(None)
    with open("/proc/thread-self/ns/net") as outside:
        if libc.unshare(_NEW_NETWORK):
            raise LabError("A network namespace could not be made.")
        try:
            run("ip", "link", "set", "lo", "up")
            yield
        finally:
            libc.setns(outside.fileno(), _NEW_NETWORK)


class WineHost:
    def __init__(self, folder: Path, mirror: downloads.Server) -> None:
        self.folder, self.mirror, self.root = folder, mirror, folder / "root"
        self.drive = self.root / "wine/drive_c"

    def wine(self, *command: str, **options: Any) -> subprocess.CompletedProcess[str]:
        return run("chroot", self.root, *_WINE.split(), *command, **options)

    def registry(self, *keys: str, values: dict[str, Any] | None = None) -> Any:
        script = ["wine", "C:/tools/python/python.exe", "C:/tools/lab/registry.py"]
        return json.loads(self.wine(*script, *keys, input=json.dumps(values or {})).stdout)

    def snapshot(self) -> dict[str, Any]:
        """All but the folders of the lab, and those of Windows in which PowerShell keeps caches."""
        tops = [path for path in self.drive.iterdir() if path.name not in ("windows", "users", "tools", "lab")]
        paths = [path for top in tops for path in (top, *top.rglob("*"))]
        files = {str(path): path.is_file() and (path.stat().st_size, path.stat().st_mtime_ns) for path in paths}
        return {**files, **self.registry(VARIABLES, OUR_KEY)}

    def plug(self, name: str, driver: str) -> None:
        card, key = hardware.CARDS[name], rf"{hardware.DISPLAY_CLASS}\0007"
        device = {"ClassGUID": hardware.DISPLAY_CLASS, "HardwareID": card.hardware_ids(), "DeviceDesc": card.name}
        control = r"SYSTEM\CurrentControlSet"
        values = {
            rf"{control}\Enum\{card.hardware_ids()[0]}\1": {**device, "Service": "nvlddmkm", "Driver": key},
            rf"{control}\Control\Class\{key}": {"DriverVersion": hardware.file_version(driver)},
        }
        self.registry(values=values)
        write(self.drive / "lab/smi.xml", hardware.smi_xml([card], driver))
        write(self.drive / "lab/run/lab/cuda", hardware.cuda_state([card], driver))
        write(self.drive / "lab/maps", f"/libcuda.so.{driver}\n")
        for file in _driver().iterdir():
            write(self.drive / "windows/system32" / file.name, file.read_bytes(), 0o755)

    def play(self, playbook: str | Path, *flags: str, **variables: Any) -> subprocess.CompletedProcess[str]:
        host = {
            "ansible_host": "127.0.0.1",
            "ansible_shell_type": "cmd",
            "ansible_ssh_executable": str(self.folder / "ssh"),
            "ansible_scp_executable": str(self.folder / "scp"),
            "ansible_ssh_transfer_method": "scp",
            "ansible_pwsh_interpreter": r"C:\tools\powershell\pwsh.exe",
            "gpufleet_windows": True,
            "gpufleet_mirror": self.mirror.url,
            **variables,
        }
        write(self.folder / "hosts.json", json.dumps({"all": {"hosts": {"desktop": host}}}))
        environment = {
            **os.environ,
            "PYTHONPATH": str(parts.controller()),
            "ANSIBLE_COLLECTIONS_PATH": str(HERE.parents[1] / "build/collections"),
            "ANSIBLE_TIMEOUT": "120",
        }
        command = [
            pythons.python(parts.CONTROLLER[0]) / "bin/python3",
            "-m",
            "ansible.cli.playbook",
            "-i",
            "hosts.json",
        ]
        return run(*command, playbook, *flags, check=False, cwd=self.folder, env=environment)


@contextmanager
def wine_host(folder: Path) -> Iterator[WineHost]:
    """Builds what the cache lacks. The host starts fresh each time."""
    needed = ("mmdebstrap", "debian-archive-keyring", "iproute2")
    install_tools({tool: package for tool, package in TOOLS.items() if package in needed})
    lower, served = parts.wine_root(), _mirror()
    tools = {"powershell": parts.windows_powershell() / "powershell", "python": parts.windows_python(), "lab": INSIDE}
    parts.controller()
    _driver()

    with ExitStack() as stack:
        stack.enter_context(_closed_network())
        host = WineHost(folder, downloads.Server(served))
        stack.callback(host.mirror.close)

        def mount(target: Path, *how: str | Path) -> None:
            target.mkdir(parents=True, exist_ok=True)
            run("mount", *how, target)
            stack.callback(run, "umount", "--lazy", target)

        for name in ("upper", "work"):
            (folder / name).mkdir()
        mount(
            host.root, "-t", "overlay", "-o", f"lowerdir={lower},upperdir={folder}/upper,workdir={folder}/work", "wine"
        )
        mount(host.root / "proc", "-t", "proc", "proc")
        for name, source in tools.items():
            mount(host.drive / "tools" / name, "--bind", "--read-only", source)
        write(folder / "ssh", _SSH.format(root=host.root, wine=_WINE), 0o755)
        write(folder / "scp", _SCP.format(root=host.root), 0o755)
        # Wine's services outlive this command, and would hold its pipes open.
        host.wine("sh", "-c", "(wineserver --persistent && wineboot) >/dev/null 2>&1")
        stack.callback(host.wine, "sh", "-c", "wineserver --kill; wineserver --wait")
        yield host
