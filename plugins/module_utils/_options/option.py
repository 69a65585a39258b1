"""One row of an option table. The tables are in `tables`, and map a module's option to its row."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple


class Option(NamedTuple):
    variable: str | None  # that sets it in the roles and playbooks
    description: str
    type: str = "raw"
    default: Any = None
    choices: Sequence[str] = ()
    elements: str = "str"  # of a list
    required: bool = False
    aliases: Sequence[str] = ()
    suboptions: Table | None = None
    secret: bool = False  # it may hold a credential, so a plan's step does not carry it
    no_log: bool | None = None  # as in Ansible's argument spec
    in_bundle: bool = False  # it decides which files a host needs
    read: Callable[[str, Any], Any] | None = None  # from the variable's name and its value to the typed setting


Table = Mapping[str, Option]

switch = partial(Option, type="bool", default=False)
task_option = partial(Option, None)  # no variable sets it

FROM_VARIABLES = {
    "from_variables": switch(None, "Internal. Read the options that the task leaves out from the variables."),
}


def argument_spec(table: Table) -> dict[str, dict[str, Any]]:
    return {name: _spec(option) for name, option in table.items()}


def _spec(option: Option) -> dict[str, Any]:
    spec = {
        "type": option.type,
        "elements": option.elements if option.type == "list" else None,
        "default": option.default,
        "choices": list(option.choices) or None,
        "required": option.required or None,
        "aliases": list(option.aliases) or None,
        "options": argument_spec(option.suboptions) if option.suboptions else None,
        "no_log": option.no_log,
    }
    return {key: value for key, value in spec.items() if value is not None}


def typed_values(table: Table, params: Mapping[str, Any]) -> dict[str, Any]:
    """The value of each option, passed through its row's `read`. One that `params` lacks has its default."""
    values = {}
    for name, option in table.items():
        value = params.get(name, option.default)
        values[name] = option.read(option.variable or name, value) if option.read else value
    return values
