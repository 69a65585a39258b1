"""Just enough of RFC 4880 to check a key's fingerprint, since hosts need not have gpg."""

from __future__ import annotations

import base64
import hashlib
import re
import textwrap
from collections.abc import Iterator

_PUBLIC_KEY = 6
_TRUST = 12  # gpg's private notes in a keyring
_ARMOR = re.compile(rb"-----BEGIN PGP PUBLIC KEY BLOCK-----(.*?)-----END PGP PUBLIC KEY BLOCK-----", re.DOTALL)


def split_keys(data: bytes) -> dict[str, bytes]:
    """Each key of an armored or binary file, by fingerprint. Empty for anything else."""
    keys: dict[str, bytes] = {}
    current = None
    try:
        for tag, packet, body in _packets(_binary(data)):
            if tag == _PUBLIC_KEY:
                current = _fingerprint(body)
                if current:
                    keys[current] = b""
            if current and tag != _TRUST:
                keys[current] += packet
    except (ValueError, IndexError, OverflowError):
        return {}
    return keys


def armor(key: bytes) -> bytes:
    """rpm takes no binary keys."""
    checksum = 0xB704CE
    for byte in key:
        checksum ^= byte << 16
        for __ in range(8):
            checksum = (checksum << 1) ^ (0x1864CFB if checksum & 0x800000 else 0)
    body = "".join(f"{line}\n" for line in textwrap.wrap(base64.b64encode(key).decode(), 64))
    crc = base64.b64encode(checksum.to_bytes(3, "big")).decode()
    return f"-----BEGIN PGP PUBLIC KEY BLOCK-----\n\n{body}={crc}\n-----END PGP PUBLIC KEY BLOCK-----\n".encode()


def _fingerprint(body: bytes) -> str | None:
    if body[0] != 4:
        return None
    return hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body, usedforsecurity=False).hexdigest().upper()


def _binary(data: bytes) -> bytes:
    blocks = _ARMOR.findall(data)
    if not blocks:
        return data
    # Headers hold a colon, the checksum starts with =, and a lone dot is deb822's empty line.
    line = re.compile(rb"^[ \t]*([A-Za-z0-9+/]+=*)[ \t\r]*$", re.MULTILINE)
    return b"".join(base64.b64decode(b"".join(line.findall(block))) for block in blocks)


def _packets(data: bytes) -> Iterator[tuple[int, bytes, bytes]]:
    at = 0
    while at < len(data):
        first = data[at]
        if not first & 0x80:
            raise ValueError("no packet")
        if first & 0x40:
            tag, size = first & 0x3F, data[at + 1]
            if size < 192:
                header = 2
            elif size < 224:
                header, size = 3, ((size - 192) << 8) + data[at + 2] + 192
            elif size == 255:
                header, size = 6, int.from_bytes(data[at + 2 : at + 6], "big")
            else:
                raise ValueError("partial length")
        else:
            tag, header = (first >> 2) & 0x0F, 1 + (1 << (first & 3))
            size = int.from_bytes(data[at + 1 : at + header], "big")
        end = at + header + size
        if end > len(data):
            raise ValueError("cut short")
        yield tag, data[at:end], data[at + header : end]
        at = end
