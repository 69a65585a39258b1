"""The options of the driver, and the typed settings that its installer uses."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from ..._errors import Refusal
from ..module_parameters import Parameters, read_module_parameters
from ..option import Option, switch, typed_values
from ..parsing import AUTO, read_optional_switch, read_switch, read_text, read_word
from ..placement import ANYHOW, Placement, read_driver_placement
from .install import state_option

ACTIVATIONS = NOW, NEXT_BOOT = "now", "next_boot"

DRIVER_OPTIONS = {
    "version": Option(
        "nvidia_driver_version",
        "A branch such as V(580), a full version, V(auto), or V(none) to leave the driver alone.",
        default=AUTO,
        in_bundle=True,
    ),
    "kernel_modules": Option(
        "nvidia_driver_kernel_modules", "V(open), V(proprietary) or V(auto).", type="str", default=AUTO, in_bundle=True
    ),
    "source": Option(
        "nvidia_driver_source",
        "V(nvidia) for NVIDIA's repository, V(distro) for Ubuntu's or Debian's packages, V(runfile), or V(auto), which"
        " keeps the source in use.",
        type="str",
        default=AUTO,
        in_bundle=True,
    ),
    "compute_only": Option(
        "nvidia_driver_compute_only",
        "V(true) leaves out the desktop libraries of a new driver. V(auto) is the full set, or the shape of the driver"
        " that is replaced.",
        default=AUTO,
        in_bundle=True,
    ),
    "prebuilt": Option(
        "nvidia_driver_prebuilt",
        "Ubuntu's signed modules in place of DKMS. V(auto) takes them where Secure Boot trusts no key of DKMS.",
        default=AUTO,
        in_bundle=True,
    ),
    "fabric_manager": Option(
        "nvidia_driver_fabric_manager",
        "V(auto) installs it where there is an NVSwitch. V(true) is for an image of such hosts.",
        default=AUTO,
        in_bundle=True,
    ),
    "src": Option(
        "nvidia_driver_src",
        "A URL, or a path on the host, of the driver's C(.run) file or local-repository installer.",
        type="str",
        secret=True,
        in_bundle=True,
    ),
    "checksum": Option(
        "nvidia_driver_checksum",
        "The SHA-256 of that file, needed for a URL. With the source V(runfile) and no file, that of NVIDIA's own.",
        type="str",
        in_bundle=True,
    ),
    "kernel": Option(
        "nvidia_driver_kernel",
        "An installed kernel to build for in place of the running and the next one. Another than the running one is not"
        " loaded.",
        type="str",
        in_bundle=True,
        read=read_text,
    ),
    "signing_key": Option(
        "nvidia_driver_signing_key",
        "A private key for DKMS to sign modules with, as PEM text or a path on the host. A copy stays there for later"
        " kernels, readable by root alone.",
        type="str",
        secret=True,
        no_log=True,
        read=read_text,
    ),
    "signing_certificate": Option(
        "nvidia_driver_signing_certificate",
        "Its certificate, as PEM text or a path on the host. Under Secure Boot it must be enrolled.",
        type="str",
        secret=True,
        read=read_text,
    ),
    "module_parameters": Option(
        "nvidia_driver_module_parameters",
        "A mapping from parameter to value, one such for each module, or lines of C(modprobe.d). V(auto) leaves them as"
        " they are, and V(none) removes those that this collection set.",
        default=AUTO,
        read=lambda __, value: read_module_parameters(value),
    ),
    "peermem": Option(
        "nvidia_driver_peermem",
        "Whether to load C(nvidia-peermem), now and at boot. V(auto) leaves that as it is.",
        default=AUTO,
        read=read_optional_switch,
    ),
    "persistence": switch(
        "nvidia_driver_persistence",
        "Whether to run the persistence daemon with a driver that this collection installed. V(false) leaves it as its"
        " package set it.",
        default=True,
        read=read_switch,
    ),
    "device_nodes": Option(
        "nvidia_driver_device_nodes",
        "Whether a unit creates the device files at boot, ahead of Slurm, kubelet and Docker. V(auto) is for a driver"
        " that this collection installed.",
        default=AUTO,
        read=read_optional_switch,
    ),
    "allow_replace": switch(
        "nvidia_driver_allow_replace",
        "Replace an installed driver that does not meet the other options, while its GPUs are idle. There is no"
        " rollback, which the playbook C(upgrade) has.",
        read=read_switch,
    ),
    "take_over": switch(
        "nvidia_driver_take_over",
        "Replace a runfile driver, or one from mixed sources, with packages, while its GPUs are idle.",
    ),
    "activate": Option(
        "nvidia_driver_activate",
        "V(now), or V(next_boot) for a desktop whose GPU is never free. That loads and unloads no module, and lets a"
        " driver be replaced while its GPUs are in use. New GPU programs then do not start until the reboot.",
        type="str",
        default=NOW,
        read=lambda name, value: read_word(name, value and re.sub(r"\b[- ]\b", "_", str(value)), ACTIVATIONS),
    ),
    "state": state_option("nvidia_driver_state", "It refuses while the GPUs are in use."),
}

# The role and the playbook upgrade reboot. The module never does.
REBOOT = {
    "allow_reboot": switch(
        "gpufleet_allow_reboot",
        "Reboot where the driver needs it, no job runs and the next boot is sound. Otherwise that is reported.",
    ),
    "reboot_timeout": Option("gpufleet_reboot_timeout", "Seconds for a host to come back.", type="int", default=1800),
}
CONNECTION = {
    "local_connection": switch(None, "Internal. The host is the controller, which Ansible does not reboot."),
}


@dataclass(frozen=True)
class DriverSettings:
    """Each field but `placement` is filled from the row of its name. None leaves a setting as the host has it."""

    placement: Placement = ANYHOW
    kernel: str | None = None
    allow_replace: bool = False
    signing_key: str | None = field(default=None, repr=False)
    signing_certificate: str | None = None
    module_parameters: Parameters | None = None
    peermem: bool | None = None
    persistence: bool = True
    device_nodes: bool | None = None
    activate: str = NOW
    local_connection: bool = False

    @property
    def waits_for_boot(self) -> bool:
        return self.activate == NEXT_BOOT


def read_driver_settings(params: Mapping[str, Any]) -> DriverSettings:
    values = typed_values({**DRIVER_OPTIONS, **CONNECTION}, params)
    if not re.fullmatch(r"[\w.+~-]{0,128}", values["kernel"] or ""):
        raise Refusal("nvidia_driver_kernel is not a kernel release.", "Write it as `uname -r` prints it.")
    if bool(values["signing_key"]) != bool(values["signing_certificate"]):
        raise Refusal(
            "Only one of nvidia_driver_signing_key and nvidia_driver_signing_certificate is set.", "Give both."
        )
    values["placement"] = read_driver_placement(values["src"], values["checksum"])
    return DriverSettings(**{setting.name: values[setting.name] for setting in fields(DriverSettings)})


def requested_driver(params: Mapping[str, Any]) -> dict[str, Any]:
    """The arguments of read_requested_stack among a module's driver options, all but the version."""
    settings = read_driver_settings(params)
    names = ("kernel_modules", "source", "compute_only", "prebuilt", "fabric_manager")
    return {
        **{name: params.get(name) for name in names},
        "allow_replace": settings.allow_replace,
        "take_over": bool(params.get("take_over")),
        "driver_placement": settings.placement,
        "site_key": settings.signing_key is not None,
    }
