"""The first process of a host: does the work of firmware, boot loader and udev, then becomes systemd."""

from __future__ import annotations

import os
import re
import signal
import subprocess
import uuid
from pathlib import Path
from typing import Any

from . import faults, grub, initramfs, kmsg, machine, secure_boot


def _cover(target: str, text: str) -> None:
    source = machine.STATE / Path(target).name
    machine.put(source, text)
    subprocess.run(["mount", "--bind", source, target], check=True)


def _newest_kernel() -> str:
    releases = [image.name.removeprefix("vmlinuz-") for image in Path("/boot").glob("vmlinuz-*")]
    return max(releases, key=lambda release: [int(number) for number in re.findall(r"\d+", release)])


def _hang_if_asked(kernel: str) -> None:
    fault = Path("/etc/lab/hang-kernel")
    if fault.exists() and kernel in fault.read_text().split():
        Path("/etc/lab/has-hung").touch()
        signal.pause()


def _plug_in(device: dict[str, str]) -> None:
    folder = machine.DEVICES / device["address"]
    ids = {"subsystem_vendor": device["vendor"], "subsystem_device": "0000", **device}
    names = ("vendor", "device", "subsystem_vendor", "subsystem_device", "class")
    for name in names:
        machine.put(folder / name, f"0x{ids[name]}\n")
    machine.put(folder / "numa_node", f"{device.get('numa_node', 0)}\n")
    machine.put(folder / "local_cpulist", machine.local_cpus(device) + "\n")
    vendor, model, sub_vendor, sub_model, kind = (ids[name].upper() for name in names)
    alias = f"v0000{vendor}d0000{model}sv0000{sub_vendor}sd0000{sub_model}bc{kind[:2]}sc{kind[2:4]}i{kind[4:]}"
    machine.put(folder / "modalias", f"pci:{alias}\n")
    if device["vendor"] == "15b3":
        role = b"SMDL=SW_MNG" if device.get("manages_switches") else b"MODL=CX755106A"
        fields = b"VA" + bytes([len(role)]) + role
        (folder / "vpd").write_bytes(b"\x82\x0a\x00ConnectX-7\x90" + bytes([len(fields), 0]) + fields + b"\x78")
        (folder / "vpd").chmod(0o600)


def _assign_regions(gpu: dict[str, str], index: int) -> None:
    """An H100's three BARs. Each is 64 bits wide, and so leaves the line after it empty."""
    base, empty = (index + 1) << 44, (0, 0, 0)
    bars = ((0x20_0200_0000, 1 << 24), (0, 1 << 37), (0x20_0000_0000, 1 << 25))
    rows = [row for at, size in bars for row in ((base + at, base + at + size - 1, 0x14220C), empty)]
    lines = (" ".join(f"0x{number:016x}" for number in row) + "\n" for row in (*rows, empty))
    machine.put(machine.DEVICES / gpu["address"] / "resource", "".join(lines))


def _nouveau_binds(hardware: Any, kernel: str) -> bool:
    if not hardware["nouveau"]:
        return False
    # A busy nouveau has the console: it comes from the initramfs, before the disk's configuration is read.
    configurations = [initramfs.modprobe_configuration()]
    if hardware["nouveau"] == "busy":
        configurations.append(initramfs.image(kernel).read_text())
    return not all(re.search(r"^\s*blacklist\s+nouveau\s*$", text, re.MULTILINE) for text in configurations)


def _dkms_service(kernel: str) -> None:
    """EL's dkms.service builds what a kernel with headers still lacks."""
    served = any(Path("/lib/modules", kernel).rglob("nvidia.ko*"))
    equipped = all(map(os.path.exists, ("/etc/redhat-release", "/usr/sbin/dkms", f"/lib/modules/{kernel}/build")))
    if equipped and not served:
        subprocess.run(["dkms", "autoinstall", "--kernelver", kernel], check=False)


def _load_modules(hardware: Any, kernel: str) -> None:
    machine.save({"nouveau": {"depends": []}} if _nouveau_binds(hardware, kernel) else {})
    wanted = ["nvidia"] if hardware["gpus"] else []
    wanted += ["mlx5_core"] if hardware["bridges"] else []
    for conf in sorted(Path("/etc/modules-load.d").glob("*.conf")):
        wanted += re.findall(r"^\w\S*", conf.read_text(), re.MULTILINE) if conf.exists() else []
    for name in wanted:
        subprocess.run(["modprobe", "-q", "-b", name], check=False)


def main(argv: list[str]) -> int:
    hardware = machine.hardware()
    for folder in ("/sys/bus/pci", "/sys/module", "/sys/firmware", "/proc/driver"):
        subprocess.run(["mount", "-t", "tmpfs", "-o", "mode=755", "lab", folder], check=True)
    _cover("/proc/sys/kernel/random/boot_id", f"{uuid.uuid4()}\n")
    _cover("/proc/devices", Path("/proc/devices").read_text())
    for device in (*hardware["gpus"], *hardware["switches"], *hardware["bridges"], *hardware["others"]):
        _plug_in(device)
    for index, gpu in enumerate(hardware["gpus"]):
        _assign_regions(gpu, index)
    faults.cure(faults.REBOOT, hardware["gpus"])
    secure_boot.show()
    if hardware["simulated_kernel"]:
        kernel = grub.of_this_host().boot() or _newest_kernel()
        _hang_if_asked(kernel)
        _cover("/proc/sys/kernel/osrelease", f"{kernel}\n")  # shim.c reads the same file
        kmsg.start(kernel)
        _dkms_service(kernel)
        _load_modules(hardware, kernel)
    else:
        machine.save({})
    os.execv("/lib/systemd/systemd", ["/sbin/init"])
