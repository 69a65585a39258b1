"""Variables that start with a role's name: ours, another role's, or a mistake that must not pass in silence."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from ansible.module_utils.common.yaml import yaml_load

from ..module_utils._errors import Refusal
from ..module_utils._options import container_toolkit as container_options
from ..module_utils._options.parsing import read_switch
from ._legacy_variables import HONOURED, REPLACED, translated, translated_for_containers
from ._plain import plain

Template = Callable[[Any], Any]

_CONTAINERS = "nvidia_container_toolkit"
ROLES = ("nvidia_driver", "cuda_toolkit", "cudnn", _CONTAINERS)
_PREFIXES = tuple(f"{role}_" for role in ROLES)
_MAX_NAMED = 10


def _options_of(role: str) -> list[str]:
    specs = yaml_load((Path(__file__).parents[2] / "roles" / role / "meta/argument_specs.yml").read_text("utf-8"))
    return [name for name in specs["argument_specs"]["main"]["options"] if name.startswith(_PREFIXES)]


# On import, which Ansible does once, before it forks for each host.
_KNOWN = (*(name for role in ROLES for name in _options_of(role)), *HONOURED)


def refuse_unknown_role_variables(names: Iterable[object]) -> None:
    """Names all at once, since an inventory that was written for another role has several."""
    unknown = sorted(name for name in map(str, names) if name.startswith(_PREFIXES) and name not in _KNOWN)
    if not unknown:
        return

    def fix(name: str) -> str:
        if name in REPLACED:
            return f"In place of {name}, use {REPLACED[name]}."
        (nearest,) = difflib.get_close_matches(name[:100], _KNOWN, n=1, cutoff=0)
        return f"For {name}, did you mean {nearest}?"

    fixes = [fix(name) for name in unknown[:_MAX_NAMED]]
    if not set(unknown) <= set(REPLACED):
        fixes.append("A variable of your own needs another prefix.")
    more = f" and {len(unknown) - _MAX_NAMED} more" if len(unknown) > _MAX_NAMED else ""
    raise Refusal(f"gpufleet.nvidia has no variable {', '.join(unknown[:_MAX_NAMED])}{more}.", " ".join(fixes))


def _given(names: Iterable[str], variables: Mapping[str, Any], template: Template) -> dict[str, Any]:
    return {name: plain(template(variables[name])) for name in names if name in variables}


def with_role_variables(
    arguments: Mapping[str, Any], variables: Mapping[str, Any], template: Template
) -> dict[str, Any]:
    """The arguments of a module that plans a stack, with the legacy variables applied."""
    refuse_unknown_role_variables(variables)
    return translated(arguments, _given(HONOURED, variables, template))


def with_container_variables(
    arguments: Mapping[str, Any], variables: Mapping[str, Any], template: Template
) -> dict[str, Any]:
    """The arguments of nvidia_stack_info, with the container toolkit where that is asked for."""
    arguments, switch = dict(arguments), "gpufleet_container_toolkit"
    if "manage" in arguments:  # a role on its own
        wanted = "container" in arguments["manage"]
        arguments["manage"] = [name for name in arguments["manage"] if name != "container"]
    else:
        given = _given((switch, f"{_CONTAINERS}_state"), variables, template)
        wanted = read_switch(switch, given.get(switch)) or given.get(f"{_CONTAINERS}_state") == "absent"
    if wanted:
        ours = _given((f"{_CONTAINERS}_{option}" for option in container_options.OPTIONS), variables, template)
        options = {name.removeprefix(f"{_CONTAINERS}_"): value for name, value in ours.items()}
        arguments["container_toolkit"] = translated_for_containers(options, _given(HONOURED, variables, template))
    return arguments
