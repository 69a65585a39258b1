"""Tells a framework's package from a misspelling of it, and both from all other packages."""

from __future__ import annotations

import re
from difflib import SequenceMatcher

from ..module_utils._catalog.frameworks import FRAMEWORK_NAMES, OTHER_NAMES
from ..module_utils._errors import Refusal

_ALIASES = {**OTHER_NAMES, "jaxlib": "jax"}
_JAX_PLUGIN = re.compile(r"jax-cuda[0-9]{2}-(?:plugin|pjrt)")
# On PyPI, and as near to a framework's name as a slip is.
_LOOKALIKES = {"jai", "pytouch", "tensorflowcv", "tensorflowjs", "torchq", "torchx", "torchy", "touch"}


def framework_of(package: str) -> str | None:
    name = "jax" if _JAX_PLUGIN.fullmatch(package) else _ALIASES.get(package, package)
    return name if name in FRAMEWORK_NAMES else None


def refuse_misspelt(package: str) -> None:
    for name in (*FRAMEWORK_NAMES, "pytorch"):
        if package not in _LOOKALIKES and _is_slip(package, name):
            raise Refusal(
                f'gpufleet_framework names "{package}", which looks like a misspelt framework.',
                f"Did you mean {framework_of(name)}? If it is another package, leave that line out.",
            )


def _is_slip(typed: str, name: str) -> bool:
    """Swapped letters, or one wrong letter, or two in a long name. Add-ons such as botorch start differently."""
    if sorted(typed) == sorted(name):
        return True
    most = 2 if len(name) > 8 else 1
    if abs(len(typed) - len(name)) > most or not (typed[0] == name[0] or typed == name[1:] != "ax"):
        return False
    edits = SequenceMatcher(None, typed, name).get_opcodes()
    return sum(max(end - start, to - at) for kind, start, end, at, to in edits if kind != "equal") <= most
