"""A whole host from every source, for the facts."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from .._catalog.boards import NVLINKS
from .._catalog.packages import follows_driver_version
from .causes import with_causes
from .container_toolkit import container_toolkit_version
from .cuda.driver_files import read_driver_files
from .cuda.libraries import find_libraries, is_intact
from .cuda.software import read_evidence
from .cuda.software_search import find_software
from .damage.installed_files import read_files
from .failed_checks import PATH as FAILED_CHECKS
from .failed_checks import read_failed_checks, still_counts
from .gpu.gpus import add_answer, read_gpus
from .gpu.jetson import jetson_release, with_integrated_gpu
from .gpu.other_gpus import read_other_gpus
from .gpu.saved_settings import lost_settings
from .gpu.smi import ask_smi
from .health import HealthEvidence, add_surroundings, start_reading_log
from .host import read_without_software
from .kernel import driver_state
from .kernel.boot import read_boot
from .kernel.driver import own_library_version
from .kernel.fabric import read_fabric_manager
from .kernel.kernels import next_boot_kernel, read_module
from .kernel.log_lines import KernelLog
from .machine import Machine
from .model import Host
from .packages import traits_of
from .survey_model import DriverFacts, SoftwareEvidence, Survey, SystemFacts, Usage, known_fields, own_gpus


def survey_host(
    machine: Machine,
    subsets: Collection[str],
    search_paths: Sequence[str] = (),
    host: Host | None = None,
    expected_gpus: int | None = None,
    kernel_log: str | None = None,
    platform: str = "auto",
) -> Survey:
    """`host` is a reading just made. The subset `health` is `devices` without the GPUs' NVLink peers."""
    # nvidia-smi comes last, so that a hang costs no other fact.
    early = machine.with_half_the_time()
    host = host or read_without_software(early)
    if platform != "auto":
        host = replace(host, system=replace(host.system, platform=platform))
    thorough = "software" in subsets
    found = find_software(early, host.packages, search_paths=search_paths, environments=thorough)
    evidence = read_evidence(early, found, host.system.glibc) if thorough else SoftwareEvidence()
    survey = _without_smi(early, host)
    if survey.system.platform == "jetson":
        survey = _as_jetson(machine, survey)
    survey = replace(survey, toolkits=found.toolkits, cudnn=found.cudnn, software=evidence)
    libraries = find_libraries(early, host, found.toolkits)
    damaged = tuple(copy.path for copy in libraries if copy.managed and not is_intact(early, copy.path))
    survey = replace(survey, libraries=libraries, damaged_libraries=damaged)
    if subsets:
        version = survey.driver.library_version or survey.driver.loaded_version
        survey = replace(survey, driver_files=read_driver_files(early, found, version, host.packages))
    survey = _with_records(early, host, survey)
    if not {"devices", "health"}.isdisjoint(subsets):
        survey = replace(survey, health=HealthEvidence(expected_gpus=expected_gpus))
        survey = _with_health(machine, survey, kernel_log, nvlinks="devices" in subsets)
    survey = with_causes(machine, survey)
    gpus = tuple(replace(gpu, usage=(gpu.usage or Usage()) if "usage" in subsets else None) for gpu in survey.gpus)
    own = [gpu.pci_bus_id or gpu.uuid or "integrated" for gpu in own_gpus(gpus)]
    driver = driver_state.add_boot(survey.driver, gpus, survey.boot)
    failed_checks = tuple(row for row in survey.failed_checks if still_counts(machine, row, own, len(gpus)))
    return replace(survey, gpus=gpus, driver=driver, failed_checks=failed_checks)


def _with_records(machine: Machine, host: Host, survey: Survey) -> Survey:
    files, failed = read_files(machine, host, survey.toolkits, survey.cudnn), read_failed_checks(machine)
    if failed is None:
        files = replace(files, unreadable=(*files.unreadable, FAILED_CHECKS))
    return replace(survey, files=files, failed_checks=failed or (), traits=traits_of(machine, host.system))


def _without_smi(machine: Machine, host: Host) -> Survey:
    next_kernel, jetson = next_boot_kernel(machine), jetson_release(machine)
    system = SystemFacts(**known_fields(host.system), next_boot_kernel=next_kernel, jetson_release=jetson)
    on_disk = read_module(machine, system.kernel or "")
    fabric_manager = read_fabric_manager(machine, host.packages, host.nvswitch)
    return Survey(
        system=system,
        other_gpus=read_other_gpus(machine),
        nvswitch=host.nvswitch,
        container_toolkit_version=container_toolkit_version(host.packages),
        driver=DriverFacts(
            **known_fields(host.driver),
            module_version=on_disk.version if on_disk else None,
            library_version=own_library_version(machine, on_disk, host.packages),
            fabric_manager_version=fabric_manager.version,
            fabric_manager_running=fabric_manager.running,
        ),
        driver_packages=tuple(row for row in host.packages if follows_driver_version(row.name, row.version)),
        has_fabric_manager=fabric_manager.installed,
        boot=read_boot(machine, system, host.driver, on_disk, host.packages),
        gpus=read_gpus(machine, host.gpus),
    )


def _as_jetson(machine: Machine, survey: Survey) -> Survey:
    """Its driver is part of the system image, with version numbers of its own."""
    loaded = survey.driver.loaded_version
    state = "ready" if loaded or machine.exists("/sys/module/nvgpu") else "not_loaded"
    driver = DriverFacts(state=state, loaded_version=loaded, installed_version=loaded)
    gpus, container_toolkit = with_integrated_gpu(machine, survey.gpus), survey.container_toolkit_version
    return Survey(survey.system, gpus, survey.other_gpus, driver=driver, container_toolkit_version=container_toolkit)


def _may_ask(survey: Survey) -> bool:
    if survey.system.platform == "jetson":
        return False  # where it has an nvidia-smi at all, that knows next to nothing
    return survey.system.platform == "wsl2" or survey.driver.state != "not_loaded"


def _with_health(machine: Machine, survey: Survey, kernel_log: str | None, nvlinks: bool) -> Survey:
    has_log = kernel_log or survey.gpus or survey.driver.loaded_version
    wait_for_log = start_reading_log(machine, kernel_log) if has_log else KernelLog
    # As root, nvidia-smi would load a module that is installed. With none installed, it has nothing to load.
    if _may_ask(survey):
        survey = _with_smi(machine, survey, nvlinks)
        if survey.driver.state == "ready":
            survey = replace(survey, lost_settings=lost_settings(machine))
    narrow = [gpu.pci_bus_id for gpu in survey.gpus if (gpu.pcie_width or 0) < (gpu.pcie_max_width or 0)]
    health = add_surroundings(machine, survey.health, narrow, with_ports=bool(survey.gpus))
    return replace(survey, health=health._replace(log=wait_for_log()))


def _with_smi(machine: Machine, survey: Survey, nvlinks: bool) -> Survey:
    is_board = sum(gpu.pci_device_id in NVLINKS for gpu in survey.gpus) > 1
    answer = ask_smi(machine, [gpu.pci_bus_id for gpu in survey.gpus if gpu.pci_bus_id], nvlinks, is_board)
    if answer is None or answer.failure == "other_version":
        return replace(survey, lacks_smi=True, smi_failure=answer.failure if answer else None)
    driver = survey.driver
    if survey.system.platform == "wsl2":
        # Windows drives the GPU, and Linux driver packages have no part in it.
        driver = DriverFacts(source="windows")
    gpus = add_answer(machine, survey.gpus, answer)
    driver = driver_state.add_answer(machine, driver, gpus, answer)
    if driver.state == "mismatch" and survey.driver.state == "ready" and survey.driver_files.hide_the_drivers:
        driver = replace(driver, reboot_required=False)
    if driver.state == "hidden":
        gpus = tuple(
            replace(gpu, state=gpu.state or "hidden") if gpu.kernel_driver == "nvidia" else gpu for gpu in gpus
        )
    health = survey.health._replace(readings=dict(answer.log.readings))
    return replace(
        survey, gpus=gpus, driver=driver, smi_failure=answer.failure, faults=answer.log.faults, health=health
    )
