import pytest
from ansible.errors import AnsibleFilterError
from ansible_collections.gpufleet.nvidia.plugins.filter.gpu_groups import gpu_groups
from ansible_collections.gpufleet.nvidia.plugins.filter.require_hosts import require_hosts
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._groups import is_generated

from tests.unit.report.sample import facts, no_gpu, problem

GROUPS = {"all": ["a1", "a2", "b1"], "ungrouped": [], "a": ["a1", "a2"], "b": ["b1"], "empty": []}


def test_a_healthy_host():
    assert gpu_groups(facts()) == [
        *("gpu_arch_hopper", "gpu_count_8", "gpu_cuda_13_0", "gpu_cudnn_9", "gpu_driver_580"),
        *("gpu_healthy", "gpu_model_h100", "gpu_nvswitch", "gpu_present", "gpu_state_ready"),
    ]


def test_a_sick_host_is_in_the_group_of_its_loaded_driver():
    groups = gpu_groups(facts(problems=[problem()], installed_version="595.112.07", reboot_required=True))
    assert {"gpu_unhealthy", "gpu_problem_driver_mismatch", "gpu_reboot_required", "gpu_driver_580"} <= set(groups)
    assert not {"gpu_healthy", "gpu_driver_595"} & set(groups)
    assert all(map(is_generated, groups))


def test_an_info_is_not_ill_health():
    assert "gpu_healthy" in gpu_groups(facts(problems=[problem("info")]))


def test_no_gpu_is_not_the_same_as_no_facts():
    assert (gpu_groups(no_gpu()), gpu_groups(None)) == (["gpu_none"], ["gpu_unknown"])


@pytest.mark.parametrize(("name", "group"), [("<b>{{ x }}</b> é", "gpu_model_b_x_b"), (None, "gpu_model_2330")])
def test_any_gpu_gives_a_valid_group_name(name, group):
    found = facts(count=1)
    found["gpus"][0]["name"] = name
    assert group in gpu_groups(found)


def test_own_groups():
    groups = gpu_groups(facts(), {"big": "count >= `8`", "small": "count < `8`"})
    assert "big" in groups
    assert "small" not in groups


@pytest.mark.parametrize(
    ("own", "message"),
    [
        ({"big-ones": "count"}, "letters, digits and underscores"),
        ({"all": "count"}, "neither all nor ungrouped"),
        ({"big": None}, "gpufleet_groups.big is not text"),
        (["count"], "not a mapping"),
    ],
)
def test_bad_own_groups_are_refused_even_without_facts(own, message):
    with pytest.raises(AnsibleFilterError, match=message):
        gpu_groups(None, own)


@pytest.mark.parametrize("pattern", ["all", "a", "a*:!a1", "a1, b1", "~b[0-9]", "a[0]", ["a", "b1"], "localhost"])
def test_a_pattern_that_matches_is_passed_on(pattern):
    assert require_hosts(pattern, GROUPS) == pattern


@pytest.mark.parametrize("pattern", ["c", "empty", "a:&b", "a[7]", "", None, [], True])
def test_a_pattern_that_matches_nothing_is_refused(pattern):
    with pytest.raises(AnsibleFilterError, match="gpufleet_hosts"):
        require_hosts(pattern, GROUPS)
