"""A new driver from NVIDIA's .run file, with its module under DKMS."""

from __future__ import annotations

import os
from collections.abc import Callable

from .._catalog.packages import runfile_tools
from .._catalog.releases import FIRST_OPEN_BRANCH, OPEN_BY_DEFAULT_FROM
from .._errors import Refusal, tail
from .._formats.install_record import DRIVER, Transaction
from .._options.tables.driver import DriverSettings
from .._packages.installer import Installer
from .._packages.transactions import install_packages
from .._plan.driver_choice import DriverChoice
from .._plan.driver_requests import header_meta_packages
from .._plan.record import wanted_driver
from .._plan.transaction import Request, Rules
from .._probe.kernel.driver import library_version
from .._probe.kernel.signing import dkms_pair
from .._probe.machine import THIS_MACHINE, whole_path
from .._system.disk import require_room
from . import kernel_module, reload, services
from .fabric import install_fabric, missing_fabric, plan_fabric
from .kernel_needs import own_compiler, target_kernels, with_kernel_needs, with_what_fits

_LOG = "/var/log/nvidia-installer.log"
_SECOND_WORKSHOP = "/var/lib/gpufleet-installer"
_NOUVEAU = "/sys/module/nouveau/refcnt"
_SKIPS_LOAD_FROM = 550  # an older installer insists on loading its module
_UNPACKED_TIMES = 5  # the file's size, with room for the build


def _workshop(installer: Installer) -> str:
    """The installer runs programs where it unpacks, and hardened hosts mount /var/tmp with noexec."""
    scratch = installer.staged.scratch
    return _SECOND_WORKSHOP if os.statvfs(scratch).f_flag & os.ST_NOEXEC else scratch


def check_runfile(installer: Installer, path: str, version: str) -> None:
    header = THIS_MACHINE.read_bytes(path, 1 << 16)
    architecture = installer.staged.architecture
    if not header.startswith(b"#!") or f"Linux-{architecture} {version}".encode() not in header:
        raise Refusal(
            f"{path} is not NVIDIA's driver {version} for {architecture}.",
            f"Give NVIDIA-Linux-{architecture}-{version}.run. The toolkit's runfile is another file.",
        )
    require_room(_workshop(installer), os.path.getsize(path) * _UNPACKED_TIMES)
    result = installer.shell.run("sh", path, "--check")
    if result.status:
        raise Refusal(f"{path} is damaged or cut short:\n{result.problem}\n", "Download it again from NVIDIA.")


def install_runfile(
    installer: Installer, choice: DriverChoice, settings: DriverSettings, configure: Callable[[], None], path: str
) -> list[str]:
    """Returns the kernels that get no module."""
    ledger, kernels = installer.ledger, target_kernels(installer, settings.kernel)
    replacing = installer.host.driver.source == "runfile" and installer.host.driver.loaded_version
    if replacing:
        reload.require_replaceable(installer, choice)
    live = kernels[0] == installer.host.system.kernel
    if choice.branch < _SKIPS_LOAD_FROM and live and installer.machine.read(_NOUVEAU) not in ("", "0"):
        raise Refusal(
            f"nouveau is in use, and the installer of driver {choice.version} cannot work beside it.",
            "Blacklist nouveau and reboot, or take the driver from packages.",
        )
    if fabric := missing_fabric(installer, choice):  # refused now, and installed once its driver is there
        plan_fabric(installer, choice, fabric)
    needed = runfile_tools(installer.system)
    tools = Request({name: None for name in needed if name not in installer.names}, source="distro")
    request, unserved = with_kernel_needs(installer, choice, tools, kernels, vital=kernels[0])
    request = installer.manager.with_dkms(request)
    rules = Rules(f"Preparing for driver {choice.version}")
    request, changes = with_what_fits(installer, request, rules, header_meta_packages(installer.packages))
    if changes:
        install_packages(installer, DRIVER, request, changes)
    configure()

    entry = ledger.record.entry(DRIVER)
    before = entry.wanted
    try:
        if replacing:
            ledger.do(services.require_idle_gpus, installer.machine, "replaced")
            if not reload.unload(installer):
                raise Refusal("The loaded module cannot be unloaded.", "Stop what `lsmod` shows as using it.")
        entry.wanted, entry.pending.packages = wanted_driver(choice), Transaction.INSTALL
        if replacing:
            entry.pending.reload = choice.version
        ledger.act(f"run the installer of driver {choice.version}", lambda: _run(installer, choice, kernels[0], path))
    except Refusal:
        # The installer builds the new module before it removes the old driver.
        old = installer.host.driver.installed_version
        if old and library_version(installer.machine) == old:
            entry.wanted = before
            entry.pending.packages = entry.pending.reload = None
            if replacing:
                ledger.do(_load_old_driver, installer)
            ledger.save()
        raise
    install_fabric(installer, choice)
    return unserved


def _load_old_driver(installer: Installer) -> None:
    kernel_module.load(installer.ledger)
    try:
        reload.resume_gpus(installer)
    except Refusal as failure:  # the installer's is the one to tell first
        installer.ledger.warnings.append(str(failure))


def _run(installer: Installer, choice: DriverChoice, kernel: str, path: str) -> None:
    scratch, system = _workshop(installer), installer.host.system
    os.makedirs(scratch, 0o700, exist_ok=True)
    installer.staged.litter.append(_SECOND_WORKSHOP)
    flags = ["--silent", "--dkms", f"--kernel-name={kernel}", "--no-nouveau-check", "--no-x-check"]
    flags.append(f"--tmpdir={scratch}")
    if choice.branch >= _SKIPS_LOAD_FROM:
        flags.append("--skip-module-load")
    elif kernel == system.kernel and installer.machine.exists(_NOUVEAU):
        installer.shell.require("modprobe", "-r", "nouveau")
    if choice.branch >= OPEN_BY_DEFAULT_FROM:
        flags.append(f"--kernel-module-type={choice.kernel_modules}")
    elif choice.branch >= FIRST_OPEN_BRANCH and choice.kernel_modules == "open":
        flags.append("--kernel-module-build-directory=kernel-open")
    if choice.compute_only:
        flags.append("--no-opengl-files")
    if system.secure_boot:
        key, certificate = dkms_pair(installer.machine, system.base_distribution)
        flags += [f"--module-signing-secret-key={key}", f"--module-signing-public-key={certificate}"]
    compiler = own_compiler(installer, kernel)
    variables = [f"TMPDIR={scratch}", f"CC={compiler}"] if compiler else [f"TMPDIR={scratch}"]
    if compiler and "/" in compiler:  # its assembler and linker are beside it
        variables.append(f"PATH={compiler.rpartition('/')[0]}:{whole_path()}")
    result = installer.shell.run("env", *variables, "sh", path, *flags)
    if result.status:
        raise Refusal(
            f"The installer of driver {choice.version} failed:\n{result.problem}\n"
            f"The end of {_LOG}:\n{tail(installer.machine.read(_LOG))}\n",
            "Do not reboot. Correct the error above, or choose a driver that supports this kernel; then run again.",
        )
