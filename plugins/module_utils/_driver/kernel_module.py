"""NVIDIA's kernel module: building it, keeping nouveau away, loading and unloading."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from .._errors import Refusal, tail
from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._probe.kernel.driver import module_users, read_loaded
from .._probe.kernel.kernels import build_logs, module_path, next_boot_kernel, read_module
from .._probe.kernel.module_rules import absolute_block, read_blocks
from .._probe.kernel.signing import dkms_key_enrolled, signature
from .._probe.machine import Machine
from .._probe.model import System
from .._system import files
from .._system.ledger import Ledger
from .._system.ledger_files import link, text_file, write_file
from .._system.shell import Shell
from .._version import upstream

BLACKLIST = "/etc/modprobe.d/gpufleet-nouveau.conf"
_BLACKLIST_TEXT = "blacklist nouveau\nblacklist nova_core\noptions nouveau modeset=0\n"
_NO_AUTOINSTALL = "/etc/dkms/no-autoinstall"
_UNTIL_REBOOT = "/run/gpufleet-no-autoinstall"  # ours is a link to this, so that a power cut does not leave DKMS off


class BuildFailure(Refusal):
    """The driver does not compile for a kernel."""


def has_module(machine: Machine, kernel: str, version: str) -> bool:
    module = read_module(machine, kernel)
    return module is not None and module.version == version


def has_headers(machine: Machine, kernel: str) -> bool:
    return machine.exists(f"/lib/modules/{kernel}/build/Makefile")


def resolves(shell: Shell, kernel: str) -> bool:
    """Debian's module has another name, and is found only through an alternative. A rule can also switch it off."""
    ask = ("modprobe", "--set-version", kernel, "--show-depends")
    steps = shell.run(*ask, "nvidia").stdout
    if rule := re.search(r"^install .*modprobe (?:-\S+ )*(nvidia[\w-]*)", steps, re.MULTILINE):
        steps = shell.run(*ask, "--ignore-install", rule.group(1)).stdout
    return bool(re.search(r"^insmod \S*/nvidia[\w-]*\.ko", steps, re.MULTILINE))


def is_rejected(machine: Machine, system: System, kernel: str) -> bool:
    """Whether Secure Boot would refuse this kernel's module."""
    module = read_module(machine, kernel) if system.secure_boot else None
    if module is None:
        return False
    loaded = read_loaded(machine)
    in_use = read_module(machine, str(system.kernel)) if loaded and loaded.version == module.version else None
    return signature(machine, module, in_use) in ("unsigned", "not_enrolled")


def build_error(machine: Machine, version: str) -> str:
    logs = build_logs(machine, version)
    return f"The end of {logs[0]}:\n{tail(machine.read(logs[0]))}\n" if logs else ""


def build_module(installer: Installer, kernel: str, version: str) -> None:
    """A package manager's success proves little: scriptlets swallow a failed build, or build for another kernel."""
    machine, system = installer.machine, installer.host.system
    is_built = has_module(machine, kernel, version)
    needs_signing = is_built and has_headers(machine, kernel) and is_rejected(machine, system, kernel)
    signs_anew = needs_signing and dkms_key_enrolled(machine, system.base_distribution)

    def build() -> None:
        sources = [os.path.basename(os.path.dirname(path)) for path in machine.glob("/usr/src/nvidia*/dkms.conf")]
        problem = f"/usr/src has no DKMS source of {version}.\n"
        for name, __, release in (source.rpartition("-") for source in sources):
            if upstream(release) == version:
                which_one = ("-m", name, "-v", release, "-k", kernel)
                if signs_anew:  # DKMS signs as it builds, and 2.8 keeps an old build in spite of --force
                    installer.shell.run("dkms", "unbuild", *which_one)
                result = installer.shell.run("dkms", "install", "--force", *which_one)
                problem = build_error(machine, release) or result.problem + "\n"
        if not has_module(machine, kernel, version):
            raise module_failure(kernel, version, problem)

    if signs_anew or not is_built:
        installer.ledger.act(f"build the kernel module for {kernel}", build)


def equip_kernel(installer: Installer, kernel: str, version: str | None) -> None:
    """Gives it the driver's module, the site's other DKMS modules, such as those for its network, and its initramfs."""
    if version:
        build_module(installer, kernel, version)
    if installer.machine.which("dkms") and has_headers(installer.machine, kernel):
        installer.ledger.run("dkms", "autoinstall", "-k", kernel).require(f"dkms autoinstall -k {kernel}")
    if _predates(installer.machine, kernel, f"/lib/modules/{kernel}/modules.dep"):
        _rebuild(installer.ledger, kernel)


@contextmanager
def without_autoinstall(machine: Machine) -> Iterator[None]:
    """Keeps the packages' scripts from building any module. A site's own switch stays as it is."""
    if not machine.exists(_NO_AUTOINSTALL):
        write_file(machine.path(_UNTIL_REBOOT), text_file(""))
        write_file(machine.path(_NO_AUTOINSTALL), link(_UNTIL_REBOOT))
    try:
        yield
    finally:
        resume_autoinstall(machine)


def resume_autoinstall(machine: Machine) -> None:
    if machine.link(_NO_AUTOINSTALL) == _UNTIL_REBOOT:
        write_file(machine.path(_NO_AUTOINSTALL), None)
        write_file(machine.path(_UNTIL_REBOOT), None)


def without_module(machine: Machine, kernels: Sequence[str], version: str) -> list[str]:
    return [kernel for kernel in kernels if not has_module(machine, kernel, version)]


def explain_failed_build(machine: Machine, failure: Refusal, kernels: Sequence[str], version: str) -> None:
    """Raises a BuildFailure if DKMS is why a transaction failed."""
    if "dkms" in failure.output and (log := build_error(machine, version)):
        failed = without_module(machine, kernels, version) or kernels
        raise module_failure(failed[0], version, log) from failure


def module_failure(kernel: str, version: str, detail: str) -> BuildFailure:
    return BuildFailure(
        f"The module of driver {version} did not build for kernel {kernel}. {detail}",
        "Do not reboot. Choose a driver that supports this kernel, or repair the compiler; then run again.",
    )


def block_nouveau(ledger: Ledger, kernel: str) -> None:
    file = text_file(_BLACKLIST_TEXT)
    if ledger.would_change(BLACKLIST, file):
        ledger.record.entry(DRIVER).pending.initramfs = kernel
        ledger.put(DRIVER, BLACKLIST, file)


def _predates(machine: Machine, kernel: str, path: str) -> bool:
    """Whether the kernel's initramfs is older than that file."""
    built = machine.changed_at(path)
    images = (machine.changed_at(path) for path in (f"/boot/initramfs-{kernel}.img", f"/boot/initrd.img-{kernel}"))
    return bool(built and any(image and image < built for image in images))


def outdate_initramfs(ledger: Ledger, kernel: str) -> None:
    """One that is older than the module may hold the module before it, and load that at every boot."""
    if _predates(ledger.machine, kernel, module_path(ledger.machine, kernel) or "/none"):
        pending = ledger.record.entry(DRIVER).pending
        pending.initramfs = pending.initramfs or kernel


def rebuild_initramfs(ledger: Ledger) -> None:
    """Where one is pending: nouveau loads from there, long before /etc is read."""
    pending = ledger.record.entry(DRIVER).pending
    if not pending.initramfs:
        return
    for kernel in sorted({pending.initramfs, next_boot_kernel(ledger.machine) or pending.initramfs}):
        _rebuild(ledger, kernel)
    pending.initramfs = None
    ledger.save()


def _rebuild(ledger: Ledger, kernel: str) -> None:
    change = f"rebuild the initramfs of {kernel}"
    if ledger.machine.exists(f"/boot/initramfs-{kernel}.img") and ledger.machine.which("dracut"):
        ledger.act(change, partial(_dracut, ledger.machine, ledger.shell, kernel))
    elif ledger.machine.exists(f"/boot/initrd.img-{kernel}") and ledger.machine.which("update-initramfs"):
        ledger.act(change, partial(ledger.shell.require, "update-initramfs", "-u", "-k", kernel))


def _dracut(machine: Machine, shell: Shell, kernel: str) -> None:
    """Beside the old image: dracut writes in place, and a full /boot would leave the host with none."""
    image = machine.resolve(f"/boot/initramfs-{kernel}.img")
    draft = f"{image}.gpufleet"
    try:
        shell.require("dracut", "--force", draft, kernel)
        files.move_into_place(machine.path(draft), machine.path(image))
    finally:
        files.remove(machine.path(draft))


def unload(ledger: Ledger) -> bool:
    """With every module that stands on it. If it stays, those are put back. A dry run expects it to go."""
    users = module_users(ledger.machine)
    for name in (*users, "nvidia"):
        ledger.run("modprobe", "-r", name)
    stays = ledger.do(ledger.machine.exists, "/proc/driver/nvidia/version")
    for name in reversed(users) if stays else ():
        ledger.run("modprobe", name)
    return not stays


def load(ledger: Ledger) -> None:
    # nvidia-uvm too: CUDA needs it, and an ordinary user's job may not be able to load it.
    for name in ("nvidia", "nvidia-uvm"):
        result = ledger.run("modprobe", name)
        if result.status == 0:
            continue
        if "Key was rejected" in result.stderr or "Required key not available" in result.stderr:
            fix = (
                "Secure Boot does not trust the key that DKMS signed it with. Enrol it with `mokutil --import`"
                " (/var/lib/dkms/mok.pub, on Ubuntu /var/lib/shim-signed/mok/MOK.der), then reboot and confirm at"
                " the console."
            )
        elif block := absolute_block(read_blocks(ledger.machine), name.replace("-", "_")):
            fix = f"{block}. Take that out{', reboot' if block.is_boot_parameter else ''} and run again."
        else:
            fix = "Read the NVRM lines of `dmesg` for the cause, correct it, then run again."
        raise Refusal(f"The driver is installed, but {name} does not load:\n{result.problem}\n", fix)
