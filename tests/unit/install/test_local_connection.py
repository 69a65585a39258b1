"""The modules are told when their host is the controller, which Ansible does not reboot."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.action import nvidia_driver, nvidia_stack_info, nvidia_upgrade
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal

from tests.unit.actions import run_action
from tests.unit.upgrade.test_node import policy_of


@pytest.mark.parametrize(("transport", "is_local"), [("local", True), ("ssh", False)])
def test_only_a_local_connection_forbids_an_allowed_reboot(transport, is_local):
    planned, driver, upgrade = (
        run_action(plugin, {"from_variables": True}, {"gpufleet_allow_reboot": True}, transport=transport)
        for plugin in (nvidia_stack_info, nvidia_driver, nvidia_upgrade)
    )
    assert [planned["settings"]["allow_reboot"], upgrade["sent"]["allow_reboot"]] == [not is_local] * 2
    assert [result["sent"].get("local_connection", False) for result in (driver, upgrade)] == [is_local] * 2


def test_a_local_upgrade_is_not_advised_to_allow_a_reboot():
    with pytest.raises(Refusal, match="nvidia_driver_activate: next_boot") as refusal:
        policy_of(always_reboot=True, local_connection=True)
    assert "gpufleet_allow_reboot" not in str(refusal.value)
