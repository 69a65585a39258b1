"""Settings that are nested under the name of their role."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._variable_names import refuse_misspelt_variables


@pytest.mark.parametrize(
    ("role", "key"), [("nvidia_gpu_settings", "mig"), ("nvidia_dcgm", "exporter"), ("slurm_gres", "path")]
)
def test_they_are_refused_unless_the_mapping_is_the_users_own(role, key):
    for own in ({key: "x", "changed": False}, {"colour": "red"}, "gpu:4"):
        refuse_misspelt_variables({role: own})
    with pytest.raises(Refusal) as refused:
        refuse_misspelt_variables({role: {key: "x"}})
    assert f"set {role}_{key}." in refused.value.fix
