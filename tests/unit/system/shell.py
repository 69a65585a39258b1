"""The product's Shell, outside a module."""

import os
import subprocess
from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger import Ledger
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Shell


def _run_command(command, data, environ_update, **_):
    environment = {**os.environ, **environ_update}
    done = subprocess.run(command, input=data, env=environment, capture_output=True, text=True, check=False)
    return done.returncode, done.stdout, done.stderr


SHELL = Shell(SimpleNamespace(run_command=_run_command), retries=0, lock_timeout=0)


def installer_on(machine=None, shell=SHELL, dry=False, **more):
    """As much of an Installer as the code that changes no packages needs."""
    ledger = Ledger(machine or Machine(), shell, dry)
    return SimpleNamespace(machine=ledger.machine, shell=shell, ledger=ledger, **more)
