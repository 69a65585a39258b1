"""nvidia-persistenced and Fabric Manager: fail without a fitting driver, else hold the GPUs open."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from . import machine


def main(argv: list[str]) -> NoReturn:
    driver = machine.loaded().get("nvidia")
    if not driver:
        sys.exit(f"{argv[0]} failed to initialize. Check syslog for more details.")
    if argv[0] == "nv-fabricmanager":
        if not machine.hardware()["switches"]:
            sys.exit("request to query NVSwitch device information failed: NV_WARN_NOTHING_TO_DO")
        if argv[1] not in ("any", driver["version"]):
            sys.exit(f"fabric manager version {argv[1]} does not match the driver's, {driver['version']}")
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
