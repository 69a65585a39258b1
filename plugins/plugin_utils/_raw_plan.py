"""The planner on the controller, for a host without Python: whether it gets anything, and about what."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ..module_utils._errors import Refusal
from ..module_utils._options.option import argument_spec
from ..module_utils._options.parsing import AUTO
from ..module_utils._options.requested_stack import read_catalog, read_requested_stack, stack_arguments
from ..module_utils._options.tables.container_toolkit import read_requested_containers
from ..module_utils._options.tables.install import INSTALL
from ..module_utils._options.tables.stack import PLAN
from ..module_utils._options.upstreams import read_upstreams
from ..module_utils._plan.conflict import Unavailable, Unsupported
from ..module_utils._plan.inventory import inventory, predicted_inventory
from ..module_utils._plan.locked import with_locked
from ..module_utils._plan.stack import Stack, resolve
from ..module_utils._stack.components import COMPONENTS
from ._plain import plain
from ._raw_host import RawHost


def read_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """As the module would have them."""
    given = plain({name: value for name, value in arguments.items() if not name.startswith("_ansible_")})
    checked = ArgumentSpecValidator(argument_spec({**PLAN, **INSTALL})).validate(given)
    if checked.error_messages:
        raise Refusal(f"{checked.error_messages[0]}.", "Correct that variable.")
    options: dict[str, Any] = checked.validated_parameters
    read_upstreams(options["mirror"], options["repo_key_fingerprint"], options["add_repository"])
    return options


def expected_stack(raw: RawHost, options: Mapping[str, Any]) -> Stack:
    """Refuses what is sure to be refused with a Python too. What is installed there is not known."""
    family = raw.host.system.similar_row.family
    options = {**options, **(options["by_family"] or {}).get(family, {})}
    manage = tuple(name for name in options["manage"] if options[f"{name}_state"] == "present")
    container = options["container_toolkit"]
    container = read_requested_containers(container) if container and container["state"] == "present" else None
    if all(component.requested_state(options) != "present" for component in COMPONENTS):
        return Stack(skipped=None if raw.has_record else "This collection has installed nothing here.")
    catalog = read_catalog(options["catalog"])
    shared = {name: options[name] for name in ("assume_gpus", "platform")}
    requested = read_requested_stack(catalog, manage=manage, **shared, **stack_arguments(options))
    stack = resolve(raw.host, with_locked(raw.host, requested, catalog, options["locked"]), catalog)
    if conflict := stack.conflict:
        is_fresh = "driver" in manage and not raw.has_driver and not raw.has_record and not requested.prefixes
        if isinstance(conflict, Unsupported) or (is_fresh and not isinstance(conflict, Unavailable)):
            raise conflict
        return Stack()
    return Stack() if stack.skipped and container and container.version != AUTO else stack


def partial_plan(raw: RawHost, stack: Stack) -> dict[str, Any]:
    """In the shape of nvidia_stack_info's result, with no step yet."""
    return {
        "changed": False,
        "changes": [],
        "notes": [],
        "partial": True,
        "stack": stack.as_dict(),
        "steps": {component.name: [] for component in COMPONENTS},
        "index_read_at": None,
        "prefixes": [],
        "download_bytes": 0,
        "reboot_required": None,
        "skipped_because": stack.skipped,
        "gpus": [asdict(gpu) for gpu in raw.host.gpus],
        "before": inventory(raw.host),
        "after": predicted_inventory(raw.host, stack),
        "homes": {"asked": [toolkit.path for toolkit, __ in stack.toolkits if toolkit], "all": []},
        "awaits_reboot": False,
    }
