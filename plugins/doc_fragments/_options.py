"""The modules' options, from their tables."""

from __future__ import annotations

import json
from typing import Any

from ..module_utils._options.option import FROM_VARIABLES, Table, argument_spec
from ..module_utils._options.tables import bundle, container_toolkit, cudnn, driver, facts, install, stack, toolkit
from ..module_utils._options.tables.add_ons import UPGRADED_ADD_ONS
from ..module_utils._options.tables.dcgm import DCGM_CALL
from ..module_utils._options.tables.environments import ENVIRONMENTS_MODULE
from ..module_utils._options.tables.gpu_settings import GPU_SETTINGS
from ..module_utils._options.tables.health import HEALTH
from ..module_utils._options.tables.health_hooks import HEALTH_HOOKS
from ..module_utils._options.tables.libraries import LIBRARIES_CALL
from ..module_utils._options.tables.repair import REPAIR
from ..module_utils._options.tables.resolve_stack import RESOLVE_STACK
from ..module_utils._options.tables.slurm_gres import GRES_OPTIONS, GRES_STEPS
from ..module_utils._options.tables.uninstall import UNINSTALL
from ..module_utils._options.tables.upgrade import SCHEDULER_NODE, UPGRADE
from ..module_utils._options.tables.verify import VERIFY


def _described(table: Table, when: str) -> dict[str, Any]:
    options = {}
    for name, spec in argument_spec(table).items():
        row = table[name]
        options[name] = {key: value for key, value in spec.items() if key not in ("options", "no_log")}
        options[name]["description"] = [row.description]
        if row.variable:
            options[name]["description"].append(f"{when}, the variable C({row.variable}) sets it.")
        if row.suboptions:
            options[name]["suboptions"] = _described(row.suboptions, when)
    return options


def _fragment(table: Table, when: str = "In the roles and playbooks") -> str:
    """JSON is YAML too."""
    return json.dumps({"options": _described(table, when)})


class ModuleDocFragment:
    # Annotated, since the yamllint of ansible-test crashes on a plain assignment that is no literal.
    DOCUMENTATION: str = _fragment(install.INSTALL, when="Where the task leaves it out")
    DRIVER: str = _fragment({**driver.DRIVER_OPTIONS, **driver.CONNECTION, **install.PLANNED})
    TOOLKIT: str = _fragment({**toolkit.ONE_TOOLKIT, **install.PLANNED})
    CUDNN: str = _fragment({**cudnn.ONE_CUDNN, **install.PLANNED})
    CONTAINER_TOOLKIT: str = _fragment({**container_toolkit.CONTAINER_OPTIONS, **install.PLANNED})
    LIBRARIES: str = _fragment({**LIBRARIES_CALL, **install.PLANNED})
    DCGM: str = _fragment({**DCGM_CALL, **install.PLANNED})
    GPU_SETTINGS: str = _fragment({**GPU_SETTINGS, **install.PLANNED})
    PLAN: str = _fragment(stack.PLAN)
    FACTS: str = _fragment(facts.FACTS)
    VERIFY: str = _fragment({**VERIFY, **FROM_VARIABLES})
    ENVIRONMENTS: str = _fragment({**ENVIRONMENTS_MODULE, **install.PLANNED})
    HEALTH: str = _fragment({**HEALTH, **FROM_VARIABLES})
    HEALTH_HOOKS: str = _fragment(HEALTH_HOOKS)
    BUNDLE: str = _fragment(bundle.BUNDLE)
    UPGRADE: str = _fragment({**stack.STACK, **UPGRADED_ADD_ONS, **UPGRADE})
    REPAIR: str = _fragment({**stack.STACK, **REPAIR})
    SCHEDULER_NODE: str = _fragment(SCHEDULER_NODE)
    SLURM_GRES: str = _fragment({**GRES_OPTIONS, **GRES_STEPS, **install.PLANNED})
    UNINSTALL: str = _fragment(UNINSTALL)
    RESOLVE_STACK: str = _fragment(RESOLVE_STACK)
