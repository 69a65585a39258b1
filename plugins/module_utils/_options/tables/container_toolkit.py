"""The options of the container toolkit."""

from __future__ import annotations

from ..option import Option, switch
from ..parsing import AUTO
from .install import state_option

CONTAINER_TOOLKIT = {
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

IN_PROVISION = {
    "wanted": switch("gpufleet_container_toolkit", "Whether the playbooks install it.", in_bundle=True),
}
