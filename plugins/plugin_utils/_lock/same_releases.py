"""The last step of gpufleet_same_stack: of the releases that the hosts can get, those that they share."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._version import major, numbers
from .._fleet import Fleet
from .same_stack import choose_from_readings, groups_of


def with_same_releases(fleet: Fleet) -> dict[str, Any]:
    chosen = fleet.result(fleet.first, "__same_stack_libraries")
    answers = fleet.result(fleet.first, "__same_stack_offers").get("results", ())
    offers = {host: row["offers"] for row in answers if row.get("offers") for host in chosen["to_ask"][row["item"]]}
    offered = {host: offers[host]["drivers"] for host in chosen["gets_driver"] if offers.get(host, {}).get("drivers")}
    has_libraries = any(set(row) - {"drivers"} for row in offers.values())
    options = (choose_from_readings(fleet, offers) if has_libraries else chosen)["options"]
    for hosts in groups_of(fleet).values():
        installed = [chosen["drivers"][host] for host in hosts if host in chosen["drivers"]]
        releases = choose_releases({host: offered[host] for host in hosts if host in offered}, installed)
        for host, version in releases.items():
            options[host] = {"file": None, "stacks": [{**options[host]["stacks"][0], "driver": {"version": version}}]}
    return {"options": options}


def choose_releases(offered: Mapping[str, Sequence[str]], installed: Sequence[str]) -> dict[str, str]:
    """Gives each host the release that the most hosts have or can get. `offered` lists each host's usual one first."""
    ended = {row.branch for row in Catalog().drivers if not row.supported}
    hosts, distance = Counter(installed), Counter[str]()
    for releases in offered.values():
        for position, version in enumerate(releases):
            # No host goes to an ended branch only to match one that has no driver either.
            hosts[version] += major(version) not in ended - {major(releases[0])} or version in installed
            distance[version] += position

    def rank(version: str) -> tuple[object, ...]:
        return hosts[version], version in installed, -distance[version], numbers(version)

    return {host: max(releases, key=rank) for host, releases in offered.items()}
