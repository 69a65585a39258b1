"""The address of the exporter: as people write it, and as the kernel shows it."""

from __future__ import annotations

import ipaddress
import re
import struct
from typing import NamedTuple

from .._errors import Refusal
from .._options.parsing import MAX_TEXT
from .._probe.machine import Machine
from .._secrets import quoted

VARIABLE = "nvidia_dcgm_exporter_address"
LOOPBACK, EVERY = "127.0.0.1", "0.0.0.0"
_PORT = 9400


class Address(NamedTuple):
    ip: str
    port: int

    def __str__(self) -> str:
        return f"[{self.ip}]:{self.port}" if ":" in self.ip else f"{self.ip}:{self.port}"


def _in_one_spelling(ip: str | bytes) -> str:
    """The exporter listens on IPv4 and IPv6 alike for 0.0.0.0 and for ::."""
    found = ipaddress.ip_address(ip)
    found = getattr(found, "ipv4_mapped", None) or found
    return EVERY if found.is_unspecified else str(found)


def read_address(value: object) -> Address:
    """A port alone stays on loopback. :9400 is the exporter's own spelling for every address."""
    text = str("" if value is None else value)[:MAX_TEXT].strip("\ufeff\"' \t\r\n").lower()
    found = re.fullmatch(r"()([0-9]+)|\[([0-9a-f:.]+)\](?::([0-9]+))?|([\w.]*)(?::([0-9]+))?|([0-9a-f:.]+)()", text)
    ip, port = [*(part for part in found.groups() if part is not None), ""][:2] if found else ("?", "")
    ip = LOOPBACK if ip == "localhost" else ip or (EVERY if text.startswith(":") else LOOPBACK)
    try:
        if 0 < int(port or _PORT) < 1 << 16:
            return Address(_in_one_spelling(ip), int(port or _PORT))
    except ValueError:
        pass
    raise Refusal(
        f"{VARIABLE} cannot be {quoted(value)[:80]}.",
        'Give an IP address of the host, with or without a port, such as "10.0.0.5:9400". 0.0.0.0 is every address.',
    )


def listening(machine: Machine, port: int) -> set[str]:
    """The addresses on which some program takes connections to that port."""
    sockets = f"{machine.read('/proc/net/tcp')}\n{machine.read('/proc/net/tcp6')}"
    found = re.findall(rf"^ *[0-9]+: ([0-9A-F]+):{port:04X} \S+ 0A ", sockets, re.MULTILINE)
    words = ([int(word, 16) for word in re.findall(".{8}", text)] for text in found)
    return {_in_one_spelling(struct.pack(f"={len(row)}I", *row)) for row in words}
