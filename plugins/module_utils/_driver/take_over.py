"""Takes a runfile driver away, so that packages can take its place."""

from __future__ import annotations

from .._catalog.packages import follows_driver_version, is_driver_package
from .._errors import Refusal
from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._plan.driver_choice import DriverChoice
from .._plan.transaction import Change
from . import kernel_module

UNINSTALLER = "/usr/bin/nvidia-uninstall"


def fetch_overwritten(installer: Installer, choice: DriverChoice, changes: list[Change]) -> dict[str, str]:
    """The packages that stay, but whose files the uninstaller takes. Returns their paths by name."""
    resumes = installer.ledger.record.entry(DRIVER).pending.restore
    if not resumes and not (choice.takes_over and installer.machine.exists(UNINSTALLER)):
        return {}
    from .._packages.reinstall import fetch_again

    changed = {change.name for change in changes}
    of_driver = (package for package in installer.packages if is_driver_package(package.name, package.version))
    staying = {package.name: package.version for package in of_driver if package.name not in changed}
    paths = fetch_again(installer, staying)
    gone = [name for name, version in staying.items() if name not in paths and follows_driver_version(name, version)]
    if gone:
        raise Refusal(
            f"Removing the runfile driver would take files of {', '.join(gone)}, which no repository has any more.",
            "Choose another nvidia_driver_version.",
        )
    return paths


def remove_runfile_driver(installer: Installer) -> None:
    ledger, shell, version = installer.ledger, installer.shell, installer.host.driver.installed_version
    if not installer.machine.exists(UNINSTALLER):
        return

    def uninstall() -> None:
        stuck = () if kernel_module.unload(ledger) else ("--skip-module-unload",)
        shell.require(UNINSTALLER, "--silent", *stuck)
        if installer.machine.is_dir(f"/var/lib/dkms/nvidia/{version}"):
            shell.run("dkms", "remove", "-m", "nvidia", "-v", str(version), "--all")

    ledger.record.entry(DRIVER).pending.restore = True
    ledger.act(f"remove the runfile driver {version}", uninstall)


def restore_overwritten(installer: Installer, paths: dict[str, str]) -> None:
    from .._packages.reinstall import unpack_again

    unpack_again(installer, paths, with_settings=True)
    installer.ledger.record.entry(DRIVER).pending.restore = False
