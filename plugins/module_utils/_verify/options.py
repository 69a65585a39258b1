"""Checks the options of cuda_verify, also where a plan or an upgrade is given them."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from .._errors import Refusal
from .._options.option import argument_spec
from .._options.tables.verify import KINDS, VERIFY
from .._probe.machine import THIS_MACHINE
from .._probe.recorded import recorded_environments
from .model import Options


def read_options(given: Mapping[str, Any]) -> Options:
    filled = {name: value for name, value in given.items() if value not in (None, "")}
    result = ArgumentSpecValidator(argument_spec(VERIFY)).validate(filled)
    if result.error_messages:
        fix = "Correct the gpufleet_verify_ variable of that name."
        raise Refusal(f"The checks cannot run: {result.error_messages[0]}.", fix)
    options = Options(**result.validated_parameters)
    if not 0 < options.timeout <= 86400:
        raise Refusal(f"timeout is {options.timeout}.", "Give it in seconds, above 0 and up to 86400.")
    if not options.checks:
        raise Refusal("checks is empty.", f"Leave it out, or choose from {', '.join(KINDS)}.")
    if options.python and not os.path.isabs(options.python):
        raise Refusal(f"python is {options.python}.", "Give the interpreter's absolute path on the host.")
    only_frameworks = all(kind.startswith("framework") for kind in options.checks)
    if (options.frameworks or (only_frameworks and not recorded_environments(THIS_MACHINE))) and not options.python:
        raise Refusal("Frameworks cannot be checked without an interpreter.", "Set python to its path on the host.")
    return options
