"""Chooses the kernel that GRUB starts: always, or only at the next boot."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from .._errors import Refusal
from .._packages.installer import Installer
from .._probe.kernel import grub
from .._probe.kernel.kernel_image import boots_from_the_network
from .._probe.kernel.kernels import PROXMOX_PINS, installed_kernels, kernel_of_entry, next_boot_kernel
from .._probe.recorded import KERNEL_PIN
from .._system.ledger_files import text_file, write_file

_SITE_ENTRY = "gpufleet_saved_entry"  # in grubenv, where it outlasts a run that fails before it has a journal
# GRUB's manual, "The GRUB environment block": GRUB writes it only on a plain disk, and not under checksums.
_CHECKSUMMED = ("btrfs", "zfs")
_BY_HAND = "Leave gpufleet_upgrade_kernel out for this node, and update its kernel with a console at hand."


def _cannot_boot_once(cause: str, fix: str = _BY_HAND) -> Refusal:
    return Refusal(f"This node cannot boot a kernel only once, so there would be no way back: {cause}.", fix)


class BootLoader(ABC):
    """`boot_loader` gives the one for a host. Every change may be made again."""

    _NAME: str  # how GRUB's programs begin, and its folder in /boot
    _TOOL: str

    def __init__(self, installer: Installer) -> None:
        self._machine, self._shell, self._warnings = installer.machine, installer.shell, installer.ledger.warnings

    def require_boot_once(self) -> None:
        """Where GRUB cannot clear next_entry, it would start a kernel that hangs at every boot."""
        machine, name = self._machine, self._NAME
        if boots_from_the_network(machine):
            raise _cannot_boot_once("it boots from the network", "Update the kernel in its image.")
        if machine.exists(grub.BY_SYSTEMD_BOOT) or not machine.exists(f"/boot/{name}"):
            raise _cannot_boot_once("it does not boot with GRUB")
        if any(map(machine.read, ("/etc/kernel/proxmox-boot-uuids", *PROXMOX_PINS))):
            raise _cannot_boot_once("proxmox-boot-tool chooses its kernel")
        for program in (self._TOOL, f"{name}-reboot", f"{name}-editenv", f"{name}-probe"):
            if not machine.which(program):
                raise _cannot_boot_once(f"{program} is missing", f"Install the package with {program}, and run again.")
        folder = os.path.dirname(machine.resolve(f"/boot/{name}/grubenv"))  # on EL8, a link into the EFI partition
        layers = self._shell.require(f"{name}-probe", "--target=abstraction", folder).split()
        if (file_system := self._shell.require(f"{name}-probe", "--target=fs", folder).strip()) in _CHECKSUMMED:
            layers.append(file_system)
        if layers:
            raise _cannot_boot_once(f"GRUB cannot write {folder}/grubenv on {' and '.join(layers)}")

    def pin(self, kernel: str) -> None:
        """Every boot starts this kernel from now on."""
        self._set_default(kernel)
        self._edit("unset", "next_entry")
        self._require_next(kernel)

    def boot_once(self, kernel: str) -> None:
        self._shell.require(f"{self._NAME}-reboot", self._entry(kernel))
        self._require_next(kernel)

    def make_default(self, kernel: str) -> None:
        """Gives the site its own policy back, unless that would start another kernel."""
        self._edit("unset", "next_entry")
        self._release(kernel)
        self._require_next(kernel)

    @contextmanager
    def staying_on(self, kernel: str) -> Iterator[None]:
        """For the install of another kernel, which would make that one the default."""
        self.pin(kernel)
        yield

    def _edit(self, *arguments: str) -> None:
        self._shell.require(f"{self._NAME}-editenv", "-", *arguments)

    def _require_next(self, kernel: str) -> None:
        if (found := next_boot_kernel(self._machine)) != kernel:
            raise Refusal(
                f"GRUB was told to start kernel {kernel}, and would start {found}.",
                "Remove what overrides GRUB_DEFAULT in /etc/default/grub or /etc/default/grub.d, then run again.",
            )

    @abstractmethod
    def _entry(self, kernel: str) -> str: ...

    @abstractmethod
    def _set_default(self, kernel: str) -> None: ...

    @abstractmethod
    def _release(self, kernel: str) -> None: ...


class _GeneratedMenu(BootLoader):
    """Debian and Ubuntu. The pin is a file of its own, so the site's settings are never edited."""

    _NAME, _TOOL = "grub", "update-grub"

    def _entry(self, kernel: str) -> str:
        if not grub.menu_entry(self._machine, kernel):
            self._shell.require("update-grub")
        if entry := grub.menu_entry(self._machine, kernel):
            return entry
        raise Refusal(f"GRUB's menu has no entry for kernel {kernel}.", "Make `update-grub` list it, then run again.")

    def _set_default(self, kernel: str) -> None:
        advice = "# To boot by your own settings again, delete this file and run update-grub."
        write_file(self._machine.path(KERNEL_PIN), text_file(f'{advice}\nGRUB_DEFAULT="{self._entry(kernel)}"\n'))
        self._shell.require("update-grub")

    def _release(self, kernel: str) -> None:
        machine = self._machine
        policy, saved = (
            grub.configured_default(machine, without=KERNEL_PIN),
            grub.environment(machine).get("saved_entry", ""),
        )
        if policy == "saved" and any(name in saved for name in installed_kernels(machine)):
            saved = self._entry(kernel)
            self._edit("set", f"saved_entry={saved}")
        theirs = kernel_of_entry(machine, grub.resolve_entry(machine, saved if policy == "saved" else policy))
        if theirs == kernel:
            write_file(machine.path(KERNEL_PIN), None)
            self._shell.require("update-grub")
        else:
            self._set_default(kernel)
            self._warnings.append(
                f"Kernel {kernel} stays the default through {KERNEL_PIN}, because this node's own settings"
                f" would start {theirs}. To end that, delete the file and run `update-grub`."
            )


class _Grubby(BootLoader):
    """EL, where each kernel has a file in /boot/loader/entries and grubenv names the default."""

    _NAME, _TOOL = "grub2", "grubby"

    def require_boot_once(self) -> None:
        super().require_boot_once()
        machine = self._machine
        menus = [*machine.glob("/boot/grub2/grub.cfg"), *machine.glob("/boot/efi/EFI/*/grub.cfg")]
        if grub.configured_default(machine) != "saved" or not any("next_entry" in machine.read(path) for path in menus):
            raise _cannot_boot_once(
                "its grub.cfg does not take the default from grubenv",
                "Set GRUB_DEFAULT=saved in /etc/default/grub, write grub.cfg anew with grub2-mkconfig, and run again.",
            )

    @contextmanager
    def staying_on(self, kernel: str) -> Iterator[None]:
        """A kernel's scriptlet overwrites saved_entry. Until that is put back, next_entry covers a power cut."""
        self.pin(kernel)
        self.boot_once(kernel)
        try:
            yield
        finally:
            self.pin(kernel)

    def _entry(self, kernel: str) -> str:
        info = self._shell.run("grubby", f"--info=/boot/vmlinuz-{kernel}").stdout
        if found := re.search(r'^id="(.+)"$', info, re.MULTILINE):
            return found.group(1)
        raise Refusal(
            f"/boot/loader/entries has no entry for kernel {kernel}.",
            f"Run `kernel-install add {kernel} /lib/modules/{kernel}/vmlinuz`, then run again.",
        )

    def _set_default(self, kernel: str) -> None:
        saved = grub.environment(self._machine).get("saved_entry", "0")
        if saved.isdigit():  # a position in the menu is a policy, and an id is only the last choice
            self._edit("set", f"{_SITE_ENTRY}={saved}")
        self._shell.require("grubby", f"--set-default=/boot/vmlinuz-{kernel}")

    def _release(self, kernel: str) -> None:
        position = grub.environment(self._machine).get(_SITE_ENTRY)
        self._set_default(kernel)
        # By grubby's count: entries are not always sorted by version.
        if position and self._shell.require("grubby", "--default-index").strip() == position:
            self._edit("set", f"saved_entry={position}")
            self._edit("unset", _SITE_ENTRY)


def boot_loader(installer: Installer) -> BootLoader:
    return _Grubby(installer) if installer.system.uses_rpm else _GeneratedMenu(installer)
