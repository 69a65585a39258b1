"""Inventory groups from a host's GPU facts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any

from ..module_utils._errors import Refusal
from ..module_utils._options.inline import as_data
from ..module_utils._version import series
from ._summary.table import model_of

if TYPE_CHECKING:
    from ._query import Query

MAX_NAME_LENGTH = 64
_GENERATED = re.compile(
    r"gpu_(?:(?:model|arch|count|driver|state|cuda|cudnn|problem)_\w+"
    r"|present|none|unknown|nvswitch|mig|healthy|unhealthy|reboot_required)"
)


def is_generated(group: str) -> bool:
    return _GENERATED.fullmatch(group) is not None


def _keyed(facts: Mapping[str, Any]) -> Iterator[tuple[str, object]]:
    driver = facts.get("driver") or {}
    for gpu in facts.get("gpus") or ():
        yield "model", model_of(gpu) if gpu.get("name") else gpu.get("pci_device_id")
        yield "arch", gpu.get("architecture")
    yield "count", facts.get("count")
    yield "state", driver.get("state") if facts.get("count") else None
    yield "driver", str(driver.get("loaded_version") or driver.get("installed_version") or "").partition(".")[0]
    for toolkit in facts.get("toolkits") or ():
        yield "cuda", series(str(toolkit.get("version") or ""))
    for copy in facts.get("cudnn") or ():
        yield "cudnn", str(copy.get("version") or "").partition(".")[0]
    for problem in facts.get("problems") or ():
        yield "problem", problem.get("code")


def _generated(facts: Mapping[str, Any]) -> set[str]:
    unhealthy = any(problem.get("severity") != "info" for problem in facts.get("problems") or ())
    flags = {
        "gpu_present": facts.get("count"),
        "gpu_none": not facts.get("count"),
        "gpu_nvswitch": facts.get("nvswitch"),
        "gpu_mig": any(gpu.get("mig_mode") == "enabled" for gpu in facts.get("gpus") or ()),
        "gpu_healthy": facts.get("count") and not unhealthy,
        "gpu_unhealthy": unhealthy,
        "gpu_reboot_required": (facts.get("driver") or {}).get("reboot_required"),
    }
    names = {name for name, holds in flags.items() if holds}
    for kind, value in _keyed(facts):
        if slug := re.sub(r"[^a-z0-9]+", "_", str(value or "").lower()).strip("_"):
            names.add(f"gpu_{kind}_{slug}"[:MAX_NAME_LENGTH])
    return names


def own_queries(given: object) -> dict[str, Query]:
    """The groups of gpufleet_groups."""
    own = as_data("gpufleet_groups", given)
    if not own:
        return {}
    from ._query import Query  # every playbook loads all of our filters, and most need no jmespath

    if not isinstance(own, Mapping):
        raise Refusal(
            f"gpufleet_groups is not a mapping: {own!r}.",
            'give group names and their expressions, as in {big: "count >= `8`"}.',
        )
    for name in own:
        if name in ("all", "ungrouped") or not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", str(name)):
            raise Refusal(
                f"gpufleet_groups cannot make a group called {name!r}.",
                "use letters, digits and underscores, no digit first, and neither all nor ungrouped.",
            )
    return {str(name): Query(expression, f"gpufleet_groups.{name}") for name, expression in own.items()}


def groups_of(facts: object, own: object = None) -> list[str]:
    queries = own_queries(own)
    if not facts:
        return ["gpu_unknown"]
    if not isinstance(facts, Mapping) or "count" not in facts:
        raise Refusal("These are not the GPU facts.", "pass ansible_facts['nvidia_gpu'].")
    return sorted(_generated(facts).union(name for name, query in queries.items() if query.matches(facts)))
