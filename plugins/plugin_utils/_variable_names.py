"""A misspelt variable would be ignored in silence, and the host would get something else than was meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping

from ..module_utils._errors import Refusal
from ..module_utils._options.tables.add_ons import ADD_ON_ROWS
from ..module_utils._options.tables.bundle import BUNDLE
from ..module_utils._options.tables.driver import REBOOT
from ..module_utils._options.tables.facts import FACTS
from ..module_utils._options.tables.health import HEALTH
from ..module_utils._options.tables.health_hooks import HEALTH_HOOKS, HEALTH_ROLE
from ..module_utils._options.tables.install import INSTALL
from ..module_utils._options.tables.lock import LOCK
from ..module_utils._options.tables.repair import REPAIR, REPAIR_ROLLOUT
from ..module_utils._options.tables.report import REPORT
from ..module_utils._options.tables.selection import SELECTION
from ..module_utils._options.tables.stack import PLAN, ROLES
from ..module_utils._options.tables.uninstall import UNINSTALL
from ..module_utils._options.tables.upgrade import ROLLOUT, SCHEDULER_NODE, UPGRADE
from ..module_utils._options.tables.verify import VERIFY, VERIFY_REPORT
from ._legacy_variables import HONOURED, REPLACED

_WORKFLOWS = (
    SELECTION,
    LOCK,
    FACTS,
    HEALTH,
    VERIFY,
    VERIFY_REPORT,
    REPORT,
    BUNDLE,
    UPGRADE,
    SCHEDULER_NODE,
    ROLLOUT,
    REPAIR,
    REPAIR_ROLLOUT,
    UNINSTALL,
)
_ROWS = [row for table in (INSTALL, PLAN, REBOOT, HEALTH_HOOKS, *_WORKFLOWS) for row in table.values()]
KNOWN = frozenset(row.variable for row in (*_ROWS, *ADD_ON_ROWS) if row.variable)

SHARED_PREFIX = "gpufleet_"
ROLE_PREFIXES = tuple(f"{role}_" for role in (*ROLES, HEALTH_ROLE))
RESULT = "gpufleet_result"  # which the roles set
_UNNESTED = ("nvidia_gpu_settings", "nvidia_dcgm", "slurm_gres")  # as one mapping, their options would leave them off
_NEAR = 0.8  # of difflib's ratio: one wrong letter in five
_MAX_NAMED = 10


def refuse_misspelt_variables(variables: Mapping[str, object], prefixes: tuple[str, ...] = (SHARED_PREFIX,)) -> None:
    """Refuses the near misses of our names, and the names that we replace. Any other is the user's own."""
    fixes = {}
    for name in sorted(name for name in map(str, variables) if name.startswith(prefixes)):
        if is_registered(variables[name]):
            continue
        if name in REPLACED:
            fixes[name] = f"In place of {name}, use {REPLACED[name]}."
        elif name not in KNOWN and name not in HONOURED and name != RESULT and (meant := _meant(name, prefixes)):
            fixes[name] = f"For {name}, did you mean {meant}? If it is a variable of your own, rename it."
    for name in _UNNESTED:
        value = variables.get(name)
        keys = value if isinstance(value, Mapping) and not is_registered(value) else ()
        if meant_for := [f"{name}_{key}" for key in keys if f"{name}_{key}" in KNOWN]:
            fixes[name] = f"In place of the mapping {name}, set {', '.join(meant_for)}."
    # All at once, since an inventory that was written for another role has several.
    if named := list(fixes)[:_MAX_NAMED]:
        more = f" and {len(fixes) - _MAX_NAMED} more" if len(fixes) > _MAX_NAMED else ""
        raise Refusal(f"gpufleet.nvidia has no variable {', '.join(named)}{more}.", " ".join(map(fixes.pop, named)))


def is_registered(value: object) -> bool:
    """Whether a task has registered it. Nobody means that as a setting."""
    return isinstance(value, Mapping) and "changed" in value


def _meant(name: str, prefixes: tuple[str, ...]) -> str | None:
    """Compares only what follows the prefix, or all names with a long prefix would be near each other."""
    prefix = next(prefix for prefix in prefixes if name.startswith(prefix))
    ending = name.removeprefix(prefix).lower()[:100]
    if prefix == SHARED_PREFIX:
        ours = {known.removeprefix(prefix): known for known in KNOWN}  # some put it before a role's variable
        # This prefix is ours alone, so one word in common is enough.
        near = _with_most_words(ending, ours)
    else:
        ours = {known.removeprefix(prefix): known for known in (*KNOWN, *HONOURED) if known.startswith(prefix)}
        near = []
    swapped = sorted(known for known in ours if sorted(known) == sorted(ending))  # too short a word for difflib
    near = swapped or near or difflib.get_close_matches(ending, ours, 1, _NEAR)
    return ours[near[0]] if near else None


def _with_most_words(ending: str, ours: Iterable[str]) -> list[str]:
    """Those of `ours` that share the most words with `ending`, the nearest first. Empty if none shares a word."""
    shared = {known: len(set(known.split("_")) & set(ending.split("_"))) for known in ours}
    most = max(*shared.values(), 1)
    return difflib.get_close_matches(ending, [known for known, count in shared.items() if count == most], cutoff=0)
