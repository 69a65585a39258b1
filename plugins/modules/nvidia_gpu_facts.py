#!/usr/bin/python
# Copyright: The gpufleet.nvidia contributors
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

from __future__ import annotations

DOCUMENTATION = r"""
module: nvidia_gpu_facts
short_description: Gather facts about NVIDIA GPUs, the driver, CUDA toolkits and cuDNN
version_added: 0.1.0
description:
  - Reports the GPUs of a host, what runs on them, what is broken and what will break at the next boot.
  - Needs neither root nor a driver, installs nothing and never loads a kernel module.
  - A host with no GPU or a sick one is a normal result. The facts have the same keys on every host; unknown is null.
author: The gpufleet.nvidia contributors (!UNKNOWN)
extends_documentation_fragment:
  - gpufleet.nvidia._attributes
  - gpufleet.nvidia._options.facts
attributes:
  platform:
    details: Windows is tested under Wine only. The manual's page on Windows says what differs.
    platforms: [posix, windows]
  diff_mode:
    support: N/A
    details: Nothing is ever changed.
  facts:
    description: Returns facts, which Ansible adds to the host's.
    support: full
"""

EXAMPLES = r"""
- name: Read the GPUs
  gpufleet.nvidia.nvidia_gpu_facts:

- name: Stop where GPU work would fail
  ansible.builtin.assert:
    that: ansible_facts['nvidia_gpu']['problems'] | selectattr('severity', 'eq', 'error') | list | length == 0
    fail_msg: "{{ ansible_facts['nvidia_gpu']['problems'] }}"

- name: Add utilisation, and the toolkits of a site's software tree
  gpufleet.nvidia.nvidia_gpu_facts:
    gather_subset: [usage]
    search_paths: [/public/software]

- name: Read a host without waiting for nvidia-smi
  gpufleet.nvidia.nvidia_gpu_facts:
    gather_subset: [min]
"""

RETURN = r"""
ansible_facts:
  description: The facts.
  returned: always
  type: dict
  contains:
    nvidia_gpu:
      description: Has the same keys on every host. Unknown is null, and versions are strings.
      type: dict
      contains:
        count: {type: int, description: NVIDIA GPUs on the PCI bus or known to the driver.}
        nvswitch: {type: bool, description: Whether the host has NVSwitches and so needs Fabric Manager.}
        host:
          description: The system.
          type: dict
          contains:
            distribution: {type: str, description: C(ID) of os-release., sample: ubuntu}
            release: {type: str, description: C(VERSION_ID) of os-release., sample: "24.04"}
            base_codename:
              type: str
              description: Of the Ubuntu or Debian release that it is built on, or else its own.
              sample: noble
            architecture: {type: str, description: The CPU's architecture., sample: x86_64}
            glibc: {type: str, description: By its package or else the system's usual one., sample: "2.39"}
            kernel: {type: str, description: The running kernel.}
            next_boot_kernel: {type: str, description: The kernel that the next boot starts.}
            platform: {type: str, description: "V(linux), V(container), V(wsl2), V(jetson) or V(windows)."}
            jetson_release: {type: str, description: The Jetson Linux release., sample: 36.4.3}
            secure_boot: {type: bool, description: Whether Secure Boot is on.}
            dkms_key_enrolled: {type: bool, description: Under Secure Boot - whether it trusts what DKMS signs.}
            driver_owner:
              type: str
              description: V(dgx), V(pop), V(vgpu) or V(gpu_operator) where the driver is not this collection's.
        gpus:
          description: NVIDIA GPUs, ordered by bus id.
          type: list
          elements: dict
          contains:
            pci_bus_id: {type: str, description: As sysfs writes it., sample: "0000:18:00.0"}
            pci_device_id: {type: str, description: Four hexadecimal digits., sample: "2330"}
            name: {type: str, description: The driver's name for it or else the catalog's.}
            uuid: {type: str, description: The GPU's UUID.}
            serial: {type: str, description: The board's serial number.}
            vbios_version: {type: str, description: The video BIOS.}
            architecture: {type: str, description: In lower case., sample: hopper}
            compute_capability: {type: str, description: Known without a driver too., sample: "9.0"}
            memory_total_mib: {type: int, description: Null where the GPU shares the system's memory.}
            kernel_driver: {type: str, description: "What is bound, such as V(nvidia), V(nouveau) or V(vfio-pci)."}
            minor_number: {type: int, description: The N of C(/dev/nvidiaN).}
            device_file: {type: str, description: The path that the driver gives the GPU., sample: /dev/nvidia0}
            numa_node: {type: int, description: The nearest NUMA node.}
            local_cpus: {type: str, description: The nearest logical CPUs., sample: "0-55,112-167"}
            nearest_nics:
              description: The nearest network adapter, or all that are equally near. Where the host has RDMA adapters,
                only those count. Each has C(pci_bus_id), C(interfaces), C(rdma_device) and C(distance), which from near
                to far is V(PIX), V(PXB), V(PHB), V(NODE) or V(SYS).
              type: list
              elements: dict
            state:
              description: V(ready), V(lost) (off the bus), V(hidden) (from this login) or V(unavailable) (the driver
                answers but does not list it). Null where the driver was not asked or gave no answer.
              type: str
            persistence_mode: {type: str, description: V(enabled) or V(disabled).}
            virtualization: {type: str, description: "V(none), V(passthrough), V(vgpu) (a guest) or V(vgpu_host)."}
            ecc_mode: {type: str, description: V(enabled) or V(disabled).}
            compute_mode: {type: str, description: "V(default), V(exclusive_process) or V(prohibited)."}
            power_limit_w: {type: float, description: The power limit in force.}
            pcie_max_generation: {type: int, description: The best that GPU and slot can do together.}
            pcie_width: {type: int, description: Lanes in use.}
            pcie_max_width: {type: int, description: Lanes possible.}
            nvlink_active: {type: int, description: NVLinks that are up.}
            nvlink_inactive: {type: int, description: NVLinks that are down or not connected.}
            nvlink_peers:
              description: The bus id of each GPU of this host that NVLink joins it to, with the number of links.
              type: dict
              sample: {"0000:2a:00.0": 18}
            fabric_state: {type: str, description: "V(completed), V(in_progress) or V(not_started)."}
            fabric_status: {type: str, description: V(success) or the driver's error.}
            mig_mode: {type: str, description: V(enabled) or V(disabled). Null where the GPU has no MIG.}
            mig_devices:
              description: Each has C(index), C(profile), C(uuid), C(gpu_instance_id), C(compute_instance_id) and
                C(memory_total_mib).
              type: list
              elements: dict
            usage:
              description: Null without the V(usage) subset. Has C(gpu_percent), C(memory_percent) (time spent on memory
                access), C(memory_used_mib), C(temperature_c), C(power_draw_w) and C(pcie_generation).
              type: dict
        other_gpus:
          description: GPUs of other vendors, which are never counted. Each has C(vendor), C(name), C(pci_bus_id),
            C(pci_vendor_id), C(pci_device_id) and C(kernel_driver).
          type: list
          elements: dict
        driver:
          description: NVIDIA's driver.
          type: dict
          contains:
            state:
              description: V(absent), V(not_loaded), V(ready), V(mismatch), V(unresponsive) or V(hidden).
              type: str
            loaded_version: {type: str, description: The module in the running kernel., sample: 580.95.05}
            installed_version: {type: str, description: "The libraries', else the packages', else the module's."}
            module_version: {type: str, description: The module on disk for the running kernel.}
            library_version: {type: str, description: The libraries on disk.}
            kernel_modules: {type: str, description: V(open) or V(proprietary).}
            source: {type: str, description: "V(nvidia), V(distro), V(runfile) or, on WSL2 and Windows, V(windows)."}
            max_cuda_version: {type: str, description: The newest CUDA that the driver runs. Not an installed toolkit.}
            reboot_required: {type: bool, description: Whether a reboot is due and would help.}
            next_boot_ok: {type: bool, description: Whether the next boot finds a module that fits the libraries.}
            fabric_manager_version: {type: str, description: The driver version that Fabric Manager is built for.}
            fabric_manager_running: {type: bool, description: Null without NVSwitches.}
            bulletins:
              description: The security bulletins that the loaded version, or else the installed one, is open to, oldest
                first. Null on Jetson, WSL2, Windows and a vGPU hypervisor, whose releases have other numbers.
              type: list
              elements: dict
              contains:
                id: {type: str, description: NVIDIA's number for it., sample: "5861"}
                date: {type: str, description: The day it was published., sample: "2026-09-30"}
                cvss: {type: float, description: Its highest score for this product on Linux., sample: 7.8}
                fixed_in: {type: str, description: The first fixed release of this branch. Null if it has none.}
        container_toolkit:
          description: NVIDIA's container toolkit, as far as packages have installed it.
          type: dict
          contains:
            version: {type: str, description: That of its oldest package., sample: 1.17.8}
            bulletins: {type: list, elements: dict, description: With the same keys as the driver's.}
        toolkits:
          description: CUDA toolkits, oldest first.
          type: list
          elements: dict
          contains:
            version: {type: str, description: The release or failing that its series., sample: 13.0.2}
            path: {type: str, description: Its home., sample: /usr/local/cuda-13.0}
            method:
              description: V(package), V(distro), V(runfile), V(conda), V(archive) or, on Windows, V(installer).
              type: str
            default: {type: bool, description: Whether C(/usr/local/cuda) is this one or else a login shell's nvcc.}
            nvcc: {type: str, description: The compiler. Null where only the libraries are installed.}
            managed: {type: bool, description: Whether this collection installed it.}
            system_wide:
              description: Whether it is the host's own, which a plan may keep. False for a conda environment, and for a
                toolkit that only a search path or the install record leads to.
              type: bool
            max_gcc: {type: int, description: The newest gcc that its nvcc accepts.}
        cudnn:
          description: Copies of cuDNN, ordered by path.
          type: list
          elements: dict
          contains:
            version: {type: str, description: Up to three numbers., sample: 9.14.0}
            path: {type: str, description: The directory of the libraries.}
            cuda_major: {type: int, description: The CUDA that it is built for.}
            method: {type: str, description: "V(package), V(conda), V(pip), V(archive) or V(installer)."}
            headers: {type: bool, description: Whether its headers are installed.}
            default: {type: bool, description: Whether the loader takes this copy. One of each major version can be.}
        libraries:
          description: NCCL and its like, from packages or as this collection has put them into a toolkit.
          type: list
          elements: dict
          contains:
            name: {type: str, description: As in C(cuda_libraries)., sample: nccl}
            version: {type: str, description: That of its package or archive., sample: 2.28.3}
            cuda_major: {type: int, description: The CUDA that it is built for.}
            path: {type: str, description: The file that programs load.}
            method: {type: str, description: V(package) or V(archive).}
            managed: {type: bool, description: Whether this collection has installed it or holds it.}
        dcgm:
          description: DCGM, as far as packages have installed it.
          type: dict
          contains:
            version: {type: str, description: Null without it., sample: 4.7.0}
            cuda_majors: {type: list, elements: int, description: Those whose builds are installed.}
            managed: {type: bool, description: Whether this collection has installed it.}
            stopped: {type: list, elements: str, description: Its units that do not run.}
            exporter_version: {type: str, description: Null without the exporter.}
            exporter_address: {type: str, description: The one that this collection has set., sample: "127.0.0.1:9400"}
        record:
          description: What this collection has installed, by its install record. The report finds drift from it.
          type: dict
          contains:
            driver_version: {type: str, description: The driver that it installed.}
            driver_source: {type: str, description: Where that came from.}
            toolkits:
              description: Each has C(version), C(path) and C(modulefile).
              type: list
              elements: dict
            cudnn_packages: {type: list, elements: dict, description: Each has C(version) and C(cuda_major).}
            container_toolkit_version: {type: str, description: The container toolkit that it installed.}
            engines:
              description: Docker, and a containerd with its CRI plugin. Empty without the container toolkit.
              type: list
              elements: dict
              contains:
                name: {type: str, description: V(docker) or V(containerd).}
                config: {type: str, description: The path of its settings.}
                configured: {type: bool, description: Whether this collection added the C(nvidia) runtime.}
                has_runtime: {type: bool, description: Whether its settings have that. Null if they cannot be read.}
                is_default: {type: bool, description: Whether they make it the default. Null likewise.}
                restart_required: {type: bool, description: Whether it still runs with the settings from before.}
            environments:
              description: Each has C(path), C(python), C(requirements), C(builds), C(packages) and C(changes).
              type: list
              elements: dict
            peermem: {type: bool, description: Whether it has set C(nvidia-peermem) to load at boot.}
            module_parameters: {type: list, elements: str, description: The lines of its file in C(modprobe.d).}
            loaded_parameters:
              description: The text of C(/proc/driver/nvidia/params). Null unless it has set a parameter.
              type: str
            gpu_settings:
              description: What each GPU gets at boot. Each has C(pci_bus_id), C(values) and C(mig_devices).
              type: list
              elements: dict
            slurm_gres:
              description:
                - Null unless it has written C(gres.conf). Has C(node_name), C(path), C(devices), and C(gres) for
                  C(slurm.conf).
                - C(lines) is V(ok), V(changed) or V(missing), and C(agrees) says whether C(slurm.conf) has the same
                  GPUs. Both are null where the files cannot be read.
              type: dict
            differences:
              description: Where the host is no longer as recorded.
              type: list
              elements: dict
              contains:
                kind:
                  description: V(version), V(gone), V(hold), V(missing), V(changed), V(not_loaded), V(pinned),
                    V(unreadable), or V(closed) for a file that this user may not read.
                  type: str
                component: {type: str, description: The part that it belongs to.}
                subject: {type: str, description: "A package, a path or a kernel module."}
                recorded: {type: str, description: The version that was installed.}
                found: {type: str, description: The version that is there now.}
        problems:
          description: The worst first. Empty on a healthy host.
          type: list
          elements: dict
          contains:
            code: {type: str, description: A stable name., sample: driver_mismatch}
            severity: {type: str, description: "V(error), V(warning) or V(info)."}
            message: {type: str, description: What is wrong.}
            fix: {type: str, description: What to do about it.}
            cure:
              type: str
              description: The least that cures it on this host.
              choices: [nothing, reinstall, restart, reset, reboot, hardware, person]
            gpus: {type: list, elements: str, description: The bus ids of the GPUs that it is about.}
        not_checked:
          description: The checks of M(gpufleet.nvidia.nvidia_gpu_health) whose readings are missing, such as the
            kernel's log without root. Each has C(check) and C(reason).
          type: list
          elements: dict
"""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from ansible.module_utils.basic import AnsibleModule

from ..module_utils import _require_python  # noqa: F401  pylint: disable=unused-import
from ..module_utils._catalog.bulletins import BULLETINS, Bulletin
from ..module_utils._diagnose.bulletins import add_bulletins
from ..module_utils._diagnose.health import not_checked
from ..module_utils._diagnose.problems import diagnose
from ..module_utils._errors import Refusal
from ..module_utils._options.option import argument_spec
from ..module_utils._options.tables.facts import DEFAULT_SUBSETS, FACTS, SUBSETS, read_expected_gpus, read_timeout
from ..module_utils._probe.dcgm import read_dcgm
from ..module_utils._probe.gpu.locality import add_locality
from ..module_utils._probe.host import read_without_software
from ..module_utils._probe.machine import Machine
from ..module_utils._probe.record_facts import read_record_facts
from ..module_utils._probe.survey import survey_host


def chosen_subsets(words: Sequence[str]) -> set[str]:
    chosen = set() if {"min", "!all"} & set(words) else set(DEFAULT_SUBSETS)
    chosen |= {name for name in SUBSETS if name in words or "all" in words}
    if "usage" in words:
        chosen.add("devices")
    return {name for name in chosen if f"!{name}" not in words}


def gather(
    machine: Machine,
    words: Sequence[str] = (),
    search_paths: Sequence[str] = (),
    expected_gpus: int | None = None,
    platform: str = "auto",
    bulletins: Sequence[Bulletin] = BULLETINS,
) -> dict[str, Any]:
    host = read_without_software(machine.with_half_the_time())
    survey = survey_host(machine, chosen_subsets(words), search_paths, host, expected_gpus, platform=platform)
    facts = {
        "count": len(survey.gpus),
        "nvswitch": survey.nvswitch,
        "host": asdict(survey.system),
        "gpus": [{**asdict(gpu), "mig_devices": list(gpu.mig_devices)} for gpu in add_locality(machine, survey.gpus)],
        "other_gpus": [asdict(gpu) for gpu in survey.other_gpus],
        "driver": asdict(survey.driver),
        "container_toolkit": {"version": survey.container_toolkit_version},
        "toolkits": [asdict(toolkit) for toolkit in survey.toolkits],
        "cudnn": [asdict(copy) for copy in survey.cudnn],
        "libraries": [copy._asdict() for copy in survey.libraries],
        "dcgm": read_dcgm(machine, host.packages),
        "record": read_record_facts(machine, host),
        "problems": [{**asdict(problem), "gpus": list(problem.gpus)} for problem in diagnose(survey)],
        "not_checked": [row._asdict() for row in not_checked(survey)],
    }
    add_bulletins(facts, bulletins)
    return facts


def main() -> None:
    module = AnsibleModule(argument_spec(FACTS), supports_check_mode=True)
    params = module.params
    try:
        machine = Machine(timeout=read_timeout(params["timeout"]))
        expected_gpus = read_expected_gpus(params["expected_gpus"])
    except Refusal as refusal:
        module.fail_json(msg=str(refusal))
    bulletins = [Bulletin(**row) for row in params["bulletins"] or ()] or BULLETINS
    facts = gather(
        machine,
        params["gather_subset"] or (),
        params["search_paths"] or (),
        expected_gpus,
        params["platform"],
        bulletins,
    )
    module.exit_json(changed=False, ansible_facts={"nvidia_gpu": facts})


if __name__ == "__main__":
    main()
