"""The variables of NVIDIA's role and of DeepOps, and mistakes in ours."""

from pathlib import Path

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._legacy_variables import HONOURED
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._role_variables import (
    with_container_variables,
    with_role_variables,
)

OURS = {"driver_version": "auto", "persistence": True}


def arguments(ours=OURS, **variables):
    for step in (with_role_variables, with_container_variables):
        ours = step(ours, variables, lambda value: value)
    return ours


@pytest.mark.parametrize(
    ("name", "value", "options"),
    [
        ("branch", 535, {"driver_version": "535"}),
        ("branch", "", {}),
        ("ubuntu_branch", "570", {"by_family": {"ubuntu": {"driver_version": "570"}}}),
        ("rhel_branch", "570", {"by_family": {"el": {"driver_version": "570"}}}),
        ("package_version", "", {}),
        ("package_version", "535.104.05-0ubuntu0.22.04.1", {"driver_version": "535.104.05"}),
        ("package_version", "535.*", {"driver_version": "535"}),
        ("package_version", "580-open", {"driver_version": "580", "kernel_modules": "open"}),
        ("package_version", "535-dkms", {"driver_version": "535", "kernel_modules": "proprietary"}),
        ("package_state", "present", {}),
        ("persistence_mode_on", "no", {"persistence": False}),
        ("module_params", "options nvidia NVreg_X=1", {"module_parameters": "options nvidia NVreg_X=1"}),
        ("module_params", "", {}),
        ("ubuntu_install_from_cuda_repo", "yes", {"by_family": {"ubuntu": {"source": "nvidia"}}}),
        ("ubuntu_install_from_cuda_repo", False, {"by_family": {"ubuntu": {"source": "distro"}}}),
        ("ubuntu_use_open_kernel_modules", True, {"by_family": {"ubuntu": {"kernel_modules": "open"}}}),
        ("ubuntu_use_open_kernel_modules", False, {}),
        ("force_install", False, {}),
        ("skip_reboot", "yes", {}),
    ],
)
def test_translation(name, value, options):
    assert arguments(**{f"nvidia_driver_{name}": value}) == {**OURS, **options}


def test_the_more_exact_variable_wins_as_in_their_role():
    found = arguments(
        nvidia_driver_ubuntu_branch=570,
        nvidia_driver_package_version="580.95.05-1",
        nvidia_driver_ubuntu_packages_suffix="-server",
        nvidia_driver_ubuntu_install_from_cuda_repo=True,
    )
    assert (found["driver_version"], found["by_family"]) == ("580.95.05", {"ubuntu": {"source": "nvidia"}})


@pytest.mark.parametrize("version", ["595", "none", None, False])
def test_our_own_variable_wins(version):
    ours = {"driver_version": version}
    assert arguments(ours, nvidia_driver_branch=535, nvidia_driver_ubuntu_branch=570) == ours


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("nvidia_driver_ubuntu_cuda_repo_baseurl", "http://mirror", "use gpufleet_mirror"),
        ("nvidia_driver_module_file", "/etc/modprobe.d/x.conf", "use nvidia_driver_module_parameters"),
        ("nvidia_container_toolkit_package", "x", "use nvidia_container_toolkit_version"),
        ("nvidia_driver_verison", 580, "did you mean nvidia_driver_version?"),
        ("nvidia_driver_skip_rebot", True, "did you mean nvidia_driver_skip_reboot?"),
        ("cuda_toolkit_component", [], "did you mean cuda_toolkit_components?"),
        ("cudnn_versions", 9, "did you mean cudnn_version?"),
        ("nvidia_driver_skip_reboot", "ture", "true or false"),
        ("nvidia_driver_skip_reboot", "true ", "true or false"),
        ("nvidia_driver_package_state", "latest", "gpufleet.nvidia.upgrade"),
        ("nvidia_driver_package_state", "absent", "nvidia_driver_state"),
        ("nvidia_driver_package_version", "latest-dkms", "nvidia_driver_version"),
        ("nvidia_driver_branch", "newest", "not a version"),
        ("nvidia_driver_force_install", True, "gpufleet_assume_gpus"),
        ("nvidia_driver_ubuntu_packages_suffix", "", "nvidia_driver_source"),
        ("cuda_toolkit_add_profile_script", "no", "Remove it"),
        ("gpufleet_container_toolkit", "ture", "true or false"),
    ],
)
def test_refusals(name, value, words):
    with pytest.raises(Refusal) as refusal:
        arguments(**{name: value})
    assert name in refusal.value.cause and words in str(refusal.value)


def test_all_unknown_names_come_at_once():
    with pytest.raises(Refusal, match="cudnn_vresion, nvidia_driver_ubuntu_packages"):
        arguments(nvidia_driver_ubuntu_packages=[], cudnn_vresion=9)


def test_other_variables_are_not_even_read():
    def template(value):
        assert value != "{{ undefined }}"
        return value

    theirs = dict.fromkeys(("cuda_version", "epel_package", "nvidia_dgx_x", "old_nvidia_driver_key"), "{{ undefined }}")
    assert with_role_variables(OURS, theirs, template) == OURS


def test_the_container_toolkit_is_planned_on_request():
    asked = {"nvidia_container_toolkit_allow_restart": True, "nvidia_container_toolkit_restart_docker": True}
    assert arguments(**asked) == OURS
    assert arguments(**asked, gpufleet_container_toolkit="yes")["container_toolkit"] == {"allow_restart": True}
    assert arguments(nvidia_container_toolkit_state="absent")["container_toolkit"] == {"state": "absent"}
    assert arguments({"manage": ["container"]}) == {"manage": [], "container_toolkit": {}}
    assert arguments({"manage": ["driver"]}, gpufleet_container_toolkit=True) == {"manage": ["driver"]}


def test_deepops_can_forbid_and_cannot_permit():
    def options(**theirs):
        named = {f"nvidia_container_toolkit_{name}": value for name, value in theirs.items()}
        return arguments(gpufleet_container_toolkit=True, **named)["container_toolkit"]

    assert options(restart_docker=True) == {}
    assert options(restart_docker="no", allow_restart=True) == {"allow_restart": False}
    assert options(configure_docker=False) == {"runtimes": ["!docker"]}


def test_the_page_names_every_variable_that_works():
    page = (Path(__file__).parents[3] / "docs/migrating.md").read_text()
    assert [name for name in HONOURED if f"`{name}`" not in page] == []
