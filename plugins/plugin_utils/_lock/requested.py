"""The variables that a lockfile notes beside an entry, to tell apart groups that have the same kind of host."""

from __future__ import annotations

from collections.abc import Mapping

from ...module_utils._options.inline import as_data
from ...module_utils._options.parsing import AUTO
from ...module_utils._options.placement import SEEN
from ...module_utils._options.tables.add_ons import ADD_ONS
from ...module_utils._options.tables.stack import STACK
from ...module_utils._secrets import redact
from .._add_ons import add_on_options
from .._variables import Variables
from .group import same_stack_group

_OPTIONS = ("driver_version", "kernel_modules", "source", "toolkit_version", "cudnn_version")
_LEFT_OUT = ("src", "checksum", SEEN)  # a src may hold a credential


def version_variables(variables: Variables) -> dict[str, str]:
    """Those that are set to something other than `auto`, as text."""
    options = variables.read_stack({})
    given = {str(STACK[name].variable): options.get(name) for name in _OPTIONS}
    given.update(by_family=options.get("by_family"), gpufleet_same_stack=same_stack_group(variables))
    if options.get("framework"):
        from .._frameworks import read_frameworks

        given["gpufleet_framework"] = [row.text for row in read_frameworks(options["framework"]) if not row.environment]
    asked = add_on_options(variables)
    for add_on in ADD_ONS.values():
        if (own := asked.get(add_on.option)) is not None and own.get("state") != "absent":
            given.update({str(row.variable): own.get(name) for name, row in add_on.table.items() if row.in_bundle})
            given.update({str(add_on.switch.variable): "true"} if add_on.switch and add_on.switch.in_bundle else {})
    if environments := given.get("gpufleet_environments"):  # the entry has a digest of each one's requirements
        from ...module_utils._options.environments import read_environments

        rows = (row for row in read_environments(environments) if row.state == "present")
        given["gpufleet_environments"] = sorted(f"{row.path} {row.digest[:8]}" for row in rows)
    texts = {name: redact(_text(as_data(name, value))) for name, value in sorted(given.items()) if value is not None}
    return {name: text for name, text in texts.items() if text.lower() not in ("", AUTO)}


def _text(value: object) -> str:
    if isinstance(value, Mapping):
        return (
            "{"
            + ", ".join(f"{key}: {_text(value[key])}" for key in sorted(value, key=str) if key not in _LEFT_OUT)
            + "}"
        )
    return ", ".join(map(_text, value)) if isinstance(value, list) else str(value).strip()
