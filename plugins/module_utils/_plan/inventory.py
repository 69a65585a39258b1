"""The versions that a host has, and those that it will have, for the summaries."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from .._options.parsing import AUTO
from .._probe.model import Cudnn, Host
from .._version import agree, major
from .stack import Stack


def inventory(host: Host) -> dict[str, Any]:
    """In the shape of the facts, as far as a summary needs it."""
    version = host.driver.installed_version or host.driver.loaded_version
    return {
        "driver": {"installed_version": version, "kernel_modules": host.driver.kernel_modules},
        "toolkits": [{"version": toolkit.version} for toolkit in host.toolkits],
        "cudnn": [{"version": copy.version} for copy in host.cudnn],
    }


def predicted_inventory(host: Host, stack: Stack, removed: Collection[str] = ()) -> dict[str, Any]:
    after = inventory(host)
    if stack.driver or "driver" in removed:
        after["driver"] = {
            "installed_version": stack.driver and stack.driver.version,
            "kernel_modules": stack.driver and stack.driver.kernel_modules,
        }
    toolkits = [toolkit for toolkit, __ in stack.toolkits if toolkit and not toolkit.installed]
    kept = [old for old in host.toolkits if "toolkit" not in removed and all(old.path != new.path for new in toolkits)]
    after["toolkits"] = [{"version": old.version} for old in kept] + [{"version": new.version} for new in toolkits]
    fresh = [cudnn for __, cudnn in stack.toolkits if cudnn and not cudnn.installed]
    copies = ["?" if cudnn.version == AUTO else cudnn.version for cudnn in fresh]

    def replaced(old: Cudnn) -> bool:
        return any(
            old.path.startswith(f"{new.home}/")
            if new.home
            else old.method == "package" and agree(str(old.version), str(major(new.version)))
            for new in fresh
        )

    stay = [old.version for old in host.cudnn if "cudnn" not in removed and not replaced(old)]
    after["cudnn"] = [{"version": version} for version in (*stay, *copies)]
    return after
