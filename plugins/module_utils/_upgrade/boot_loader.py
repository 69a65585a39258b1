"""Chooses the kernel that GRUB starts: always, or only at the next boot."""

from __future__ import annotations

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from shlex import quote

from .._errors import Refusal
from .._packages.installer import Installer
from .._probe.kernel import grub
from .._probe.kernel.kernel_image import boots_from_the_network
from .._probe.kernel.kernels import PROXMOX_PINS, installed_kernels, kernel_of_entry, next_boot_kernel
from .._probe.recorded import KERNEL_PIN
from .._system.ledger_files import HEADER, File, read_file, text_file, write_file
from .._version import kernel_order

_SITE_ENTRY = "gpufleet_saved_entry"  # in grubenv, where it outlasts a run that fails before it has a journal
# GRUB's manual, "The GRUB environment block": GRUB writes it only on a plain disk, and not under checksums.
_CHECKSUMMED = ("btrfs", "zfs")
# Debian's kernel packages run these just before zz-update-grub.
_PIN_HOOKS = ("/etc/kernel/postinst.d/zz-gpufleet-kernel", "/etc/kernel/postrm.d/zz-gpufleet-kernel")
_END_PIN = """#!/bin/sh
{header}# Ends the pin of GRUB's default once a later kernel arrives, or those that it passes over are gone.
pinned={pinned} images={images}
if [ -e "$images$pinned" ] && ! {{ [ -e "$images$1" ] && dpkg --compare-versions "$1" gt {newest}; }}; then
    for kernel in {passed_over}; do
        [ ! -e "$images$kernel" ] || exit 0
    done
fi
rm -f {files}
"""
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
        self._shell.require(f"{self._NAME}-reboot", self.entry(kernel))
        self._require_next(kernel)

    def make_default(self, kernel: str) -> None:
        """Gives the site its own policy back, unless that would start another kernel."""
        self._edit("unset", "next_entry")
        why_not = self._release(kernel)
        self._require_next(kernel)
        self._warnings.extend(filter(None, [why_not]))

    @contextmanager
    def staying_on(self, kernel: str) -> Iterator[None]:
        """For the install of another kernel, which would make that one the default."""
        try:
            self._hold_through_install(kernel)
            yield
        except BaseException:
            with suppress(Refusal, OSError):  # it must not hide the first failure
                self.make_default(kernel)
            raise
        self._edit("unset", "next_entry")
        self._release(kernel)  # the rollout may stop before it reaches this node
        self._require_next(kernel)

    def _hold_through_install(self, kernel: str) -> None:
        self.pin(kernel)

    def _edit(self, *arguments: str) -> None:
        self._shell.require(f"{self._NAME}-editenv", "-", *arguments)

    def _require_next(self, kernel: str) -> None:
        if (found := next_boot_kernel(self._machine)) != kernel:
            raise Refusal(
                f"GRUB was told to start kernel {kernel}, and would start {found}.",
                "Remove what overrides GRUB_DEFAULT in /etc/default/grub or /etc/default/grub.d, then run again.",
            )

    @abstractmethod
    def entry(self, kernel: str) -> str:
        """Its id in the menu. An entry that an interrupted install has left out is added."""

    @abstractmethod
    def _set_default(self, kernel: str) -> None: ...

    @abstractmethod
    def _release(self, kernel: str) -> str | None:
        """Returns why the site does not have its policy back."""


class _GeneratedMenu(BootLoader):
    """Debian and Ubuntu. The pin is a file of its own, so the site's settings are never edited."""

    _NAME, _TOOL = "grub", "update-grub"

    def require_boot_once(self) -> None:
        super().require_boot_once()
        for path in grub.defaults_by_file(self._machine):
            if path > KERNEL_PIN:
                fix = f"Give that file a name that sorts before {os.path.basename(KERNEL_PIN)}, and run again."
                raise _cannot_boot_once(f"GRUB_DEFAULT in {path} would overrule the running kernel's pin", fix)

    def entry(self, kernel: str) -> str:
        if not grub.menu_entry(self._machine, kernel):
            self._shell.require("update-grub")
        if entry := grub.menu_entry(self._machine, kernel):
            return entry
        raise Refusal(f"GRUB's menu has no entry for kernel {kernel}.", "Make `update-grub` list it, then run again.")

    def _set_default(self, kernel: str) -> None:
        machine, entry = self._machine, self.entry(kernel)
        self._write_hooks(None)
        advice = "# To boot by your own settings again, delete this file and run update-grub."
        earlier, pin = read_file(machine, KERNEL_PIN), text_file(f'{advice}\nGRUB_DEFAULT="{entry}"\n')
        if earlier != pin or grub.generated_default(machine) != entry:
            write_file(machine.path(KERNEL_PIN), pin)
            self._shell.require("update-grub")
        if grub.generated_default(machine) != entry:
            write_file(machine.path(KERNEL_PIN), earlier)
            self._shell.run("update-grub")
            raise _cannot_boot_once(
                "the grub.cfg that update-grub writes does not follow GRUB_DEFAULT and next_entry",
                "Take out what sets the default in /etc/grub.d, and run again.",
            )

    def _release(self, kernel: str) -> str | None:
        machine = self._machine
        saved = grub.environment(machine).get("saved_entry", "")
        if self._site_default()[1] == "saved" and any(name in saved for name in installed_kernels(machine)):
            self._edit("set", f"saved_entry={self.entry(kernel)}")  # it is only the last choice
        if (theirs := self.site_kernel()) == kernel:
            write_file(machine.path(KERNEL_PIN), None)
            self._write_hooks(None)
            self._shell.require("update-grub")
            # The settings are a shell script, so only the menu that is made of them is certain.
            if (theirs := self._kernel_of(grub.generated_default(machine) or "0")) == kernel:
                return None
        self._set_default(kernel)
        if self._passed_over(kernel, theirs):
            self._write_hooks(self._ending_hook(kernel, self._passed_over(kernel, theirs)))
        return self.why_pinned(kernel, theirs)

    def site_kernel(self) -> str | None:
        """The one that the node would start without the pin."""
        return self._kernel_of(self._site_default()[1])

    def why_pinned(self, kernel: str, theirs: str | None) -> str:
        ends = "That ends by itself once a later kernel is installed, or that one is removed. To end it now,"
        if not self._machine.exists(_PIN_HOOKS[0]):
            ends = f"To end that, correct GRUB_DEFAULT in {self._site_default()[0]},"
        return (
            f"Kernel {kernel} stays the default through {KERNEL_PIN}, because this node's own settings would start"
            f" {theirs}. {ends} delete the pin and run `update-grub`."
        )

    def _site_default(self) -> tuple[str, str]:
        """The file that has the last word, and its GRUB_DEFAULT."""
        theirs = [row for row in grub.defaults_by_file(self._machine).items() if row[0] != KERNEL_PIN]
        return theirs[-1] if theirs else ("/etc/default/grub", "0")

    def _kernel_of(self, default: str) -> str | None:
        entry = grub.environment(self._machine).get("saved_entry", "") if default == "saved" else default
        return kernel_of_entry(self._machine, grub.resolve_entry(self._machine, entry))

    def _passed_over(self, kernel: str, theirs: str | None) -> list[str]:
        """Empty where the site's settings do not lead to the newest kernel, so that no later one would help."""
        newer = [name for name in installed_kernels(self._machine) if kernel_order(name) > kernel_order(kernel)]
        return newer if theirs in newer[-1:] else []

    def _ending_hook(self, kernel: str, passed_over: list[str]) -> File:
        script = _END_PIN.format(
            header=HEADER,
            pinned=quote(kernel),
            images=quote(self._machine.path("/boot/vmlinuz-")),
            newest=quote(passed_over[-1]),
            passed_over=" ".join(map(quote, passed_over)),
            files=" ".join(quote(self._machine.path(path)) for path in (KERNEL_PIN, *_PIN_HOOKS)),
        )
        return File(script.encode(), 0o755)

    def _write_hooks(self, hook: File | None) -> None:
        for path in _PIN_HOOKS:
            write_file(self._machine.path(path), hook)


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

    def _hold_through_install(self, kernel: str) -> None:
        """A kernel's scriptlet overwrites saved_entry. Until that is put back, next_entry covers a power cut."""
        self.pin(kernel)
        self.boot_once(kernel)

    def entry(self, kernel: str) -> str:
        add = ("kernel-install", "add", kernel, f"/lib/modules/{kernel}/vmlinuz")
        if not (found := self._id(kernel)) and self._machine.which(add[0]):
            self._shell.require(*add)
            found = self._id(kernel)
        if not found:
            cause = f"/boot/loader/entries has no entry for kernel {kernel}."
            raise Refusal(cause, f"Run `{' '.join(add)}`, then run again.")
        return found

    def _id(self, kernel: str) -> str | None:
        info = self._shell.run("grubby", f"--info=/boot/vmlinuz-{kernel}").stdout
        return next(iter(re.findall(r'^id="(.+)"$', info, re.MULTILINE)), None)

    def _set_default(self, kernel: str) -> None:
        saved = grub.environment(self._machine).get("saved_entry", "0")
        if saved.isdigit():  # a position in the menu is a policy, and an id is only the last choice
            self._edit("set", f"{_SITE_ENTRY}={saved}")
        self._shell.require("grubby", f"--set-default=/boot/vmlinuz-{kernel}")

    def _release(self, kernel: str) -> str | None:
        self._set_default(kernel)
        if not (position := grub.environment(self._machine).get(_SITE_ENTRY)):
            return None
        # By grubby's count: entries are not always sorted by version.
        if self._shell.require("grubby", "--default-index").strip() != position:
            return (
                f"Kernel {kernel} stays GRUB's saved entry, because entry {position}, which this node had, is another"
                f" kernel. To end that, run `grub2-set-default {position}`."
            )
        self._edit("set", f"saved_entry={position}")
        self._edit("unset", _SITE_ENTRY)
        return None


def boot_loader(installer: Installer) -> BootLoader:
    return _Grubby(installer) if installer.system.uses_rpm else _GeneratedMenu(installer)


def remove_pin(installer: Installer) -> None:
    """For uninstall. The pin stays where the node would otherwise start a kernel that it was kept from."""
    if installer.machine.exists(KERNEL_PIN) and (kernel := next_boot_kernel(installer.machine)):
        loader = _GeneratedMenu(installer)
        if (theirs := loader.site_kernel()) == kernel:
            installer.ledger.act(f"remove {KERNEL_PIN}", partial(loader.make_default, kernel))
        else:
            installer.ledger.warnings.append(loader.why_pinned(kernel, theirs))
