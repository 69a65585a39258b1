"""GRUB's programs and its choice at boot: EL's with grubby(8) and /boot/loader/entries, and Debian's with update-grub.

/etc/lab/boot-storage names what /boot is on, as grub2-probe would: lvm, diskfilter, btrfs or zfs.
"""

from __future__ import annotations

import argparse
import re
import subprocess
import sys
from pathlib import Path

MACHINE_ID = "0123456789abcdef0123456789abcdef"
BLOCK_SIZE = 1024
CHECKSUMMED = ("btrfs", "zfs")
MENU = """load_env
if [ "${next_entry}" ] ; then
   set default="${next_entry}"
   set next_entry=
   save_env next_entry
else
   set default="${saved_entry}"
fi
blscfg
"""


def _newest_first(kernels: list[str]) -> list[str]:
    return sorted(kernels, key=lambda kernel: [int(number) for number in re.findall(r"\d+", kernel)], reverse=True)


class Grub:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root, self._block, self._entries = root, root / "boot/grub2/grubenv", root / "boot/loader/entries"

    def _storage(self) -> str:
        path = self._root / "etc/lab/boot-storage"
        return path.read_text().strip() if path.exists() else ""

    def _read(self) -> dict[str, str]:
        return dict(re.findall(r"^(\w+)=(.*)$", self._block.read_text(), re.MULTILINE))

    def _write(self, variables: dict[str, str]) -> None:
        lines = "".join(f"{name}={value}\n" for name, value in variables.items())
        self._block.write_text(f"# GRUB Environment Block\n{lines}".ljust(BLOCK_SIZE, "#"))

    def _kernels(self) -> list[str]:
        """In the menu's order: the newest first."""
        kernels = [path.stem.removeprefix(f"{MACHINE_ID}-") for path in self._entries.glob("*.conf")]
        return _newest_first(kernels)

    def _kernel_of(self, entry: str) -> str:
        """An id or a position. For any other, GRUB takes the first entry."""
        kernels = self._kernels()
        known = (kernel for place, kernel in enumerate(kernels) if entry in (str(place), f"{MACHINE_ID}-{kernel}"))
        return next(known, kernels[0])

    def boot(self) -> str | None:
        """The kernel that starts. None on a host without GRUB."""
        if not self._block.exists():
            return None
        variables = self._read()
        if variables.get("next_entry") and not self._storage():
            self._write({**variables, "next_entry": ""})
        return self._kernel_of(variables.get("next_entry") or self._default())

    def _default(self) -> str:
        return self._read().get("saved_entry", "")

    def install(self) -> None:
        files = {"boot/grub2/grub.cfg": MENU, "etc/default/grub": "GRUB_DEFAULT=saved\nGRUB_ENABLE_BLSCFG=true\n"}
        for name, text in files.items():
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_text(text)
        self._write({})
        for image in self._root.glob("boot/vmlinuz-*"):
            self.add_kernel(image.name.removeprefix("vmlinuz-"))
        self._write({"saved_entry": f"{MACHINE_ID}-{self._kernels()[0]}"})

    def add_kernel(self, kernel: str, *_: str) -> None:
        """As a kernel's package does by default: its entry becomes the saved one."""
        self._entries.mkdir(parents=True, exist_ok=True)
        text = (
            f"title Rocky Linux ({kernel})\nversion {kernel}\nlinux /vmlinuz-{kernel}\ninitrd /initramfs-{kernel}.img\n"
        )
        (self._entries / f"{MACHINE_ID}-{kernel}.conf").write_text(text)
        self._write({**self._read(), "saved_entry": f"{MACHINE_ID}-{kernel}"})

    def grubby(self, *arguments: str) -> str:
        parser = argparse.ArgumentParser(prog="grubby")
        actions = parser.add_mutually_exclusive_group(required=True)
        for option in ("--default-kernel", "--default-index"):
            actions.add_argument(option, action="store_true")
        for option in ("--info", "--set-default"):
            actions.add_argument(option)
        options, kernels = parser.parse_args(arguments), self._kernels()
        default = self._kernel_of(self._read().get("saved_entry", ""))
        if options.default_kernel or options.default_index:
            return f"/boot/vmlinuz-{default}\n" if options.default_kernel else f"{kernels.index(default)}\n"
        path = options.info or options.set_default
        kernel = next((kernel for kernel in kernels if path == f"/boot/vmlinuz-{kernel}"), None)
        if kernel is None:
            sys.exit(f"The param {path} is incorrect")
        if options.set_default:
            self._write({**self._read(), "saved_entry": f"{MACHINE_ID}-{kernel}"})
            return ""
        fields = {"kernel": path, "initrd": f"/boot/initramfs-{kernel}.img", "title": f"Rocky Linux ({kernel})"}
        lines = (f'{name}="{value}"\n' for name, value in {**fields, "id": f"{MACHINE_ID}-{kernel}"}.items())
        return f"index={kernels.index(kernel)}\n{''.join(lines)}"

    def grub2_reboot(self, entry: str) -> None:
        self._write({**self._read(), "next_entry": entry})

    def grub2_editenv(self, file: str, command: str, *words: str) -> str:
        if file not in ("-", "/boot/grub2/grubenv") or command not in ("list", "set", "unset"):
            sys.exit("Usage: grub2-editenv FILENAME COMMAND")
        variables = self._read()
        if command == "list":
            return "".join(f"{name}={value}\n" for name, value in variables.items())
        if command == "set":
            self._write({**variables, **dict(word.split("=", 1) for word in words)})
        else:
            self._write({name: value for name, value in variables.items() if name not in words})
        return ""

    def grub2_probe(self, target: str, _path: str) -> str:
        storage = self._storage()
        file_system, abstraction = (storage, "") if storage in CHECKSUMMED else ("xfs", storage)
        return {"--target=fs": file_system, "--target=abstraction": abstraction}[target] + "\n"


class DebianGrub(Grub):
    """Boots by the grub.cfg that update-grub has last written, and not by the settings."""

    PROGRAMS = ("update-grub", "grub-reboot", "grub-editenv", "grub-probe")
    grub_reboot, grub_editenv, grub_probe = Grub.grub2_reboot, Grub.grub2_editenv, Grub.grub2_probe

    def __init__(self, root: Path = Path("/")) -> None:
        self._root, self._block, self._menu = root, root / "boot/grub/grubenv", root / "boot/grub/grub.cfg"

    def install(self) -> None:
        wrapper = '#!/bin/sh\nexec sh /usr/lib/lab/guest/run.sh grub {} "$@"\n'
        files = {f"usr/sbin/{name}": wrapper.format(name) for name in self.PROGRAMS}
        files |= {
            f"etc/kernel/{hooks}.d/zz-update-grub": "#!/bin/sh\nupdate-grub\n" for hooks in ("postinst", "postrm")
        }
        for name, text in {**files, "etc/default/grub": "GRUB_DEFAULT=0\n"}.items():
            (self._root / name).parent.mkdir(parents=True, exist_ok=True)
            (self._root / name).write_text(text)
            (self._root / name).chmod(0o755 if name in files else 0o644)
        self._block.parent.mkdir(exist_ok=True)
        self._write({})
        self.update_grub()

    def update_grub(self) -> None:
        settings = [self._root / "etc/default/grub", *sorted(self._root.glob("etc/default/grub.d/*.cfg"))]
        script = 'for file; do . "$file"; done; echo "${GRUB_DEFAULT:-0}"; echo "${GRUB_DISABLE_SUBMENU:-n}"'
        default, is_flat = subprocess.check_output(["sh", "-c", script, "sh", *settings], text=True).splitlines()
        kernels = _newest_first([path.name.removeprefix("vmlinuz-") for path in self._root.glob("boot/vmlinuz-*")])
        entry = "menuentry '{}' $menuentry_id_option 'gnulinux-{}-1a' {{\n\tlinux\t/boot/vmlinuz-{} ro\n}}\n"
        entries = "".join(entry.format(f"Ubuntu, with Linux {name}", f"{name}-advanced", name) for name in kernels)
        if is_flat not in ("y", "true"):
            submenu = "submenu 'Advanced options for Ubuntu' $menuentry_id_option 'gnulinux-advanced-1a' {\n"
            entries = f"{entry.format('Ubuntu', 'simple', kernels[0])}{submenu}{entries}}}\n"
        header = MENU if default == "saved" else MENU.replace("${saved_entry}", default)
        custom = "".join(path.read_text() for path in self._root.glob("etc/grub.d/40_custom"))
        self._menu.write_text(header.replace("blscfg\n", entries + custom))

    def _default(self) -> str:
        default = re.findall(r'set default="(.*)"', self._menu.read_text())[-1]
        return super()._default() if default == "${saved_entry}" else default

    def _kernel_of(self, entry: str) -> str:
        """Titles, ids or positions, with > into the submenu. For any other, GRUB takes the first entry."""
        pattern = r"^(?:menuentry|submenu) '(.*?)' \S+ '(.*?)' \{\n(?:\tlinux\t/boot/vmlinuz-(\S+))?"
        rows = re.findall(pattern, self._menu.read_text(), re.MULTILINE)
        top = next((place + 1 for place, row in enumerate(rows) if not row[2]), len(rows))
        kernel = ""
        for step, level in zip(entry.split(">"), (rows[:top], rows[top:])):
            found = [row for place, row in enumerate(level) if step in (str(place), *row[:2])]
            if not found or (kernel := found[0][2]):
                break
        return kernel or rows[0][2]


def of_this_host() -> Grub:
    return DebianGrub() if Path("/boot/grub").exists() else Grub()


def main(argv: list[str]) -> int:
    """To give an Ubuntu or Debian host its GRUB: mkdir /boot/grub, then `install`."""
    print(getattr(of_this_host(), argv[0].replace("-", "_"))(*argv[1:]) or "", end="")
    return 0
