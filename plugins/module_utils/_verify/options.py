"""The options of cuda_verify, which an upgrade takes too."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._errors import Refusal
from .model import FRAMEWORKS, KINDS, Options

ARGUMENT_SPEC = {
    "checks": {"type": "list", "elements": "str", "choices": list(KINDS), "default": list(KINDS)},
    "skip": {"type": "list", "elements": "str", "choices": list(KINDS), "default": []},
    "timeout": {"type": "float", "default": 60},
    "use_busy_gpus": {"type": "bool", "default": False},
    "python": {"type": "path"},
    "frameworks": {"type": "list", "elements": "str", "choices": list(FRAMEWORKS), "default": []},
    "search_paths": {"type": "list", "elements": "path", "default": []},
    "platform": {"type": "str", "choices": ["auto", "linux", "container", "wsl2", "jetson"], "default": "auto"},
}


def refuse_bad_options(options: Options) -> None:
    if not 0 < options.timeout <= 86400:
        raise Refusal(f"timeout is {options.timeout}.", "Give it in seconds, above 0 and up to 86400.")
    if not options.checks:
        raise Refusal("checks is empty.", f"Leave it out, or choose from {', '.join(KINDS)}.")
    if options.python and not os.path.isabs(options.python):
        raise Refusal(f"python is {options.python}.", "Give the interpreter's absolute path on the host.")
    only_frameworks = all(kind.startswith("framework") for kind in options.checks)
    if (options.frameworks or only_frameworks) and not options.python:
        raise Refusal("Frameworks cannot be checked without an interpreter.", "Set python to its path on the host.")


def read_options(given: Mapping[str, Any]) -> Options:
    result = ArgumentSpecValidator(ARGUMENT_SPEC).validate(dict(given))
    if result.error_messages:
        raise Refusal(
            f"The checks cannot run: {result.error_messages[0]}.", "Correct the gpufleet_verify_ variable of that name."
        )
    options = Options(**{name: value for name, value in result.validated_parameters.items() if value is not None})
    refuse_bad_options(options)
    return options
