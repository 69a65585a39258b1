"""The options of cuda_verify. A plan and an upgrade take them too."""

from __future__ import annotations

from ..option import Option, switch
from .facts import FACTS, OF_THE_HOST

QUICK_KINDS = (
    "driver",
    "kernel",
    "bandwidth",
    "toolkit",
    "cudnn",
    "cudnn_handle",
    "library",
    "framework",
    "framework_gpu",
)
LOAD_KINDS = ("memory", "compute", "throughput", "peer_copy", "nccl")
KINDS = (*QUICK_KINDS, "toolkit_gpu", *LOAD_KINDS)
FRAMEWORKS = ("torch", "tensorflow", "jax")

VERIFY = {
    "level": Option(
        "gpufleet_verify_level",
        "V(full) adds a load test of the idle GPUs to O(checks): V(memory), V(compute), V(throughput), V(peer_copy) and"
        " V(nccl). Where O(checks) names some of these, only those run. It takes nearly all of their memory.",
        type="str",
        default="quick",
        choices=("quick", "full"),
    ),
    "checks": Option(
        "gpufleet_verify_checks",
        "The checks to run. V(driver) starts CUDA, V(kernel) and V(bandwidth) use each GPU, V(toolkit) runs each"
        " C(nvcc), V(cudnn) loads each cuDNN, and V(cudnn_handle) has it compute on a GPU. V(library) loads NCCL and"
        " its like. V(framework) imports the"
        " frameworks and V(framework_gpu) computes with them. Both check O(python), and each of"
        " C(gpufleet_environments). V(toolkit_gpu) runs the program"
        " that C(nvcc) built, and is added where both V(toolkit) and V(kernel) run. The others belong to"
        " O(level=full).",
        type="list",
        default=list(QUICK_KINDS),
        choices=KINDS,
    ),
    "skip": Option(
        "gpufleet_verify_skip", "Checks to leave out and report as skipped.", type="list", default=[], choices=KINDS
    ),
    "timeout": Option(
        "gpufleet_verify_timeout", "Seconds for each child process, before its check fails.", type="float", default=60
    ),
    "use_busy_gpus": switch(
        "gpufleet_verify_use_busy_gpus",
        "Also work on GPUs that are in use or in exclusive mode. That takes some hundred MiB of their memory for a"
        " moment, and can make a job fail.",
    ),
    "python": Option(
        "gpufleet_verify_python",
        "The absolute path of the interpreter whose frameworks are checked. It runs as the user of the task.",
        type="path",
    ),
    "frameworks": Option(
        "gpufleet_verify_frameworks",
        "The frameworks that O(python) must have. By default, those that it has, and at least one.",
        type="list",
        default=[],
        choices=FRAMEWORKS,
    ),
    "search_paths": FACTS["search_paths"],
    **OF_THE_HOST,
}

# Of the playbook verify, and read on the controller.
VERIFY_REPORT = {
    "dir": Option("gpufleet_verify_report_dir", "Where the results go, as JSON and as JUnit XML.", type="path"),
}
