"""The facts of a Windows host, in the shape that every host's have, and its diagnosis."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict, replace
from typing import Any

from ...module_utils._catalog.catalog import Catalog
from ...module_utils._catalog.windows import for_windows, needs_zlib
from ...module_utils._diagnose.health import health_problems, not_checked
from ...module_utils._diagnose.model import ERROR, REBOOT, REINSTALL, SEVERITIES, WARNING, Problem, bus_ids, describe
from ...module_utils._diagnose.software import software_problems
from ...module_utils._plan.compatibility import driver_objection, runs_fully
from ...module_utils._probe.kernel.log_lines import KernelLog
from ...module_utils._probe.survey_model import DriverFacts, Survey, Usage
from ...module_utils._text import some
from .host import WindowsHost

INSTALL_DRIVER = "Install NVIDIA's driver for Windows, which this collection never does."
ZLIB_FIX = "Put the 64-bit zlibwapi.dll beside cuDNN's DLLs, or take cuDNN 8.9.4 or later."
_IN_DEVICE_MANAGER = (
    "Read the GPU's status in Device Manager, and restart the host. If it stays so, reinstall the driver."
)


def facts_of(host: WindowsHost, expected_gpus: int | None = None, with_usage: bool = False) -> dict[str, Any]:
    survey = _survey(host, expected_gpus)
    gpus = [replace(gpu, usage=(gpu.usage or Usage()) if with_usage else None) for gpu in survey.gpus]
    toolkits = [
        {"version": row.version, "path": home, "modulefile": None} for home, row in host.records("toolkit").items()
    ]
    return {
        "count": len(gpus),
        "nvswitch": False,
        "host": asdict(survey.system),
        "gpus": [{**asdict(gpu), "mig_devices": list(gpu.mig_devices)} for gpu in gpus],
        "other_gpus": [asdict(gpu) for gpu in survey.other_gpus],
        "driver": {**asdict(survey.driver), "bulletins": None},
        "container_toolkit": {"version": None, "bulletins": []},
        "toolkits": [asdict(toolkit) for toolkit in survey.toolkits],
        "cudnn": [{**asdict(copy), "version": ".".join(str(copy.version).split(".")[:3])} for copy in survey.cudnn],
        "libraries": [],
        "dcgm": {
            **dict.fromkeys(("version", "exporter_version", "exporter_address")),
            "cuda_majors": [],
            "stopped": [],
            "managed": False,
        },
        "record": {
            **dict.fromkeys(("driver_version", "driver_source", "loaded_parameters")),
            **dict.fromkeys(("container_toolkit_version", "slurm_gres")),
            **{name: [] for name in ("cudnn_packages", "module_parameters", "differences", "engines", "environments")},
            "toolkits": toolkits,
            "gpu_settings": [],
            "peermem": False,
        },
        "problems": [{**asdict(row), "gpus": list(row.gpus)} for row in diagnose(host, expected_gpus)],
        "not_checked": [row._asdict() for row in not_checked(survey)],
    }


def diagnose(host: WindowsHost, expected_gpus: int | None = None) -> list[Problem]:
    """The rules for Linux judge the GPUs, and what a toolkit or cuDNN supports. Those here know Windows' drivers."""
    survey = _survey(host, expected_gpus)
    of_gpus = (
        replace(row, fix=_IN_DEVICE_MANAGER) if row.code == "gpu_unavailable" else row
        for row in health_problems(survey)
    )
    of_software = software_problems(replace(survey, driver=DriverFacts()))
    problems = [*_driver(survey), *of_gpus, *_toolkits(survey), *of_software, *_files(host)]
    return sorted(problems, key=lambda problem: SEVERITIES.index(problem.severity))


def _survey(host: WindowsHost, expected_gpus: int | None) -> Survey:
    log = KernelLog(gap="Windows' event log is not read.")
    return replace(host.survey, health=host.survey.health._replace(expected_gpus=expected_gpus, log=log))


def _driver(survey: Survey) -> Iterator[Problem]:
    if without := [gpu for gpu in survey.gpus if gpu.kernel_driver != "nvidia"]:
        severity = ERROR if survey.driver.state == "absent" else WARNING
        message = f"No NVIDIA driver runs {describe(without)}."
        yield Problem("driver_absent", severity, message, INSTALL_DRIVER, gpus=bus_ids(without))
    if survey.driver.state == "unresponsive":
        message = f"Driver {survey.driver.installed_version} is installed, and nvidia-smi lists no GPU or hangs."
        yield Problem("driver_unresponsive", ERROR, message, _IN_DEVICE_MANAGER, REBOOT)


def _toolkits(survey: Survey) -> Iterator[Problem]:
    catalog, driver = for_windows(Catalog()), survey.driver.loaded_version or survey.driver.installed_version
    for toolkit in survey.toolkits:
        row = catalog.toolkit_row(toolkit.version) if toolkit.version else None
        if not row or not driver or runs_fully(driver, row):
            continue
        name, fix = f"CUDA {toolkit.version} in {toolkit.path}", f"Install driver {row.driver} or later."
        if driver_objection(driver, row):
            severity = ERROR if toolkit.default or len(survey.toolkits) == 1 else WARNING
            yield Problem("toolkit_needs_newer_driver", severity, f"{name} does not run on driver {driver}.", fix)
        else:
            message = f"{name} is newer than driver {driver}. PTX that is compiled at run time fails."
            yield Problem("toolkit_newer_than_driver", WARNING, message, fix)


def _files(host: WindowsHost) -> Iterator[Problem]:
    for owner, title in (("toolkit", "CUDA"), ("cudnn", "cuDNN")):
        for home, record in host.records(owner).items():
            if not record.is_whole:
                what = f"lacks {some(record.missing)}" if record.complete else "is half installed"
                fix = "Run the playbook gpufleet.nvidia.provision with the variables that installed it."
                message = f"{title} {record.version} in {home} {what}."
                yield Problem(f"{owner}_files_damaged", ERROR, message, fix, REINSTALL)
    for copy in host.copies:
        severity = ERROR if copy.is_ours or copy.cudnn.default else WARNING
        if copy.lacks and not copy.is_ours:
            message = f"cuDNN {copy.cudnn.version} in {copy.cudnn.path} lacks {some(copy.lacks)}."
            yield Problem("cudnn_files_damaged", severity, message, "Install a whole cuDNN there, with replace: true.")
        if needs_zlib(str(copy.cudnn.version)) and not copy.has_zlib:
            yield Problem("cudnn_needs_zlib", severity, lacks_zlib(str(copy.cudnn.version), copy.cudnn.path), ZLIB_FIX)


def lacks_zlib(version: str, folder: str) -> str:
    return f"cuDNN {version} in {folder} needs a 64-bit zlibwapi.dll, and Windows finds none, or another first."
