"""The settings of every module that installs. Their variables are read for every call, and the task's options win."""

from __future__ import annotations

from ..option import Option, switch, task_option

INSTALL = {
    "mirror": Option(
        "gpufleet_mirror",
        "A URL that replaces C(https://developer.download.nvidia.com), V(china) for NVIDIA's copy there, or a mapping"
        " with a URL for C(nvidia), C(epel), C(container), C(runfile), C(vault), C(pypi) and C(pytorch)."
        " Without C(vault), the vault of Rocky or Alma is looked for at the URL for C(nvidia), and then at its own.",
        secret=True,
    ),
    "bundle": Option(
        "gpufleet_bundle",
        "The directory or URL of a bundle, which is then the only source. From a directory on the controller, each"
        " host is sent the files that it needs. Outside check mode, planning too sends them, to check them.",
        secret=True,
    ),
    "proxy": Option("gpufleet_proxy", "The URL of an HTTP proxy for every download.", type="str", secret=True),
    "no_proxy": Option("gpufleet_no_proxy", "Hosts and domains to reach without the proxy, as a list or with commas."),
    "repo_key_fingerprint": Option(
        "gpufleet_repo_key_fingerprint",
        "The fingerprint of the repository's key, or a mapping as for the mirror. For a mirror with its own key.",
        no_log=False,
    ),
    "add_repository": switch(
        "gpufleet_add_repository",
        "With V(false), packages come only from the repositories that the host has enabled.",
        default=True,
    ),
    "assume_gpus": Option(
        "gpufleet_assume_gpus", "Models or architectures to plan for where no GPU is present.", in_bundle=True
    ),
    "platform": Option(
        "gpufleet_platform",
        "Overrides the detected platform. V(linux) lets an image build in a container get a driver.",
        type="str",
        in_bundle=True,
    ),
    "catalog": Option(
        "gpufleet_catalog", "Rows to add to the catalog: C(gpus), C(drivers), C(toolkits), C(cudnn) and C(bulletins)."
    ),
    "lock_timeout": Option(
        "gpufleet_lock_timeout",
        "Seconds to wait, each time, for another program's package lock. At most 86400.",
        type="int",
        default=600,
    ),
    "retries": Option("gpufleet_retries", "Further tries of a failed download. At most 10.", type="int", default=3),
    "cache_dir": Option(
        "gpufleet_cache_dir",
        "Where downloads are kept. C(/var/cache/gpufleet), or without root C(~/.cache/gpufleet).",
        type="path",
    ),
    "ca_path": Option("gpufleet_ca_path", "A file on the host with a private CA, for every download.", type="path"),
    "conda_channel": Option(
        "gpufleet_conda_channel", "The only channel that the method conda uses.", type="str", default="conda-forge"
    ),
    "conda_executable": Option(
        "gpufleet_conda_executable", "conda, mamba or micromamba, where PATH has none or the wrong one.", type="path"
    ),
}

# Of the four modules that carry out a plan.
PLANNED = {
    "planned": task_option(
        "Internal. A step of M(gpufleet.nvidia.nvidia_stack_info), which gives the options that the task leaves out."
        " Credentials, which no step carries, come from the variables.",
        type="dict",
    ),
    "index_read_at": task_option(
        "As M(gpufleet.nvidia.nvidia_stack_info) returns it. For an hour after, the package index is not refreshed.",
        type="int",
    ),
}


def state_option(variable: str, more: str = "") -> Option:
    description = f"V(absent) removes what this collection installed, and nothing else. {more}".strip()
    return Option(variable, description, type="str", default="present", choices=("present", "absent"))
