"""The modules' options, from their tables."""

from __future__ import annotations

import json
from typing import Any

from ..module_utils._options.option import FROM_VARIABLES, Table, argument_spec
from ..module_utils._options.tables import (
    bundle,
    container_toolkit,
    cudnn,
    driver,
    facts,
    install,
    stack,
    toolkit,
    uninstall,
    upgrade,
    verify,
)

_SHARED = [option.variable for option in install.INSTALL.values()]


def _described(table: Table) -> dict[str, Any]:
    options = {}
    for name, spec in argument_spec(table).items():
        row = table[name]
        options[name] = {key: value for key, value in spec.items() if key not in ("options", "no_log")}
        options[name]["description"] = [row.description]
        if row.variable:
            where = "Without it in the task" if row.variable in _SHARED else "In the roles and playbooks"
            options[name]["description"].append(f"{where}, the variable C({row.variable}) sets it.")
        if row.suboptions:
            options[name]["suboptions"] = _described(row.suboptions)
    return options


def _fragment(*tables: Table) -> str:
    """JSON is YAML too."""
    return json.dumps({"options": {name: doc for table in tables for name, doc in _described(table).items()}})


class ModuleDocFragment:
    DOCUMENTATION = _fragment(install.INSTALL)
    DRIVER = _fragment(driver.DRIVER, install.PLANNED)
    TOOLKIT = _fragment(toolkit.ONE_TOOLKIT, install.PLANNED)
    CUDNN = _fragment(cudnn.ONE_CUDNN, install.PLANNED)
    CONTAINER_TOOLKIT = _fragment(container_toolkit.CONTAINER_TOOLKIT, install.PLANNED)
    PLAN = _fragment(stack.PLAN)
    FACTS = _fragment(facts.FACTS)
    VERIFY = _fragment(verify.VERIFY, FROM_VARIABLES)
    BUNDLE = _fragment(bundle.BUNDLE)
    UPGRADE = _fragment(stack.STACK, upgrade.UPGRADE)
    SCHEDULER_NODE = _fragment(upgrade.SCHEDULER_NODE)
    UNINSTALL = _fragment(uninstall.UNINSTALL)
