"""The one reader of the user's variables. It turns them into the options of a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import Any

from ansible.module_utils.common.validation import check_type_float, check_type_int

from ..module_utils._errors import Refusal
from ..module_utils._options.option import Option, Table
from ..module_utils._options.parsing import read_switch, read_word, split_list
from ..module_utils._secrets import quoted
from ._legacy_variables import SWITCHES, TRANSLATED, translated
from ._plain import plain

_NUMBERS = {"int": check_type_int, "float": check_type_float}


class Variables:
    """The variables of one host. Only those that are set and asked for are templated."""

    def __init__(self, variables: Mapping[str, Any], template: Callable[[Any], Any] = lambda value: value) -> None:
        self.raw, self._template = variables, template
        self.seen: dict[str, Any] = {}  # what has been read, so that an error message can hide its secrets

    def given(self, names: Iterable[str]) -> dict[str, Any]:
        """By name, as the user wrote them."""
        values = plain(self._template({name: self.raw[name] for name in names if name in self.raw}))
        if "omit" in self.raw:  # before ansible-core 2.19, templating leaves this placeholder in
            values = _without(values, self.raw["omit"])
        self.seen.update(values)
        return dict(values)

    def get(self, name: str) -> Any:
        return self.given([name]).get(name)

    def read(self, table: Table) -> dict[str, Any]:
        """The options whose variables are set."""
        rows = {name: (option.variable, option) for name, option in table.items() if option.variable}
        names = [variable for variable, __ in rows.values()]
        given = self.given([*names, *(SWITCHES[name].name for name in names if name in SWITCHES)])
        options = {}
        for name, (variable, option) in rows.items():
            if variable in given and not _is_empty(option, given[variable]):
                options[name] = _as_argument(variable, option, given[variable])
            if (legacy := SWITCHES.get(variable)) and legacy.name in given:
                value = legacy.apply(options.get(name), read_switch(legacy.name, given[legacy.name]))
                options.update({} if value is None else {name: value})
        return options

    def with_defaults(self, table: Table) -> dict[str, Any]:
        """Every option that has a variable."""
        return {**{name: option.default for name, option in table.items() if option.variable}, **self.read(table)}

    def read_stack(self, task_options: Mapping[str, Any]) -> dict[str, Any]:
        """The options that name a whole stack. Those of the task win, then our variables, then the legacy ones."""
        from ..module_utils._options.tables.environments import ENVIRONMENT_OPTIONS
        from ..module_utils._options.tables.stack import STACK  # the facts need none of these tables
        from ._variable_names import ROLE_PREFIXES, is_registered, refuse_misspelt_variables

        refuse_misspelt_variables(self.raw, ROLE_PREFIXES)
        for name in (option.variable for option in STACK.values()):
            if name and is_registered(self.raw.get(name)):
                raise Refusal(
                    f"{name} is a setting of gpufleet.nvidia, and holds the result of a task.",
                    f"Change `register: {name}` to another name.",
                )
        options = translated({**self.read(STACK), **task_options}, self.given(TRANSLATED))
        framework = with_environments(options.get("framework"), self.read(ENVIRONMENT_OPTIONS))
        return {**options, "framework": framework} if framework else options


def with_environments(framework: Any, options: Mapping[str, Any]) -> Any:
    """The value of the option `framework`, with the environments, whose frameworks are planned for too."""
    if not options.get("environments") or options.get("state") == "absent":
        return framework
    general = framework["general"] if isinstance(framework, Mapping) and "general" in framework else framework
    return {"general": general, "environments": options["environments"]}


def _without(value: Any, placeholder: str) -> Any:
    if isinstance(value, dict):
        return {key: _without(item, placeholder) for key, item in value.items() if item != placeholder}
    return [_without(item, placeholder) for item in value] if isinstance(value, list) else value


def _is_empty(option: Option, value: object) -> bool:
    """An empty variable counts as not set. Not so a list or a raw value, for which empty can mean `none`."""
    if option.type in ("str", "path"):
        return not value
    return option.type not in ("list", "raw") and value in (None, "")


def _as_argument(variable: str, option: Option, value: object) -> object:
    """`-e name=value` and INI inventories leave text, which Ansible's own check of a module's options would misread."""
    if option.type == "list":
        return split_list(variable, value)
    if option.type == "bool":
        return read_switch(variable, value)
    if option.type in _NUMBERS:
        try:
            return _NUMBERS[option.type](value)
        except TypeError:
            raise Refusal(f"{variable} cannot be {quoted(value)}.", "Give a whole number, with no unit.") from None
    return read_word(variable, value, option.choices) if option.choices else value
