"""Keeps two runs from working on one node, and lets a new run follow one that was killed."""

from __future__ import annotations

import time
from typing import Any

from .._errors import Refusal
from .journal import Journal
from .policy import Policy

_SLACK = 4 * 3600  # beyond the wait for jobs: two module builds, two reboots and the checks


class Held(Refusal):
    """The controller can tell whether an owner of its own still runs."""

    def __init__(self, owner: dict[str, Any]) -> None:
        super().__init__(
            f"Another run is upgrading this node: process {owner['pid']} on {owner['host']}.",
            "Let it finish. If it is gone, set gpufleet_upgrade_unlock: true.",
        )
        self.owner = owner


def require_free(journal: Journal, policy: Policy) -> None:
    owner, run = journal.owner, policy.run
    if owner is None or policy.unlock or owner["id"] in (run["id"], run.get("follows")) or time.time() > owner["until"]:
        return
    # A run that stopped early never tells the nodes that it only prepared. Should it be alive, `renew` stops it.
    if journal.is_open or owner["controller"] == run["controller"]:
        raise Held(owner)


def take(journal: Journal, policy: Policy) -> None:
    journal.owner = {**policy.run, "until": time.time() + policy.drain_timeout + _SLACK}


def renew(journal: Journal | None, policy: Policy) -> Journal:
    if journal is None or journal.owner is None or journal.owner["id"] != policy.run["id"]:
        raise Refusal(
            "This run has not prepared the node, or another run has taken it over since.",
            "Run again when no other upgrade is under way.",
        )
    take(journal, policy)
    return journal
