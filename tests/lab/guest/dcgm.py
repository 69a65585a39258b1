"""nv-hostengine and dcgm-exporter: fail without a driver, else hold the GPUs open. The exporter also listens."""

from __future__ import annotations

import mmap
import os
import signal
import socket
import sys
from contextlib import ExitStack
from pathlib import Path

from . import machine


def _listen(argv: list[str]) -> socket.socket:
    """As the real one: -a wins over the environment, and with neither it takes every address."""
    address = argv[argv.index("-a") + 1] if "-a" in argv else os.environ.get("DCGM_EXPORTER_LISTEN", ":9400")
    host, __, port = address.rpartition(":")
    server = socket.create_server(
        (host.strip("[]"), int(port)), family=socket.AF_INET6 if ":" in host else socket.AF_INET
    )
    print(f"Listening on {address}", flush=True)
    return server


def main(argv: list[str]) -> None:
    if not machine.loaded().get("nvidia"):
        sys.exit(f"{argv[0]}: NVML cannot be initialised")
    Path("/proc/self/comm").write_text(argv[0])
    machine.create_nodes(machine.gpu_nodes(machine.loaded()))
    with ExitStack() as held:
        held.enter_context(open("/dev/nvidiactl", "rb"))
        # A running program has its file mapped, by which an upgrade sees that it is in use.
        program = held.enter_context(open(f"/usr/bin/{argv[0]}", "rb"))
        held.enter_context(mmap.mmap(program.fileno(), 0, prot=mmap.PROT_READ))
        if argv[0] == "dcgm-exporter":
            held.enter_context(_listen(argv))
        signal.pause()
