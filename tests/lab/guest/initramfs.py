"""update-initramfs and dracut. The image that they write is the modprobe configuration that they saw, as text."""

from __future__ import annotations

import argparse
import os
import sys
from pathlib import Path


def modprobe_configuration() -> str:
    files = [file for folder in ("/etc", "/usr/lib") for file in sorted(Path(folder, "modprobe.d").glob("*.conf"))]
    return "".join(f"# {file}\n{file.read_text()}\n" for file in files if file.exists())


def image(kernel: str) -> Path:
    dracut = Path("/usr/bin/dracut").exists()
    return Path(f"/boot/initramfs-{kernel}.img" if dracut else f"/boot/initrd.img-{kernel}")


def _kernels() -> list[str]:
    return sorted(file.name.removeprefix("vmlinuz-") for file in Path("/boot").glob("vmlinuz-*"))


def _update_initramfs(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="update-initramfs")
    parser.add_argument("-k")
    parser.add_argument("-v", action="store_true")
    modes = parser.add_mutually_exclusive_group(required=True)
    for mode in ("-c", "-u", "-d"):
        modes.add_argument(mode, action="store_true")
    options = parser.parse_args(argv)
    # Without -k the real one takes the newest kernel, not the running one.
    for kernel in _kernels() if options.k == "all" else [options.k or _kernels()[-1]]:
        if options.d:
            image(kernel).unlink(missing_ok=True)
        else:
            print(f"update-initramfs: Generating {image(kernel)}")
            image(kernel).write_text(modprobe_configuration())
    return 0


def _dracut(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="dracut")
    parser.add_argument("-f", "--force", action="store_true")
    parser.add_argument("-q", "--quiet", action="store_true")
    parser.add_argument("--regenerate-all", action="store_true")
    parser.add_argument("--kver")
    parser.add_argument("image", nargs="?", type=Path)
    parser.add_argument("kernel", nargs="?")
    options = parser.parse_args(argv)
    for kernel in _kernels() if options.regenerate_all else [options.kver or options.kernel or os.uname().release]:
        target = options.image or image(kernel)
        if not Path("/lib/modules", kernel).is_dir():
            sys.exit(f"dracut: Cannot find module directory /lib/modules/{kernel}/")
        if target.exists() and not options.force:
            sys.exit(f"dracut: Will not override existing initramfs ({target}) without --force")
        target.write_text(modprobe_configuration())
    return 0


def main(argv: list[str]) -> int:
    return _dracut(argv[1:]) if argv[0] == "dracut" else _update_initramfs(argv[1:])
