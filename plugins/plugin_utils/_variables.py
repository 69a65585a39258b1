"""A misspelt variable would be ignored in silence, and the host would get something else than was meant."""

from __future__ import annotations

import difflib
from collections.abc import Iterable

from ..module_utils._errors import Refusal

_PREFIX = "gpufleet_"
_SUFFIXES = """
    add_repository allow_reboot assume_gpus ca_path cache_dir catalog conda_channel conda_executable
    facts_search_paths facts_timeout framework groups hosts
    lock_timeout mirror platform reboot_timeout repo_key_fingerprint report_cached report_dir report_fail_on
    report_formats report_groups report_title retries serial verify_checks verify_frameworks verify_python
    verify_skip verify_timeout verify_use_busy_gpus where
    bundle bundle_dir bundle_for bundle_packages bundle_present bundle_stacks bundle_tar
    container_toolkit no_proxy proxy
    upgrade_accept upgrade_always_reboot upgrade_drain_tasks upgrade_drain_timeout upgrade_evict_daemonsets upgrade_kill
    upgrade_delete_emptydir_data upgrade_evict_kinds
    upgrade_max_failures upgrade_node_name upgrade_resume_tasks upgrade_rollback upgrade_scheduler
    upgrade_scheduler_command upgrade_scheduler_host upgrade_services upgrade_unlock
    uninstall_others
"""
KNOWN = frozenset(_PREFIX + suffix for suffix in _SUFFIXES.split())
_OTHERS = ("nvidia_driver_version", "cuda_toolkit_version", "cudnn_version")


def refuse_unknown_variables(names: Iterable[object]) -> None:
    for name in (str(name) for name in names if str(name).startswith(_PREFIX) and name not in KNOWN):
        known = {variable.removeprefix(_PREFIX): variable for variable in (*sorted(KNOWN), *_OTHERS)}
        (nearest,) = difflib.get_close_matches(name.removeprefix(_PREFIX)[:100], known, n=1, cutoff=0)
        raise Refusal(
            f"{name} is not a variable of gpufleet.nvidia.",
            f"Did you mean {known[nearest]}? A variable of your own needs another prefix.",
        )
