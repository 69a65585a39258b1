"""Writes the roles' defaults, and the options of their argument specs, from the option tables."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import yaml
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.option import Option, Table
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables import (
    driver,
    health_hooks,
    install,
    stack,
)

ROOT = Path(__file__).resolve().parents[1]
_MARK = "# `make docs` writes what follows from plugins/module_utils/_options/tables. Do not edit it.\n"
_FRAMEWORK = {"framework": stack.STACK["framework"]}
_WITHOUT_CONDA = {name: option for name, option in install.INSTALL.items() if not name.startswith("conda_")}
# The shared variables that a role reads. An add-on reads _WITHOUT_CONDA.
_SHARED: dict[str, Table] = {
    "nvidia_driver": {**_FRAMEWORK, **_WITHOUT_CONDA, **driver.REBOOT},
    "cuda_toolkit": {**_FRAMEWORK, **install.INSTALL},
    "cudnn": {**_FRAMEWORK, **install.INSTALL},
    "gpufleet_environments": {**_FRAMEWORK, **_WITHOUT_CONDA},
    "nvidia_gpu_health": {**health_hooks.OF_THE_CHECK, "lock_timeout": install.INSTALL["lock_timeout"]},
}
_ROLES = {**stack.ROLES, health_hooks.HEALTH_ROLE: health_hooks.OWN}


class _Dumper(yaml.SafeDumper):
    """Writes a list on one line."""


_Dumper.add_representer(list, lambda dumper, items: dumper.represent_sequence("tag:yaml.org,2002:seq", items, True))


def _yaml(data: object, indent: str = "") -> str:
    text = yaml.dump(data, Dumper=_Dumper, sort_keys=False, width=90).replace(": ''\n", ': ""\n')
    return "".join(indent + line for line in text.splitlines(keepends=True))


def _spec(option: Option, default: object) -> dict[str, Any]:
    """A list may come as text, and a path is the host's, so Ansible must not convert either."""
    kind = {"list": "raw", "path": "str"}.get(option.type, option.type)
    spec = {
        "description": option.description,
        "type": kind,
        "choices": list(option.choices) if option.choices and kind == "str" else None,
        "default": default,
        "no_log": option.no_log or None,
    }
    return {key: value for key, value in spec.items() if value is not None}


def _defaults(role: str, defaults: dict[Any, Any]) -> str:
    """An add-on that shares a role has a prefix of its own."""
    return re.sub(rf"(?m)^(?!{role}_)\w.*", r"\g<0>  # noqa: var-naming[no-role-prefix]", _yaml(defaults))


def role_files() -> dict[Path, str]:
    files = {}
    for role, own in _ROLES.items():
        shared = _SHARED.get(role, _WITHOUT_CONDA)
        defaults = {option.variable: "" if option.default is None else option.default for option in own.values()}
        options = {
            option.variable: _spec(option, defaults.get(option.variable, option.default))
            for option in (*own.values(), *shared.values())
        }
        files[ROOT / "roles" / role / "defaults/main.yml"] = f"---\n{_MARK}{_defaults(role, defaults)}"
        specs = ROOT / "roles" / role / "meta/argument_specs.yml"
        by_hand = specs.read_text().partition(f"    {_MARK}")[0]
        files[specs] = f"{by_hand}    {_MARK}{_yaml({'options': options}, '    ')}"
    return files


if __name__ == "__main__":
    for path, text in role_files().items():
        path.write_text(text)
