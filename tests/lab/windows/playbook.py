"""ansible-playbook, with the calls of the modules for Windows going to one simulated host.

Usage: python -m tests.lab.windows.playbook HOST_FOLDER ARGUMENT...
"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

from ansible.cli.playbook import main
from ansible.plugins.action import ActionBase

from .simulated import PowerShell, SimulatedHost

if __name__ == "__main__":
    host, usual = SimulatedHost(PowerShell(), Path(sys.argv.pop(1))), ActionBase._execute_module

    def execute(action: ActionBase, module_name: str | None = None, **more: Any) -> Any:
        if ".win_" not in str(module_name):
            return usual(action, module_name, **more)
        return host.call(str(module_name).rpartition(".")[2], more["module_args"], action._task.check_mode)

    ActionBase._execute_module = execute
    main(["ansible-playbook", *sys.argv[1:]])
