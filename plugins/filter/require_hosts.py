"""Makes a play fail where its host pattern matches nothing."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ansible import constants
from ansible.errors import AnsibleError, AnsibleFilterError
from ansible.inventory.manager import InventoryManager
from ansible.parsing.dataloader import DataLoader

from ..plugin_utils._ansible_internals import command_line_option
from ..plugin_utils._plain import plain


def _matching(pattern: str | list[str], groups: Mapping[str, Sequence[str]]) -> set[str]:
    inventory = InventoryManager(DataLoader(), parse=False)
    for group, hosts in groups.items():
        inventory.add_group(group)
        for host in hosts:
            inventory.add_host(host, group=group)
    try:
        return {host.name for host in inventory.get_hosts(pattern)}
    except AnsibleError:  # host_pattern_mismatch = error
        return set()


def require_hosts(pattern: Any, groups: Mapping[str, Sequence[str]], within_limit: Sequence[str]) -> str | list[str]:
    if any(command_line_option(option) for option in ("syntax", "listtasks", "listtags")):
        return "all"  # these need no inventory

    given = plain(pattern)
    if isinstance(given, str) and re.fullmatch(r"\s*\[[^\[\]:]*\]\s*", given):  # a list from -e; IPv6 has colons
        given = re.findall(r"""[^\s,'"\[\]]+""", given)
    if given is None:
        raise AnsibleFilterError("gpufleet_hosts is not set. Fix: name the hosts with -e gpufleet_hosts=PATTERN.")
    parts = [str(part).strip() for part in (given if isinstance(given, list) else [given]) if part is not None]
    if not parts or not all(parts) or isinstance(given, (dict, bool)):
        raise AnsibleFilterError(f"gpufleet_hosts is {given!r}. Fix: give a group, a host or a pattern, such as all.")

    matched = set(groups["all"]) if parts == ["all"] else _matching(parts, plain(groups))
    named = ",".join(parts)
    if not matched:
        raise AnsibleFilterError(
            f"gpufleet_hosts '{named}' matches no host. "
            "Fix: check its spelling and the inventory (-i) with ansible-inventory --graph."
        )
    implicit_localhost = matched.intersection(constants.LOCALHOST).difference(groups["all"])
    if command_line_option("subset") and not implicit_localhost and matched.isdisjoint(plain(within_limit)):
        raise AnsibleFilterError(
            f"gpufleet_hosts '{named}' matches no host within --limit. Fix: widen one of the two, or drop it."
        )
    return parts if isinstance(given, list) else named


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"require_hosts": require_hosts}
