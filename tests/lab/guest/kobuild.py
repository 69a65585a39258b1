"""The compiler of the stand-in kernel headers: writes small ELF modules that depmod and modinfo can read."""

from __future__ import annotations

import struct
import sys
from pathlib import Path

MODULES = ("nvidia", "nvidia-modeset", "nvidia-drm", "nvidia-uvm", "nvidia-peermem")
FAIL_FLAG = Path("/etc/lab/fail-dkms-build")


def kernel_module(name: str, version: str, flavour: str, kernel: str, signer: str = "") -> bytes:
    needs = {"nouveau": "", "nvidia": "", "nvidia-drm": "nvidia-modeset"}.get(name, "nvidia")
    info = {
        "version": version,
        "license": "Dual MIT/GPL" if flavour == "open" else "NVIDIA",
        "depends": needs,
        "name": name.replace("-", "_"),
        "vermagic": f"{kernel} SMP preempt mod_unload modversions ",
        **({"signer": signer} if signer else {}),
    }
    # depmod finds dependencies by symbol: each module exports one, and leaves that of its dependency undefined.
    undefined = struct.pack("<IBBHQQ", 1, 0x10, 0, 0, 0, 0) if needs else b""
    sections = {
        ".modinfo": (1, "".join(f"{key}={value}\0" for key, value in info.items()).encode()),
        "__ksymtab_strings": (1, f"{name}_symbol\0".encode()),
        ".symtab": (2, bytes(24) + undefined),
        ".strtab": (3, f"\0{needs}_symbol\0".encode()),
    }
    names = "".join(f"\0{section}" for section in (*sections, ".shstrtab")).encode() + b"\0"
    sections[".shstrtab"] = (3, names)
    body, headers = b"", bytes(64)
    for section, (kind, data) in sections.items():
        link, first_global, entry_size = (4, 1, 24) if kind == 2 else (0, 0, 0)
        at = names.index(f"\0{section}\0".encode()) + 1
        headers += struct.pack(
            "<IIQQQQIIQQ", at, kind, 0, 0, 64 + len(body), len(data), link, first_global, 1, entry_size
        )
        body += data + bytes(-len(data) % 8)
    header = struct.pack("<HHIQQQIHHHHHH", 1, 62, 1, 0, 0, 64 + len(body), 0, 64, 0, 0, 64, 6, 5)
    return b"\x7fELF\2\1\1" + bytes(9) + header + body + headers


def main(argv: list[str]) -> int:
    kernel, folder, version, flavour = argv
    if FAIL_FLAG.exists():
        print(f"{folder}/nvidia/nv.c:1:1: error: this driver does not compile for {kernel}", file=sys.stderr)
        return 1
    for name in MODULES:
        Path(folder, f"{name}.ko").write_bytes(kernel_module(name, version, flavour, kernel))
        print(f"  LD [M]  {folder}/{name}.ko")
    return 0
