"""Versions and words, as people type them."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Sequence

from .._errors import Refusal
from .._secrets import quoted
from .inline import as_data

AUTO = "auto"
NONE = "none"
UNSET = ("", NONE, "false", "no", "off", "null")  # as text, what YAML would have made nothing of
MAX_TEXT = 200
MAX_ENTRIES = 16

_TRUE = ("true", "yes", "on", "1", "y", "t")  # as the options of Ansible's modules
_PREFIX = r"(?:nvidia[- _]?)?(?:driver|cudnn|cuda(?:[- _]?toolkit)?|cu)?[- _=]*[rv]?\s*"
_VERSION = re.compile(_PREFIX + r"([0-9]{1,4}(?:[._-][0-9]{1,4}){0,3})(?:\.[x*])?")


def read_plain(name: str, value: object) -> str:
    if not isinstance(value, (str, int, float)):
        raise Refusal(f"{name} is a list or a mapping where one value belongs.", "Give one value.")
    if len(str(value)) > MAX_TEXT:
        raise Refusal(f"{name} is longer than {MAX_TEXT} characters.", "Give just the value.")
    return unicodedata.normalize("NFKC", str(value)).strip().strip("\"'\ufeff ").lower()


def read_word(name: str, value: object, choices: Sequence[str]) -> str:
    word = choices[0] if value is None else read_plain(name, value) or choices[0]
    if word not in choices:
        raise Refusal(f"{name} cannot be {quoted(value)}.", f"Use one of {', '.join(choices)}.")
    return word


def read_text(name: str, value: object) -> str | None:
    return str(value or "").strip() or None


def read_switch(name: str, value: object) -> bool:
    word = read_plain(name, False if value is None else value)
    if word not in (*_TRUE, "false", "no", "off", "0", "n", "f", ""):
        raise Refusal(f"{name} cannot be {quoted(value)}.", "Use true or false.")
    return word in _TRUE


def read_optional_switch(name: str, value: object) -> bool | None:
    """None for `auto`."""
    if value is None or read_plain(name, value) in ("", AUTO):
        return None
    try:
        return read_switch(name, value)
    except Refusal as refusal:
        raise Refusal(refusal.cause, "Use auto, true or false.") from None


def split_list(name: str, value: object) -> list[object]:
    """A list, or one value, or the text that `-e` and INI inventories make of a list."""
    value = as_data(name, value)
    if isinstance(value, str):
        return [item.strip() for item in value.split(",") if item.strip()]
    return list(value) if isinstance(value, (list, tuple)) else [] if value is None else [value]


def split_words(value: object) -> list[str]:
    """Of a list or a text. Spaces, commas, quotes and brackets all separate them."""
    items = value if isinstance(value, (list, tuple)) else [value or ""]
    return [word for item in items for word in re.findall(r"""[^\s,'"\[\]]+""", str(item))]


def read_list(name: str, value: object) -> list[object]:
    """Here nothing is an entry too, which its reader takes for `auto` or `none`."""
    entries = [value] if value is None or not str(value).strip() else split_list(name, value)
    if len(entries) > MAX_ENTRIES:
        raise Refusal(f"{name} has {len(entries)} entries.", f"Give at most {MAX_ENTRIES}.")
    return entries


def _read_version(name: str, value: object, example: str) -> str:
    # YAML reads `no` as False, and an INI inventory reads `None` as None.
    text = NONE if value is None or value is False else read_plain(name, value) or AUTO
    if text in (AUTO, *UNSET):
        return AUTO if text == AUTO else NONE
    found = _VERSION.fullmatch(text)
    if not found:
        raise Refusal(
            f"{name} cannot be {quoted(value)}: that is not a version.",
            f"Use auto, none, or a version such as {example}.",
        )
    return re.sub(r"[_-]", ".", found.group(1))


def _refuse_lost_zero(name: str, value: object, known_series: Collection[str]) -> None:
    if isinstance(value, float) and f"{value}0" in known_series:
        raise Refusal(
            f"{name} is the number {value}, which YAML also makes of {value}0.", f'Quote it: "{value}" or "{value}0".'
        )


def read_driver_version(name: str, value: object) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, float) and re.search(r"\.[0-9]$", str(value)):
        _refuse_lost_zero(name, value, [f"{value}0"])  # a driver's second number has two digits or more
    return _read_version(name, value, "580 or 580.95.05")


def read_cuda_version(name: str, value: object, known_series: Collection[str]) -> str:
    _refuse_lost_zero(name, value, known_series)
    version = _read_version(name, value, "12.4 or 12.4.1")
    if re.fullmatch(r"[0-9]{3}", version) and version.startswith("1"):  # cu124, as in wheel names
        return f"{version[:2]}.{version[2]}"
    return version


def read_exact_version(name: str, value: object) -> str:
    """Of a product whose releases the catalog does not list, so that a lost zero cannot be ruled out."""
    if isinstance(value, float) and re.fullmatch(r"[0-9]+\.[1-3]", str(value)):  # none has got to a minor of 40
        _refuse_lost_zero(name, value, [f"{value}0"])
    return AUTO if value is None or value is True else _read_version(name, value, '"2.8" or 2.8.1')


def read_cudnn_version(name: str, value: object, known_series: Collection[str]) -> str:
    _refuse_lost_zero(name, value, known_series)
    return _read_version(name, value, '9, "9.10" or 9.10.2.21')
