"""Which parts of provision --tags and --skip-tags leave out."""

from __future__ import annotations

from collections.abc import Iterable

from ..module_utils._options.tables.add_ons import ADD_ONS

# By their names among a plan's steps.
TAGS = {
    "driver": "nvidia_driver",
    "toolkit": "cuda_toolkit",
    "cudnn": "cudnn",
    **{name: add_on.module for name, add_on in ADD_ONS.items()},
    "verify": "verify",
}


def skipped_parts(task_tags: Iterable[str], run_tags: Iterable[str], skip_tags: Iterable[str]) -> list[str]:
    """For a task that runs. Each part counts as a task with the part's tag and the user's tags on import_playbook."""
    users_tags, asked, skipped = set(task_tags) - set(TAGS.values()), set(run_tags), set(skip_tags)
    by_default = "never" not in users_tags and asked & {"all", "tagged", "untagged"}
    runs_whole = by_default or users_tags & {"always", *asked}
    return [part for part, tag in TAGS.items() if tag in skipped or not (runs_whole or tag in asked)]


def runs_without_its_playbook(task_tags: Iterable[str], run_tags: Iterable[str]) -> bool:
    """The shared plays have the tag `untagged`. So that tag runs them, even where the user has tagged the import."""
    tags, asked = set(task_tags), {"always", *run_tags}
    return len(tags) > 1 and tags & asked == {"untagged"} and asked.isdisjoint({"all", "tagged"})
