"""Repository keys, checked by fingerprint before any use."""

from __future__ import annotations

from collections.abc import Iterable
from functools import partial
from http.client import HTTPException
from urllib.error import HTTPError

from ansible.module_utils.urls import ConnectionError as UrlError
from ansible.module_utils.urls import open_url

from .._errors import Refusal
from .._plan.openpgp import split_keys
from .._plan.upstreams import Location, Repository
from .shell import Shell, Transient, unreachable

MAX_KEY_BYTES = 1 << 20


def verified_key(shell: Shell, repository: Repository, at_hand: Iterable[bytes] = ()) -> bytes:
    """The one key with the expected fingerprint; any other in the same file is dropped."""
    fingerprint = repository.required_fingerprint()
    for data in at_hand:
        if key := split_keys(data).get(fingerprint):
            return key
    failures = []
    for location in repository.key_urls:
        try:
            keys = split_keys(shell.retry(partial(_download, location)))
        except Transient:
            raise
        except Refusal as failure:
            failures.append(failure)
            continue
        if fingerprint in keys:
            return keys[fingerprint]
        raise Refusal(
            f"{location.url} holds {'the key ' + ', '.join(keys) if keys else 'no OpenPGP key'},"
            f" and not the key with fingerprint {fingerprint}.",
            "Check gpufleet_mirror and any proxy. If the mirror signs with its own key, or the vendor has changed"
            " theirs, confirm the fingerprint with its owner and set gpufleet_repo_key_fingerprint.",
        )
    raise failures[0]


def _download(location: Location) -> bytes:
    try:
        response = open_url(
            location.url,
            url_username=location.username,
            url_password=location.password,
            force_basic_auth=bool(location.username),
            unredirected_headers=["Authorization"],
            timeout=30,
        )
        return bytes(response.read(MAX_KEY_BYTES))
    except HTTPError as error:
        if error.code in (401, 403, 404):
            raise Refusal(
                f"Could not fetch {location.url}: HTTP {error.code}.",
                "Check the address and the credentials in gpufleet_mirror, and that the mirror carries the key file.",
            ) from None
        raise unreachable(location.url, str(error)) from None
    except (OSError, HTTPException, UrlError, ValueError) as error:
        raise unreachable(location.url, str(error)) from None
