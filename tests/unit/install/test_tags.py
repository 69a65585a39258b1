"""What --tags and --skip-tags make of the plan of provision."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.action import nvidia_stack_info
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._tags import TAGS, skipped_parts

from tests.unit.actions import sent


@pytest.mark.parametrize(
    ("on_import", "run_tags", "skip_tags", "running"),
    [
        ("", "all", "", "driver toolkit cudnn container verify"),
        ("", "cudnn verify", "", "cudnn verify"),
        ("", "tagged", "nvidia_driver verify", "toolkit cudnn container"),
        ("gpu", "gpu cudnn", "verify", "driver toolkit cudnn container"),
        ("gpu", "login cudnn", "", "cudnn"),
        ("always", "login", "cudnn", "driver toolkit container verify"),
        ("never", "all cudnn", "", "cudnn"),
    ],
)
def test_a_part_runs_where_a_task_with_its_tag_would(on_import, run_tags, skip_tags, running):
    skipped = skipped_parts([*on_import.split(), *TAGS.values()], run_tags.split(), skip_tags.split())
    assert [
        part for part in ("driver", "toolkit", "cudnn", "container", "verify") if part not in skipped
    ] == running.split()


@pytest.fixture
def planned(monkeypatch):
    def arguments(*skip_tags, **variables):
        monkeypatch.setattr(nvidia_stack_info, "command_line_option", {"skip_tags": skip_tags}.get)
        return sent(nvidia_stack_info, {"from_variables": True}, **variables)

    return arguments


def test_the_module_is_not_asked_for_a_skipped_part(planned):
    assert {"container_toolkit", "verify"} <= set(planned(gpufleet_container_toolkit=True))
    arguments = planned("nvidia_driver", "nvidia_container_toolkit", "verify", gpufleet_container_toolkit=True)
    assert arguments["manage"] == ["toolkit", "cudnn"]
    assert not {"container_toolkit", "verify"} & set(arguments)


@pytest.mark.parametrize("variables", [{"cuda_toolkit_version": "none"}, {"cuda_toolkit_state": "absent"}])
def test_skipping_the_toolkit_brings_no_cudnn_that_a_whole_run_would_not(planned, variables):
    arguments = planned("cuda_toolkit", **variables)
    assert (arguments["toolkit_version"], arguments["toolkit_state"]) == ("none", "present")
    assert "toolkit" in arguments["manage"]
    assert planned("cuda_toolkit", cuda_toolkit_version="12.8")["manage"] == ["driver", "cudnn"]
