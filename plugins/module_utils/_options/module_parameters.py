"""Parameters of NVIDIA's kernel modules, as people write them and as modprobe.d takes them."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator, Mapping

from .._errors import Refusal
from .inline import as_data
from .parsing import AUTO, NONE

MAX_PARAMETERS = 64
MAX_TEXT = 8000
Parameters = dict[str, dict[str, str]]  # by module

_NAME = "nvidia_driver_module_parameters"
_MODULES = ("nvidia", "nvidia-uvm", "nvidia-modeset", "nvidia-drm", "nvidia-peermem")
_SHOWN_AS = {"RmProfilingAdminOnly": "RestrictProfilingToAdminUsers"}
_FIX = 'Write it as {NVreg_EnableGpuFirmware: 0}, as {nvidia-drm: {modeset: 1}}, or as "NVreg_EnableGpuFirmware=0".'


def read_module_parameters(value: object) -> Parameters | None:
    """None for `auto`."""
    if value is None or (isinstance(value, str) and value.strip().lower() in ("", AUTO)):
        return None
    if value is False or (isinstance(value, str) and value.strip().lower() in (NONE, "{}", "[]")):
        return {}
    if len(str(value)) > MAX_TEXT:
        raise Refusal(f"{_NAME} is longer than {MAX_TEXT} characters.", "Give only the parameters.")
    parameters: Parameters = {}
    for module, name, text in _triples(as_data(_NAME, value)):
        if module.replace("_", "-") not in _MODULES:
            raise Refusal(f"{_NAME} names the module {module[:40]!r}.", f"Use one of {', '.join(_MODULES)}.")
        if not re.fullmatch(r"[A-Za-z]\w{0,80}", name, re.ASCII) or not re.fullmatch(r"[\w.,;:=/+ -]+", text, re.ASCII):
            raise Refusal(
                f"{_NAME} cannot set {name[:80]!r} to {text[:80]!r}.",
                "Use letters, digits and . , ; : = / + - in a value.",
            )
        parameters.setdefault(module.replace("_", "-"), {})[name] = text
    if sum(map(len, parameters.values())) > MAX_PARAMETERS:
        raise Refusal(f"{_NAME} has too many parameters.", f"Give at most {MAX_PARAMETERS}.")
    return parameters


def _triples(value: object) -> Iterator[tuple[str, str, str]]:
    for entry in value if isinstance(value, (list, tuple)) else [value]:
        if isinstance(entry, str):
            yield from _from_text(entry)
        elif isinstance(entry, Mapping):
            for key, item in entry.items():
                module, pairs = (str(key), item) if isinstance(item, Mapping) else ("nvidia", {key: item})
                yield from ((module, str(name).strip(), _as_text(given)) for name, given in pairs.items())
        else:
            raise Refusal(f"{_NAME} cannot be {str(entry)[:40]!r}.", _FIX)


def _as_text(value: object) -> str:
    if not isinstance(value, (str, int)):
        raise Refusal(f"{_NAME} has {str(value)[:40]!r} where a number or a text belongs.", _FIX)
    return value.strip().rstrip(", ") if isinstance(value, str) else str(int(value))


def _from_text(text: str) -> Iterator[tuple[str, str, str]]:
    for line in text.removeprefix("\ufeff").splitlines():
        try:
            words = shlex.split(line, comments=True)
        except ValueError:
            raise Refusal(f"{_NAME} has a quote that does not close.", _FIX) from None
        module, words = (words[1], words[2:]) if len(words) > 1 and words[0] == "options" else ("nvidia", words)
        for word in words:
            name, equals, value = word.partition("=")
            if not equals:
                raise Refusal(f"{_NAME} has {word[:40]!r} where name=value belongs.", _FIX)
            yield module, name, value.strip().rstrip(", ")


def modprobe_options(parameters: Parameters, file_name: str = "nvidia") -> str:
    """Debian's module files have other names, and udev loads them by those."""
    lines = []
    for module, pairs in sorted(parameters.items()):
        words = " ".join(
            f"{name}={value}" if re.fullmatch(r"[\w.,:/+-]+", value) else f'{name}="{value}"'
            for name, value in sorted(pairs.items())
        )
        for name in dict.fromkeys((module, module.replace("nvidia", file_name))):
            lines.append(f"options {name} {words}\n")
    return "".join(lines)


def _shown(loaded: str) -> dict[str, str]:
    """The parameters in the text of /proc/driver/nvidia/params."""
    rows = re.findall(r"^(\w+): (.*)$", loaded, re.MULTILINE)
    return {f"NVreg_{_SHOWN_AS.get(name, name)}": value.strip('"') for name, value in rows}


def in_effect(parameters: Parameters, loaded: str) -> bool:
    """Whether the loaded module is seen to have them all."""
    return set(parameters) == {"nvidia"} and parameters["nvidia"].items() <= _shown(loaded).items()


def overruled(parameters: Parameters, loaded: str) -> list[str]:
    """The parameters for which the loaded module shows another number."""
    shown, wanted = _shown(loaded), parameters.get("nvidia", {})
    return [name for name, value in wanted.items() if value.isdigit() and shown.get(name, value) != value]
