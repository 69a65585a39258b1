"""Sets up the module's process before it reads the host: the proxy, the umask, and the lock against a second run."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from .._download.network import proxy_environment
from .._errors import Refusal
from .._probe.machine import Machine
from .._probe.recorded import RECORD_PATH
from .._system.accounts import require_trusted
from .._system.locks import take_run_lock

_LIMITS = {"retries": 10, "lock_timeout": 86400}


def prepare_process(machine: Machine, params: Mapping[str, Any], dry: bool) -> None:
    for name, limit in _LIMITS.items():
        if not 0 <= params[name] <= limit:
            raise Refusal(f"gpufleet_{name} cannot be {params[name]}.", f"Give 0 to {limit}.")
    os.environ.update(proxy_environment(params["proxy"], params["no_proxy"]))
    os.umask(0o022)
    if not dry and os.geteuid() == 0:
        take_run_lock(machine, params["lock_timeout"])
    for stored in machine.glob(f"{os.path.dirname(RECORD_PATH)}/*.json"):  # they name what root deletes
        require_trusted(machine.path(stored))
