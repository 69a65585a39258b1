"""The compiler of the stand-in kernel headers: writes small ELF modules that depmod and modinfo can read."""

from __future__ import annotations

import os
import re
import shutil
import struct
import subprocess
import sys
from pathlib import Path

MODULES = ("nvidia", "nvidia-modeset", "nvidia-drm", "nvidia-uvm", "nvidia-peermem")
FAIL_FLAG = Path("/etc/lab/fail-dkms-build")  # empty, or the driver versions and kernels that it hits
OFED = Path("/usr/src/ofa_kernel")
NEEDS = {
    "nvidia-modeset": ["nvidia"],
    "nvidia-drm": ["nvidia-modeset"],
    "nvidia-uvm": ["nvidia"],
    "nvidia-peermem": ["nvidia", "ib_core"],
    "ib_umad": ["ib_core"],
    "mlx5_ib": ["mlx5_core", "ib_core"],
}


def kernel_module(
    name: str, version: str, flavour: str, kernel: str, signer: str = "", peer_memory: bool = True
) -> bytes:
    """`signer` stands for a key that is built into the kernel. Without `peer_memory`, nvidia-peermem is a stub."""
    needs = NEEDS.get(name, []) if peer_memory or name != "nvidia-peermem" else []
    info = {
        "version": version,
        "license": "Dual MIT/GPL" if flavour == "open" else "NVIDIA",
        "depends": ",".join(needs),
        "name": name.replace("-", "_"),
        "vermagic": f"{kernel} SMP preempt mod_unload modversions ",
        **({"signer": signer} if signer else {}),
    }
    # depmod finds dependencies by symbol: each module exports one, and leaves those of its dependencies undefined.
    strings = "".join(f"\0{other}_symbol" for other in needs).encode() + b"\0"
    starts = (strings.index(f"\0{other}_symbol".encode()) + 1 for other in needs)
    undefined = b"".join(struct.pack("<IBBHQQ", start, 0x10, 0, 0, 0, 0) for start in starts)
    sections = {
        ".modinfo": (1, "".join(f"{key}={value}\0" for key, value in info.items()).encode()),
        "__ksymtab_strings": (1, f"{name}_symbol\0".encode()),
        ".symtab": (2, bytes(24) + undefined),
        ".strtab": (3, strings),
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


def _compiler_error(config: str) -> str:
    """As NVIDIA's Makefile: $CC, else the compiler that the kernel names if it is there, else the default one."""
    named, built_by = re.findall(r'^CONFIG_CC_VERSION_TEXT="(\S+) .* (\d+)\.', config, re.MULTILINE)[0]
    compiler = os.environ.get("CC") or (named if shutil.which(named) else "gcc")
    if not shutil.which(compiler):
        return f"/bin/sh: 1: {compiler}: not found"
    if int(subprocess.check_output([compiler, "-dumpversion"])) < int(built_by):
        return f"{compiler}: error: unrecognized command-line option '-fmin-function-alignment=16'"
    return ""


def main(argv: list[str]) -> int:
    kernel, folder, version, flavour = argv
    headers = Path("/lib/modules", kernel, "build")
    error = _compiler_error((headers / ".config").read_text())
    if FAIL_FLAG.exists() and {version, kernel} & set(FAIL_FLAG.read_text().split() or [version]):
        error = f"{folder}/nvidia/nv.c:1:1: error: this driver does not compile for {kernel}"
    if error:
        print(error, file=sys.stderr)
        return 1
    peer_memory = OFED.is_dir() or "ib_register_peer_memory_client" in (headers / "Module.symvers").read_text()
    for name in MODULES:
        Path(folder, f"{name}.ko").write_bytes(kernel_module(name, version, flavour, kernel, peer_memory=peer_memory))
        print(f"  LD [M]  {folder}/{name}.ko")
    return 0
