"""Repository keys, checked by fingerprint or digest before any use."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING

from .._errors import BundleFault, Refusal
from .._formats.bundle_manifest import REBUILD, Item
from .._formats.openpgp import armor, split_keys
from .._options.upstreams import Repository
from .._retry import Transient, retry
from .staged import StagedRepositories

if TYPE_CHECKING:
    from .._download.bundle import Bundle

MAX_KEY_BYTES = 1 << 20
# It names the program that exported the key, and NVIDIA's own digest leaves it out.
_VERSION_LINE = re.compile(rb"^Version.*\n", re.MULTILINE)


def _expected_key(repository: Repository, data: bytes) -> bytes | None:
    if repository.fingerprint:
        return split_keys(data).get(repository.fingerprint)
    text = _VERSION_LINE.sub(b"", data)
    return b"".join(split_keys(text).values()) if hashlib.sha256(text).hexdigest() == repository.digest else None


def _verified(staged: StagedRepositories, repository: Repository, at_hand: Iterable[bytes]) -> tuple[bytes, bytes]:
    """The key, and the file that it is from."""
    for data in at_hand:
        if key := _expected_key(repository, data):
            return key, data
    from .._download.transfer import read_start

    failures = []
    for location in repository.key_urls:
        try:
            data = retry(staged.shell.retries, partial(read_start, location, MAX_KEY_BYTES, staged.staged_ca()))
        except Transient:
            raise
        except Refusal as failure:
            failures.append(failure)
            continue
        if key := _expected_key(repository, data):
            return key, data
        keys = split_keys(data)
        raise Refusal(
            f"{location.url} holds {'the key ' + ', '.join(keys) if keys else 'no OpenPGP key'},"
            f" and not the key {repository.expected_key}.",
            "Check gpufleet_mirror and any proxy. If the mirror signs with its own key, or the vendor has changed"
            " theirs, confirm the fingerprint with its owner and set gpufleet_repo_key_fingerprint.",
        )
    raise failures[0]


def verified_key(staged: StagedRepositories, repository: Repository, at_hand: Iterable[bytes] = ()) -> bytes:
    """The one key that is expected; any other in the same file is dropped."""
    return _verified(staged, repository, at_hand)[0]


def verified_key_file(staged: StagedRepositories, repository: Repository, at_hand: Iterable[bytes] = ()) -> bytes:
    """That key as text which passes the same check later, without the network."""
    key, data = _verified(staged, repository, at_hand)
    return armor(key) if repository.fingerprint else _VERSION_LINE.sub(b"", data)


def bundled_key(staged: StagedRepositories, bundle: Bundle, role: str) -> bytes:
    repository = staged.upstreams.repository(role, staged.system, staged.architecture)
    for data in bundle.keys(role):
        if key := _expected_key(repository, data):
            return key
    raise BundleFault(
        f"The bundle's key for {role} is not the key {repository.expected_key}.",
        f"{REBUILD} If it was built with gpufleet_repo_key_fingerprint, set that here too.",
    )


def not_as_signed(item: Item) -> Refusal:
    cause = f"The bundle's file {item.path} does not have the checksum that its repository gives it."
    return BundleFault(cause, REBUILD)
