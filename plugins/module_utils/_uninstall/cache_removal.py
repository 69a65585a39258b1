"""Removes this host's downloads. gpufleet_cache_dir may hold other things too, or serve other hosts."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from functools import partial

from .._download import cache
from .._download.context import default_cache
from .._errors import Refusal
from .._probe.machine import THIS_MACHINE
from .._probe.sharing import sharing
from .._probe.trust import exposure
from .._system import scratch
from .._system.accounts import as_account, worker_for
from .._system.ledger import Ledger
from .._text import some


def remove_downloads(ledger: Ledger, given_cache: str, upgrade_files: Mapping[str, str]) -> None:
    """`upgrade_files` are checksums by path. Root also uses the usual cache where the given one is another user's."""
    for path in scratch.leftovers():
        ledger.act(f"remove {path}, which an interrupted run left", partial(scratch.remove, path))
    usual = os.path.realpath(ledger.machine.path(default_cache()))
    earlier = (os.path.dirname(os.path.dirname(path)) for path in upgrade_files)
    caches = {os.path.realpath(path): path for path in (usual, *earlier, given_cache)}
    for given in filter(os.path.isdir, caches.values()):
        if how := sharing(THIS_MACHINE, given):
            if THIS_MACHINE.directories(given):
                ledger.warnings.append(f"The cache {given} {how}, so it stays. Delete it when no host needs it.")
            continue
        try:
            _empty(ledger, given, os.path.realpath(given) == usual, upgrade_files)
        except Refusal as refusal:
            ledger.warnings.append(f"{refusal.cause} So that cache stays. Delete what you no longer need there.")


def _empty(ledger: Ledger, given: str, is_usual: bool, upgrade_files: Mapping[str, str]) -> None:
    folder, user = os.path.realpath(given), worker_for(given)
    kept = [path for path in upgrade_files if os.path.realpath(os.path.dirname(path)) == f"{folder}/upgrade"]
    with as_account(user):
        ours = cache.ours_in_cache(folder, is_usual)
        for path in (path for path in kept if not exposure(path) and cache.is_ours(path, upgrade_files[path])):
            ours += [os.path.realpath(path), f"{folder}/upgrade"]
        found = THIS_MACHINE.glob(f"{glob.escape(folder)}/{'[0-9a-f]' * 64}/*")

    def remove() -> None:
        with as_account(user):
            cache.remove([*ours, *[folder] * (is_usual and not ledger.machine.is_link(default_cache()))])

    if any(os.path.islink(path) or not os.path.isdir(path) or cache.is_scratch(path) for path in ours):
        ledger.act(f"remove the downloads in {given}", remove)
    elif is_usual:  # only empty folders
        ledger.do(remove)
    if unknown := [path for path in found if path not in ours]:
        ledger.warnings.append(
            f"Not known to be downloads of this collection, or changed since, and so left: {some(unknown)}."
        )
