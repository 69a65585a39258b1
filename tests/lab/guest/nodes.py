"""nvidia-modprobe: loads a module and creates the device nodes that it is asked for."""

from __future__ import annotations

import argparse
import subprocess

from . import machine


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="nvidia-modprobe")
    parser.add_argument("-c", "--create-nvidia-device-file", dest="minors", type=int, action="append", default=[])
    parser.add_argument("-u", "--unified-memory", action="store_true")
    parser.add_argument("-m", "--modeset", action="store_true")
    options = parser.parse_args([word.replace("-c=", "-c") for word in argv])
    modules = ["nvidia", *["nvidia-uvm"] * options.unified_memory, *["nvidia-modeset"] * options.modeset]
    missing = [name for name in modules if name.replace("-", "_") not in machine.loaded()]
    if missing and subprocess.run(["/usr/sbin/modprobe", "-q", "-a", *missing], check=False).returncode:
        return 1
    if options.unified_memory:  # The minor number is then that module's.
        machine.create_nodes(machine.UVM_NODES if options.minors else set())
    else:
        machine.create_nodes({"nvidiactl" if minor == 255 else f"nvidia{minor}" for minor in options.minors})
    return 0
