"""Every variable, saved or typed as people do it, gives what it gives from a clean YAML file."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variables import KNOWN

from .fleet import ROOT, Run, tool

# Away from their defaults where that shows in check mode.
CHOSEN = {
    "nvidia_driver_version": "580",
    "nvidia_driver_kernel_modules": "proprietary",
    "nvidia_driver_source": "nvidia",
    "nvidia_driver_compute_only": True,
    "nvidia_driver_module_parameters": {"nvidia": {"NVreg_EnableGpuFirmware": 0}, "nvidia-drm": {"modeset": 1}},
    "nvidia_driver_peermem": True,
    "cuda_toolkit_version": ["13.0", {"version": "12.4", "prefix": "/opt/cuda 12", "components": ["runtime"]}],
    "cuda_toolkit_components": ["compiler", "runtime"],
    "cuda_toolkit_modulefiles": "/opt/modulefiles",
    "cudnn_version": {"13": "9.14", "12": "9.10"},
    "cudnn_components": ["runtime", "static"],
    "nvidia_container_toolkit_version": "1.17.8",
    "nvidia_container_toolkit_runtimes": ["podman", "!docker"],
    "gpufleet_add_repository": True,
    "gpufleet_allow_reboot": True,
    "gpufleet_assume_gpus": ["A100", "H100"],
    "gpufleet_bundle_dir": "site bundle",
    "gpufleet_bundle_for": [{"os": "ubuntu 24.04"}],
    "gpufleet_bundle_packages": ["dkms", "gcc"],
    "gpufleet_bundle_stacks": [{"cuda_toolkit_version": "12.9", "cudnn_version": "9.10"}],
    "gpufleet_cache_dir": "/srv/cache",
    "gpufleet_catalog": {"drivers": [{"branch": 630, "supported": True, "long_term": False}]},
    "gpufleet_conda_channel": "conda-forge",
    "gpufleet_container_toolkit": True,
    "gpufleet_facts_search_paths": ["/srv/a", "/srv/b"],
    "gpufleet_facts_timeout": 120,
    "gpufleet_framework": [],
    "gpufleet_groups": {"one_gpu": "count == `1`"},
    "gpufleet_lock_timeout": 5,
    "gpufleet_no_proxy": ["127.0.0.1", "localhost"],
    "gpufleet_platform": "linux",
    "gpufleet_reboot_timeout": 60,
    "gpufleet_report_dir": "our report",
    "gpufleet_report_fail_on": "never",
    "gpufleet_report_formats": ["json", "csv"],
    "gpufleet_report_groups": ["gpu"],
    "gpufleet_report_title": "GPU \u96c6\u7fa4",
    "gpufleet_retries": 1,
    "gpufleet_upgrade_accept": ["no_way_back", "unverified"],
    "gpufleet_upgrade_drain_timeout": 60,
    "gpufleet_upgrade_max_failures": "10%",
    "gpufleet_upgrade_scheduler": "none",
    "gpufleet_upgrade_services": ["a.service", "b"],
    "gpufleet_verify_checks": ["toolkit", "cudnn"],
    "gpufleet_verify_frameworks": [],
    "gpufleet_verify_skip": ["toolkit"],
    "gpufleet_verify_timeout": 90.5,
    "gpufleet_where": "count >= `1` && host.distribution == 'ubuntu'",
    **dict.fromkeys(
        ("nvidia_driver_state", "cuda_toolkit_state", "cudnn_state", "nvidia_container_toolkit_state"), "present"
    ),
}
# As text, every one of these would be true to Python and to Jinja.
OFF = """
    nvidia_driver_prebuilt nvidia_driver_fabric_manager nvidia_driver_persistence nvidia_driver_device_nodes
    nvidia_driver_allow_replace nvidia_driver_take_over cuda_toolkit_compat nvidia_container_toolkit_allow_restart
    nvidia_container_toolkit_set_as_default_runtime gpufleet_bundle gpufleet_bundle_present gpufleet_proxy
    gpufleet_report_cached gpufleet_uninstall_others gpufleet_upgrade_always_reboot gpufleet_upgrade_evict_daemonsets
    gpufleet_upgrade_kill gpufleet_upgrade_rollback gpufleet_upgrade_unlock gpufleet_verify_use_busy_gpus
"""
EMPTY = """
    nvidia_driver_src nvidia_driver_checksum nvidia_driver_kernel nvidia_driver_signing_key
    nvidia_driver_signing_certificate gpufleet_bundle_tar gpufleet_ca_path gpufleet_conda_executable
    gpufleet_upgrade_drain_tasks gpufleet_upgrade_resume_tasks gpufleet_upgrade_node_name
    gpufleet_upgrade_scheduler_command gpufleet_upgrade_scheduler_host gpufleet_verify_python
"""
VARIABLES = {**CHOSEN, **dict.fromkeys(OFF.split(), False), **dict.fromkeys(EMPTY.split(), "")}
ONLY_WITH_E = {"gpufleet_hosts": ["gpu", "node"], "gpufleet_serial": [1, "50%"]}
OF_THE_LAB = ("gpufleet_mirror", "gpufleet_repo_key_fingerprint")
PLAYBOOKS = ("group", "report", "verify", "plan", "provision", "upgrade", "uninstall", "bundle")


def typed(value, words=("no", "yes")):
    if isinstance(value, (list, dict)):
        return yaml.safe_dump(value, default_flow_style=True, width=10**6).strip()
    return words[value] if isinstance(value, bool) else str(value)


def clean_yaml(folder, variables):
    (folder / "group_vars/gpu.yml").write_text(yaml.safe_dump(variables, sort_keys=False))
    return ["-e", json.dumps(ONLY_WITH_E)]


def yaml_from_windows(folder, variables):
    """With a byte-order mark and CRLF, booleans in quotes, and numbers without."""
    texts = {
        name: typed(value, ("False", "Y")) if isinstance(value, bool) else value for name, value in variables.items()
    }
    text = re.sub(r"'(580|13\.0|12\.4|13|12)'", r"\1", yaml.safe_dump(texts, allow_unicode=True, sort_keys=False))
    (folder / "group_vars/gpu.yml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    return ["-e", json.dumps(ONLY_WITH_E)]


def ini_from_windows(folder, variables):
    lines = [f"{name} = {typed(value, ('false', 'true'))}" for name, value in variables.items()]
    (folder / "hosts.ini").write_text("\n".join(["[gpu]", "node", "[gpu:vars]", *lines, ""]), "utf-8", newline="\r\n")
    return ["-e", "gpufleet_hosts=gpu,node gpufleet_serial=1,50%"]


def key_value(folder, variables):
    pairs = (f'--extra-vars={name}="{typed(value)}"' for name, value in {**variables, **ONLY_WITH_E}.items())
    return [re.sub(r"'([0-9.]+)'", r"\1", pair) for pair in pairs]  # nobody quotes a version there


def test_no_variable_is_left_out():
    of_roles = {name for path in ROOT.glob("roles/*/defaults/main.yml") for name in yaml.safe_load(path.read_text())}
    assert {*VARIABLES, *ONLY_WITH_E, *OF_THE_LAB} == {*KNOWN, *of_roles}


@pytest.mark.slow
def test_every_playbook_says_the_same(fleet, tmp_path):
    host = fleet.start("node", gpus=["a100"])
    host.run("mkdir -p /srv/b/cuda/bin; cd /srv/b/cuda; echo 'CUDA Version 11.8.0' >version.txt; touch bin/nvcc")
    inventory = yaml.safe_load(fleet.lab.inventory.read_text())
    variables = {**VARIABLES, **{name: inventory["all"]["vars"].pop(name) for name in OF_THE_LAB}}
    (tmp_path / "lab.yml").write_text(yaml.safe_dump(inventory))

    def said(save):
        folder = tmp_path / save.__name__
        (folder / "group_vars").mkdir(parents=True)
        (folder / "hosts.ini").write_text("[gpu]\nnode\n")
        arguments = ["-i", tmp_path / "lab.yml", "-i", "hosts.ini", "--check", "--diff", *save(folder, variables)]
        run = Run(tool("ansible-playbook", *arguments, *(f"gpufleet.nvidia.{name}" for name in PLAYBOOKS), cwd=folder))
        (folder / "output").write_text(run.output)
        return run.succeeded().output.replace(str(folder), "")

    ways = (clean_yaml, key_value, ini_from_windows, yaml_from_windows)
    with ThreadPoolExecutor() as pool:
        clean, *others = pool.map(said, ways)
    for shown in ("one_gpu", "11.8", "proprietary", "/opt/cuda 12", "9.10", "libcudnn9-static", "modeset=1", "1.17.8"):
        assert shown in clean
    for save, output in zip(ways[1:], others):
        assert output.splitlines() == clean.splitlines(), save.__name__
