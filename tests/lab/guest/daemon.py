"""nvidia-persistenced and Fabric Manager: fail without a fitting driver, else hold the GPUs open."""

from __future__ import annotations

import os
import sys
from pathlib import Path
from typing import NoReturn

from . import machine

FMDRV = Path("/usr/lib/lab/fmdrv-version")


def _check_fabric(version: str, driver: str) -> None:
    if not machine.has_nvswitch():
        sys.exit("request to query NVSwitch device information failed: NV_WARN_NOTHING_TO_DO")
    if version != driver:
        sys.exit(f"fabric manager version {version} does not match the driver's, {driver}")
    if machine.hardware()["bridges"]:
        for module in {"ib_umad", "mlx5_ib"} - set(machine.loaded()):
            sys.exit(f'Kernel module "{module}" has not been loaded, fabric manager cannot be started')
        for program in ("/usr/sbin/ibstat", "/opt/nvidia/nvlsm/sbin/nvlsm"):
            if not Path(program).exists():
                sys.exit(f"{program}: command not found")


def main(argv: list[str]) -> NoReturn:
    driver = machine.loaded().get("nvidia")
    if not driver:
        sys.exit(f"{argv[0]} failed to initialize. Check syslog for more details.")
    if argv[0] == "nv-fabricmanager":
        _check_fabric(FMDRV.read_text() if argv[1] == "fmdrv" else argv[1], driver["version"])
    machine.create_nodes(machine.gpu_nodes(machine.loaded()))
    os.set_inheritable(os.open("/dev/nvidiactl", os.O_RDWR), True)
    if os.fork():
        sys.exit(0)
    os.setsid()
    if argv[0] == "nvidia-persistenced" and "--no-persistence-mode" not in argv:
        machine.put(machine.STATE / "persistence-mode", str(os.getpid()))
    if argv[0] == "nv-fabricmanager":
        machine.put(machine.STATE / "fabric-manager", str(os.getpid()))
    # Sleep under the daemon's name, which is what a list of the GPUs' users shows.
    program = machine.STATE / argv[0]
    program.unlink(missing_ok=True)
    program.symlink_to("/bin/sleep")
    os.execv(program, [f"/usr/bin/{argv[0]}", "infinity"])
