"""The options of the container toolkit, and what the user asked of it, checked and in one spelling."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ..._errors import Refusal
from ..option import Option, switch
from ..parsing import AUTO, MAX_TEXT, NONE, read_list, read_word
from .install import state_option

CONTAINER_OPTIONS = {
    "state": state_option("nvidia_container_toolkit_state", "That needs no C(gpufleet_container_toolkit)."),
    "version": Option(
        "nvidia_container_toolkit_version",
        'V(auto) keeps what is there or takes the newest, with no hold. V("1.20") or V(1.20.1) is installed and held.',
        default=AUTO,
        in_bundle=True,
    ),
    "runtimes": Option(
        "nvidia_container_toolkit_runtimes",
        'V(auto) for those that are installed; a list of V(docker), V(containerd) and V(podman); V("!docker") to leave'
        " one out; or V(none).",
        default=AUTO,
    ),
    "set_as_default_runtime": switch(
        "nvidia_container_toolkit_set_as_default_runtime",
        "Make C(nvidia) the default runtime of Docker and containerd, as Kubernetes needs without a RuntimeClass."
        " V(false) undoes only an earlier V(true).",
    ),
    "allow_restart": switch(
        "nvidia_container_toolkit_allow_restart",
        "Restart an engine whose settings changed. Without live-restore, Docker then stops its containers.",
    ),
}

IN_PROVISION = switch("gpufleet_container_toolkit", "Whether the playbooks install it.", in_bundle=True)

RUNTIMES = ("docker", "containerd", "podman")
# NVIDIA releases them together, and they must have one version.
PACKAGES = (
    "nvidia-container-toolkit",
    "nvidia-container-toolkit-base",
    "libnvidia-container-tools",
    "libnvidia-container1",
)
RUNTIME_PROGRAM = "/usr/bin/nvidia-container-runtime"


@dataclass(frozen=True)
class RequestedContainers:
    version: str = AUTO
    runtimes: tuple[str, ...] = ()  # configured whether they are installed or not
    if_installed: tuple[str, ...] = ()
    as_default: bool = False
    allow_restart: bool = False


def read_requested_containers(params: Mapping[str, Any]) -> RequestedContainers:
    name = "nvidia_container_toolkit_runtimes"
    choices = (AUTO, NONE, *RUNTIMES, *(f"!{runtime}" for runtime in RUNTIMES))
    words = {read_word(name, word, choices) for word in read_list(name, params["runtimes"])}
    if NONE in words and words.intersection((AUTO, *RUNTIMES)):
        raise Refusal(f"{name} mixes none with runtimes.", "Give one or the other.")
    detect = AUTO in words or (bool(words) and all(word.startswith("!") for word in words))
    allowed = [runtime for runtime in RUNTIMES if f"!{runtime}" not in words]
    return RequestedContainers(
        version=read_container_version(params["version"]),
        runtimes=tuple(runtime for runtime in allowed if runtime in words),
        if_installed=tuple(allowed) if detect else (),
        as_default=params["set_as_default_runtime"],
        allow_restart=params["allow_restart"],
    )


def read_container_version(value: object) -> str:
    name = "nvidia_container_toolkit_version"
    if isinstance(value, float) and re.search(r"\.[0-9]$", str(value)):
        raise Refusal(f"{name} is the number {value}, which YAML also makes of {value}0.", f'Quote it: "{value}0".')
    text = AUTO if value is None else str(value)[:MAX_TEXT].strip().lower() or AUTO
    if text == AUTO:
        return AUTO
    found = re.fullmatch(r"v?([0-9]{1,4}(?:\.[0-9]{1,4}){0,2})(?:-[0-9]+|\.[x*])?", text)
    if not found:
        raise Refusal(
            f"{name} cannot be {text!r}: that is not a version.", 'Use auto, or a version such as "1.20" or 1.20.1.'
        )
    return found.group(1)
