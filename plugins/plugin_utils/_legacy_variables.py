"""The variables of the role nvidia.nvidia_driver and of DeepOps that start with one of our roles' names.

Sources, read 2026-12: ansible-role-nvidia-driver 2.3.1, and DeepOps' roles nvidia_cuda and nvidia_container_toolkit.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from ..module_utils._errors import Refusal
from ..module_utils._options.parsing import AUTO, MAX_TEXT, read_driver_version, read_switch, read_word
from ..module_utils._secrets import masked

Options = dict[str, Any]  # of nvidia_stack_info

_MIRROR, _KEY = "gpufleet_mirror", "gpufleet_repo_key_fingerprint"
_PACKAGES = "nvidia_driver_version, nvidia_driver_kernel_modules and nvidia_driver_compute_only"
_OWN_FILES = "gpufleet_add_repository: false, with an entry of your own"
_PROFILE_FIX = "Remove it: this collection's script only adds nvcc to PATH. For modules, see cuda_toolkit_modulefiles."
REPLACED = {
    "nvidia_driver_module_file": "nvidia_driver_module_parameters, which has a file of its own",
    "nvidia_driver_rhel_cuda_repo_baseurl": _MIRROR,
    "nvidia_driver_rhel_cuda_repo_gpgkey": _KEY,
    "nvidia_driver_ubuntu_cuda_repo_baseurl": _MIRROR,
    "nvidia_driver_ubuntu_cuda_keyring_package": _KEY,
    "nvidia_driver_ubuntu_cuda_keyring_url": f"{_MIRROR} and {_KEY}",
    "nvidia_driver_ubuntu_cuda_package": _PACKAGES,
    "nvidia_driver_ubuntu_packages": _PACKAGES,
    "nvidia_container_toolkit_package": "nvidia_container_toolkit_version",
    "nvidia_container_toolkit_repo_base_url": f"the key container of {_MIRROR}",
    "nvidia_container_toolkit_rpm_repo_url": f"the key container of {_MIRROR}",
    "nvidia_container_toolkit_repo_gpg_url": f"the key container of {_MIRROR} and of {_KEY}",
    "nvidia_container_toolkit_apt_source_path": _OWN_FILES,
    "nvidia_container_toolkit_keyring_ascii_path": _OWN_FILES,
    "nvidia_container_toolkit_keyring_path": _OWN_FILES,
    "nvidia_container_toolkit_yum_repo_path": _OWN_FILES,
    "nvidia_container_toolkit_rpm_prerequisites": "ansible.builtin.package in your own play",
}


def _branch(name: str, value: object) -> Options:
    return {} if value in (None, "") else {"driver_version": read_driver_version(name, value)}


def _package_version(name: str, value: object) -> Options:
    """A package's version on Ubuntu, and a module stream on EL."""
    text = str("" if value is None else value)[:MAX_TEXT].strip().lower()
    if stream := re.fullmatch(r"([0-9]{3})-(dkms|open)", text):
        return {"driver_version": stream[1], "kernel_modules": "open" if stream[2] == "open" else "proprietary"}
    if package := re.fullmatch(r"(?:[0-9]:)?([0-9]{3}(?:\.[0-9]+){0,2})(?:\.?\*|-[0-9][\w.+~*]*)?", text):
        return _branch(name, value if isinstance(value, float) else package[1])
    if text:
        raise Refusal(
            f"{name} is {masked(str(value))[:MAX_TEXT]}, which names no one driver.",
            "Use nvidia_driver_version in its place.",
        )
    return {}


def _package_state(name: str, value: object) -> Options:
    state = read_word(name, value, ("present", "absent", "latest"))
    if state == "latest":
        raise Refusal(
            f"{name} is latest, and a running driver is never moved unasked.",
            "Remove it, and run the playbook gpufleet.nvidia.upgrade with nvidia_driver_version.",
        )
    if state == "absent":  # it may be left over from clearing the other role's driver, and must not take ours
        raise Refusal(f"{name} is absent.", "Remove it. To remove the driver, use nvidia_driver_state: absent.")
    return {}


def _suffix(name: str, value: object) -> Options:
    if str(value).strip() != "-server":
        raise Refusal(
            f"{name} is not -server, and of Ubuntu's own drivers only those are installed.",
            "Use nvidia_driver_source and nvidia_driver_kernel_modules in its place. An installed driver stays.",
        )
    return {"source": "distro"}


def _only(meaningful: bool, replacement: str) -> Callable[[str, object], Options]:
    def check(name: str, value: object) -> Options:
        if read_switch(name, value) != meaningful:
            raise Refusal(f"{name}: {str(not meaningful).lower()} has no meaning in gpufleet.nvidia.", replacement)
        return {}

    return check


# Each with the family of systems that it is for. Later ones win, as they do in NVIDIA's role.
TRANSLATED: dict[str, tuple[str | None, Callable[[str, Any], Options]]] = {
    "nvidia_driver_branch": (None, _branch),
    "nvidia_driver_ubuntu_branch": ("ubuntu", _branch),
    "nvidia_driver_rhel_branch": ("el", _branch),
    "nvidia_driver_package_version": (None, _package_version),
    "nvidia_driver_package_state": (None, _package_state),
    "nvidia_driver_module_params": (None, lambda __, value: {"module_parameters": value} if value else {}),
    "nvidia_driver_persistence_mode_on": (None, lambda name, value: {"persistence": read_switch(name, value)}),
    "nvidia_driver_ubuntu_packages_suffix": ("ubuntu", _suffix),
    "nvidia_driver_ubuntu_install_from_cuda_repo": (
        "ubuntu",
        lambda name, value: {"source": "nvidia" if read_switch(name, value) else "distro"},
    ),
    "nvidia_driver_ubuntu_use_open_kernel_modules": (
        "ubuntu",
        lambda name, value: {"kernel_modules": "open"} if read_switch(name, value) else {},
    ),
    "nvidia_driver_force_install": (None, _only(False, "Name the GPUs to install for in gpufleet_assume_gpus.")),
    "cuda_toolkit_add_profile_script": (None, _only(True, _PROFILE_FIX)),
}


class Switch(NamedTuple):
    name: str
    apply: Callable[[Any, bool], Any]  # from our value, which is None if not set, and the switch's, to the one to use


def _without_docker(runtimes: object, configures: bool) -> object:
    is_auto = runtimes is None or str(runtimes).strip().lower() == AUTO
    return ["!docker"] if is_auto and not configures else runtimes


# By our variable that each bears on. Those for a reboot and a restart can forbid it, and cannot permit it.
SWITCHES = {
    "gpufleet_add_repository": Switch("nvidia_driver_add_repos", lambda ours, adds: adds if ours is None else ours),
    "gpufleet_allow_reboot": Switch("nvidia_driver_skip_reboot", lambda ours, skips: False if skips else ours),
    "nvidia_container_toolkit_allow_restart": Switch(
        "nvidia_container_toolkit_restart_docker", lambda ours, restarts: ours if restarts else False
    ),
    "nvidia_container_toolkit_runtimes": Switch("nvidia_container_toolkit_configure_docker", _without_docker),
}
HONOURED = (*TRANSLATED, *(switch.name for switch in SWITCHES.values()))
# An option at one of these has not been chosen, so a legacy variable may set it.
_UNCHOSEN = ("", AUTO, "true", "yes")


def translated(arguments: Mapping[str, Any], given: Mapping[str, Any]) -> Options:
    """The arguments of nvidia_stack_info with the variables that are `given`. Our own win."""
    for_all: Options = {}
    by_family: dict[str, Options] = {}
    for name, (family, translate) in TRANSLATED.items():
        for option, value in translate(name, given[name]).items() if name in given else ():
            if str(arguments.get(option, AUTO)).strip().lower() not in _UNCHOSEN:
                continue
            (by_family.setdefault(family, {}) if family else for_all)[option] = value
            if not family:
                for options in by_family.values():
                    options.pop(option, None)
    return {**arguments, **for_all, **({"by_family": by_family} if by_family else {})}
