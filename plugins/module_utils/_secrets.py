"""Keeps the secrets of an address out of all that is shown or stored: its login, its /t/TOKEN/ and its query.

A secret is hidden by its place in the address, and never by its text alone, since a password may be 580 or nvidia.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

MASK = "********"

# In the words of another program, where white space ends an address.
_LOGIN = re.compile(r"(?<=://)[^/\s]+@")  # up to the last @, because people leave one in a password unescaped
_QUERY = re.compile(r"(://[^\s?]*)\?[^\s'\"]+")
# Below pool and Packages, t is the folder of the packages whose names start with it.
_TOKEN = re.compile(r"(://[^/\s]+(?:/(?!pool/|Packages/)[^/\s]+)*?)/t/([^/\s'\"]+)")

# In one value that a user gave, which may be malformed in any way.
_SCHEME = re.compile(r"\s*(?:https?|file|ftp|s3|socks\w*)://", re.IGNORECASE)
_PATH = re.compile(r"\s*(?:~|/(?!/)|file:///)(?![^/]*:.*@)")
_SIGN = re.compile(r"[@?]|:/|%(?:40|3[af])|(?:^|/)t/", re.IGNORECASE)
_SERVER = re.compile(r"(?:\[[0-9a-fA-F:.]+\]|[\w.-]*)(?::[0-9]{0,5})?(?=[/?]|$)")
_PARAMETER = re.compile(r"\?[\w.%-]+=")
_AFTER_PATH = re.compile(r"(?:[?#;&]|%3f).+", re.IGNORECASE | re.DOTALL)
_NAMED_SECRET = re.compile(r"pass|token|secret|auth|PRIVATE KEY|\w(?<!sha256):\S", re.IGNORECASE)
_QUOTED = re.compile(r"(?<!\w)'((?:[^'\\\n]|\\.)+)'")


def masked(address: str) -> str:
    """What may be shown of one value. Where its parts cannot be told apart, nothing is."""
    if _PATH.match(address):
        return address
    scheme = _SCHEME.match(address)
    if scheme is None:
        return MASK if _SIGN.search(address) else address
    rest = address[scheme.end() :]
    before_query = _PARAMETER.split(rest, maxsplit=1)[0]  # a signed query may name an account by its @
    has_path = "/" in (server := before_query.rpartition("@")[2]) and _SERVER.match(server)
    login = (before_query if has_path else rest).rpartition("@")[0]
    rest = rest[len(login) :].removeprefix("@")
    if "?" in login or not _SERVER.match(rest):
        return scheme.group() + MASK
    rest = _AFTER_PATH.sub(f"?{MASK}", rest)
    return _TOKEN.sub(rf"\1/t/{MASK}", scheme.group() + (f"{MASK}@" if login else "") + rest)


def has_secret(address: str) -> bool:
    return masked(address) != address


def quoted(value: object) -> str:
    """For a message that refuses a value."""
    return repr(masked(value) if isinstance(value, str) else value)


def shown_name(src: str) -> str:
    """The name of the file at a path or a URL."""
    return (unquote(masked(src).partition("?")[0]) if "://" in src else src).rpartition("/")[2]


def may_be_logged(value: object) -> bool:
    """Stricter than `masked`: a value of the wrong type, or a private link, can hold a secret in any place."""
    return not any(_SIGN.search(text) or _NAMED_SECRET.search(text) for text in _texts(value))


def redact(text: str, given: object = None) -> str:
    """`given` is what the user gave, at any depth. It tells the malformed addresses, which no pattern finds."""
    values = set(_texts(given))
    for value in sorted(filter(has_secret, values), key=len, reverse=True):
        text = _without_value(text, value.strip(), values)
    return _TOKEN.sub(rf"\1/t/{MASK}", _QUERY.sub(rf"\1?{MASK}", _LOGIN.sub(f"{MASK}@", text)))


def without_login(url: str) -> str:
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def public_url(url: str) -> str:
    """Of a URL that has worked, to be stored."""
    return _TOKEN.sub(r"\1", _AFTER_PATH.sub("", without_login(url)))


def with_login_encoded(url: str) -> str:
    """For another program, which would end the login at a sign in it, and print the rest."""
    return _LOGIN.sub(lambda login: quote(login.group()[:-1], safe="%:") + "@", url, count=1)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, (Mapping, list, tuple)):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _without_value(text: str, value: str, values: set[str]) -> str:
    shown, forms = masked(value), [value, repr(value)[1:-1], unquote(value)]
    text = re.sub("|".join(map(re.escape, forms)), lambda __: shown, text, flags=re.IGNORECASE)

    def hide_part(found: re.Match[str]) -> str:
        """Parsers quote the part at which they gave up."""
        part = found.group(1).lower()
        is_secret = part not in shown.lower() and any(part in form.lower() for form in forms)
        return f"'{MASK}'" if is_secret and found.group(1) not in values else found.group()

    return _QUOTED.sub(hide_part, text)
