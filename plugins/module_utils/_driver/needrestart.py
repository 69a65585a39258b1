"""Keeps needrestart, which on Ubuntu acts after every apt run, from restarting the daemons that jobs stand on."""

from __future__ import annotations

from .._formats.install_record import DRIVER
from .._packages.installer import Installer
from .._plan.driver_choice import DriverChoice
from .._system.ledger_files import text_file

PATH = "/etc/needrestart/conf.d/zz-gpufleet-nvidia.conf"  # last, as a site's own file may set the whole table anew
SETTINGS = text_file(r"""# A restart of these breaks running GPU jobs. Drain the node, then restart them or reboot.
$nrconf{override_rc}{qr(^nvidia-(fabricmanager|imex|persistenced|gridd|dcgm)(\.service)?$)} = 0;
$nrconf{override_rc}{qr(^dcgm(\.service)?$)} = 0;
""")


def exempt_daemons(installer: Installer, choice: DriverChoice, ours: bool) -> None:
    """With Fabric Manager on apt also before needrestart is there: it may come with any later install."""
    is_there = installer.machine.exists("/etc/needrestart/needrestart.conf")
    has_fabric = choice.fabric or any(name.startswith("nvidia-imex") for name in installer.names)
    if (has_fabric and installer.system.has_needrestart) or (is_there and (ours or has_fabric)):
        installer.ledger.put(DRIVER, PATH, SETTINGS)
