"""The options of nvidia_gpu_facts."""

from __future__ import annotations

from ..._errors import Refusal
from ..option import FROM_VARIABLES, Option, task_option

DEFAULT_SUBSETS = ["devices", "software"]
SUBSETS = [*DEFAULT_SUBSETS, "usage"]
PLATFORMS = ("auto", "linux", "container", "wsl2", "jetson")

FACTS = {
    **FROM_VARIABLES,
    "gather_subset": task_option(
        "What to read beyond sysfs, C(/proc), the package database and the usual toolkit directories. V(devices) asks"
        " C(nvidia-smi). V(software) searches for every toolkit and cuDNN, and checks the paths that lead to them. Both"
        " are on unless left out with V(!devices), V(!software), V(min) or V(!all). V(usage) adds utilisation, memory"
        " in use, temperature and power draw, which differ from run to run. V(all) includes it.",
        type="list",
        default=DEFAULT_SUBSETS,
        choices=[sign + name for sign in ("", "!") for name in ("all", "min", *SUBSETS)],
    ),
    "timeout": Option(
        "gpufleet_facts_timeout",
        "Seconds for all outside commands together. A command that is still running then is abandoned.",
        type="float",
        default=20,
        aliases=["gather_timeout"],
    ),
    "search_paths": Option(
        "gpufleet_facts_search_paths",
        "More directories in which to look for toolkits, cuDNN and conda environments, three levels deep.",
        type="list",
        elements="path",
        default=[],
    ),
    "expected_gpus": Option(
        "gpufleet_expected_gpus",
        "How many NVIDIA GPUs the host should have. Fewer is an error. Without it, the count of its NVSwitch board"
        " applies, or the count that was last verified.",
        type="int",
    ),
    "platform": Option(
        "gpufleet_platform",
        "Overrides the detected platform. In a V(container), missing GPU devices are no failure.",
        type="str",
        default="auto",
        choices=PLATFORMS,
    ),
    "bulletins": task_option(
        "Internal. The security bulletins of a site that has set C(gpufleet_catalog). The action plugin sets it.",
        type="list",
        elements="dict",
    ),
    "variables_of": task_option("Internal. The host whose variables a delegated task reads.", type="str"),
    "fact_path": task_option("Ignored. Ansible passes it to every module in C(ansible_facts_modules).", type="path"),
}
# What the inventory says of a host. Each module that reads the host takes it, so that they all agree.
OF_THE_HOST = {name: FACTS[name] for name in ("expected_gpus", "platform")}


def read_timeout(seconds: float | None) -> float:
    if seconds is None or not 0 < seconds <= 86400:
        raise Refusal(f"timeout is {seconds}.", "Give it in seconds, above 0 and up to 86400.")
    return seconds


def read_expected_gpus(count: int | None) -> int | None:
    if count is not None and count < 0:
        raise Refusal(f"gpufleet_expected_gpus is {count}.", "Give the number of GPUs that the host should have.")
    return count
