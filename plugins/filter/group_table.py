"""The closing table of the playbook `group`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ..plugin_utils._groups import is_generated
from ..plugin_utils._plain import plain
from ..plugin_utils._table import name_some, render_table


def group_table(
    groups: Mapping[str, Sequence[str]], hosts: Sequence[str], own: Mapping[str, str] | None = None
) -> list[str]:
    in_play = set(plain(hosts))
    rows = []
    for group in sorted({*filter(is_generated, groups), *(own or ())}):
        members = sorted(in_play.intersection(plain(groups.get(group, ()))))
        if members or group in (own or ()):
            rows.append((group, str(len(members)), name_some(members)))
    return render_table(("GROUP", "SIZE", "HOSTS"), rows)


class FilterModule:
    def filters(self) -> dict[str, Callable[..., Any]]:
        return {"group_table": group_table}
