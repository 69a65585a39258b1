"""Runs an action plugin up to the point where its module would go to a host."""

from types import SimpleNamespace
from unittest.mock import MagicMock


def run_action(plugin, task_options, variables, template=lambda value: value, transport="ssh"):
    """Its result. The stand-in for the module returns the arguments that it was sent as `sent`."""
    task = MagicMock(args=task_options, async_val=0, check_mode=False)
    connection = MagicMock(transport=transport, _shell=SimpleNamespace(tmpdir=None))
    action = plugin.ActionModule(task, connection, None, None, SimpleNamespace(template=template), None)
    action._execute_module = lambda module_args, **more: {"sent": module_args}
    return action.run(task_vars={"inventory_hostname": "gpu01", **variables})


def sent(plugin, task_options, **variables):
    result = run_action(plugin, task_options, variables)
    assert "sent" in result, result["msg"]
    return result["sent"]
