"""Which add-ons the variables turn on, and with which options."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from ..module_utils._options.tables.add_ons import ADD_ONS, AddOn
from ._variables import Variables


def add_on_options(variables: Variables, named: Collection[object] | None = None) -> dict[str, dict[str, Any]]:
    """Of those that are on or are to be removed, by their option in nvidia_stack_info.

    A role gives `named`. It then gets no other add-on, and needs no switch.
    """
    found = {}
    for name, add_on in ADD_ONS.items():
        if named is None or name in named:
            options = variables.read(add_on.table)
            is_named = named is not None and add_on.switch
            if is_named or options.get("state") == "absent" or _is_asked_for(variables, add_on, options):
                found[add_on.option] = _with_files_read(options)
    return found


def _with_files_read(options: dict[str, Any]) -> dict[str, Any]:
    if "mig_file" not in options:
        return options
    from ._mig_parted import with_configurations

    return with_configurations(options)


def _is_asked_for(variables: Variables, add_on: AddOn, options: dict[str, Any]) -> bool:
    if add_on.switch:
        return bool(variables.read({"is_on": add_on.switch}).get("is_on"))
    return any(options.get(name) not in (None, "", [], {}) for name in add_on.asked_by)
