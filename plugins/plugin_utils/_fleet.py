"""All hosts of a play, for an action that runs once and reads their variables and registered results."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

from ansible.plugins.action import ActionBase
from ansible.template import Templar

from ._ansible_internals import extra_vars
from ._import_condition import excluded
from ._plain import plain
from ._variables import Variables

# With one of these, a template can give two hosts different values from the same variables.
_UNTRACEABLE = frozenset(("hostvars", "vars", "ansible_facts", "lookup", "query", "q", "random", "shuffle"))


@lru_cache(maxsize=256)
def _words_in_templates(written: str) -> list[str]:
    """Among them are all the variables that its templates use. `groups` is the same for every host."""
    has_template = "{{" in written or "{%" in written
    return sorted(set(re.findall(r"\w+", re.sub(r"\\[nrt]", " ", written))) - {"groups"}) if has_template else []


def _inputs(names: Sequence[str], scopes: Sequence[Mapping[str, Any]]) -> str | None:
    """These variables as written, and all that their templates use. None where that cannot be told."""
    texts = [repr({name: scope[name] for scope in scopes for name in names if name in scope})]
    seen = set(names)
    for text in texts:
        for word in (word for word in _words_in_templates(text) if word not in seen):
            if word in _UNTRACEABLE:
                return None
            seen.add(word)
            texts += [f"{word}={scope[word]!r}" for scope in scopes if word in scope]
    return repr(texts)


class Fleet:
    def __init__(self, action: ActionBase, task_vars: Mapping[str, Any]) -> None:
        self.active = set(plain(task_vars["ansible_play_hosts"]))  # not failed and not unreachable so far
        self.first = str(task_vars["inventory_hostname"])  # the host that the action runs for
        self.check_mode = bool(action._task.check_mode)
        self.has_condition = bool(action._task.when)  # a task inherits the `when` of import_playbook
        self.extra_vars = extra_vars(action)

        selection = plain(task_vars.get("__gpufleet_selection") or {})  # the result of fleet_select
        self.left_out: dict[str, dict[str, Any]] = selection.get("left_out", {})
        self.ignored = set(selection.get("ignored", ()))

        self._task_vars, self._loader = task_vars, action._loader
        # hostvars lacks the play's own variables, which is where import_playbook puts its vars.
        self._play_vars = {**action._task.get_play().vars, **self.extra_vars, "hostvars": task_vars["hostvars"]}
        self._stored: dict[str, Mapping[str, Any]] = {}
        self._values: dict[str, dict[str, Any]] = {}

    @cached_property
    def hosts(self) -> list[str]:
        omitted = set(excluded())
        return [host for host in plain(self._task_vars["ansible_play_hosts_all"]) if host not in omitted]

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        return dict(plain(self._task_vars["groups"]))

    def stored(self, host: str) -> Mapping[str, Any]:
        """The host's entry in hostvars, not templated: that is faster, and braces in a result stay text."""
        if host not in self._stored:
            self._stored[host] = self._task_vars["hostvars"].raw_get(host)
        return self._stored[host]

    def result(self, host: str, register: str) -> dict[str, Any]:
        """What a task registered under that name."""
        return dict(plain(self.stored(host).get(register) or {}))

    def variables(self, host: str) -> Variables:
        """As a task of that host would see them."""
        variables = {**self.stored(host), **self._play_vars}
        # No copy of the action's templar: before ansible-core 2.19, a copy's lookups see the first host's variables.
        return Variables(variables, Templar(loader=self._loader, variables=variables).template)

    def values(self, host: str, names: Sequence[str]) -> dict[str, Any]:
        """Those that are set. Templating takes long, so hosts with the same inputs share one answer."""
        inputs = _inputs(names, (self.stored(host), self._play_vars))
        if inputs is None:
            return self.variables(host).given(names)
        if inputs not in self._values:
            self._values[inputs] = self.variables(host).given(names)
        return self._values[inputs]

    def value(self, host: str, variable: str) -> Any:
        """None where it is not set."""
        is_set = variable in self._play_vars or variable in self.stored(host)
        return self.variables(host).get(variable) if is_set else None
