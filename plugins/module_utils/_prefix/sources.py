"""Whether a src is still the one that a record was made from, and where it can be had for a repair."""

from __future__ import annotations

import os
import re
from collections.abc import Callable

from .._checksum import file_digest
from .._download.context import RunContext, Source
from .._options.placement import Seen
from .._probe.machine import THIS_MACHINE
from .._probe.prefix_records import PrefixRecord, record_path
from .._probe.sources import fingerprint
from .._probe.trust import exposure
from .._system.accounts import as_reader
from .._version import agree
from . import tree


def look_at(src: str | None, checksum: str | None, home: str) -> Seen | None:
    """None where the checksum tells, and for a src that has been deleted since the install."""
    found = fingerprint(src, os.path.realpath(home)) if src and not checksum and "://" not in src else None
    return Seen(*found) if found else None


def as_source(src: str | None, seen: Seen | None) -> Source:
    return Source(seen.fingerprint if seen else None, os.path.abspath(src) if src and "://" not in src else None)


def is_unchanged(
    context: RunContext,
    home: str,
    owner: str,
    record: PrefixRecord,
    seen: Seen | None,
    release: Callable[[], str | None],
) -> bool:
    """`release` reads it from the src. It is asked only for a record that has no fingerprint yet."""
    if seen is None or record.fingerprint:
        return seen is None or seen.fingerprint == record.fingerprint
    written = THIS_MACHINE.changed_at(record_path(home, owner)) or 0
    if seen.changed_at > written and not agree(release() or "0", record.installed.version):
        return False
    if not tree.inspected(context, home, owner).changes:
        tree.amend(context, home, owner, written, fingerprint=seen.fingerprint)
    return True


def find_again(context: RunContext, home: str, owner: str, record: PrefixRecord) -> tuple[str, str | None] | None:
    """The src and checksum that give the recorded files: where the src lay, in the cache, or in the bundle."""
    source, origin = record.installed.source or "", record.origin
    checksum = source if re.fullmatch(r"[0-9a-f]{64}", source) else None
    with as_reader(home):  # the record may be that user's, and names nothing that they cannot read
        # A runfile is a program, and whoever can write the record could name any.
        if origin and os.access(origin, os.R_OK) and not exposure(record_path(home, owner)):
            if checksum and os.path.isfile(origin):
                if file_digest(origin) == checksum:
                    return origin, checksum
            else:
                seen = look_at(origin, None, home)
                if seen and seen.fingerprint == record.fingerprint and not exposure(origin):
                    return origin, None
    if checksum:
        from .._download.download import find_by_checksum

        if found := find_by_checksum(context, checksum):
            return found, checksum
    return None
