"""nvidia-persistenced and Fabric Manager: fail without a fitting driver, else hold the GPUs open."""

from __future__ import annotations

import os
import signal
import sys

from . import machine


def main(argv: list[str]) -> int:
    driver = machine.loaded().get("nvidia")
    if not driver:
        sys.exit(f"{argv[0]} failed to initialize. Check syslog for more details.")
    if argv[0] == "nv-fabricmanager":
        if not machine.hardware()["switches"]:
            sys.exit("request to query NVSwitch device information failed: NV_WARN_NOTHING_TO_DO")
        if argv[1] not in ("any", driver["version"]):
            sys.exit(f"fabric manager version {argv[1]} does not match the driver's, {driver['version']}")
    os.open("/dev/nvidiactl", os.O_RDWR)
    if os.fork():
        return 0
    os.setsid()
    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    flag = machine.STATE / "persistence-mode"
    persistent = argv[0] == "nvidia-persistenced" and "--no-persistence-mode" not in argv
    if persistent:
        flag.touch()
    signal.sigwait({signal.SIGTERM})
    if persistent:
        flag.unlink()
    return 0
