"""Does the work of a module for a Windows host. No other host's run imports this folder."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator

from ...module_utils._errors import Refusal
from ...module_utils._options.option import Table, argument_spec
from ...module_utils._options.parsing import AUTO
from ...module_utils._options.placement import SEEN
from ...module_utils._options.tables.add_ons import ADD_ONS
from ...module_utils._options.tables.cudnn import ONE_CUDNN
from ...module_utils._options.tables.facts import FACTS, read_expected_gpus, read_timeout
from ...module_utils._options.tables.install import INSTALL, PLANNED
from ...module_utils._options.tables.stack import PLAN
from ...module_utils._options.tables.toolkit import ONE_TOOLKIT
from ...module_utils._options.tables.uninstall import UNINSTALL
from ...module_utils._secrets import redact
from ...module_utils._verify.model import sum_up
from ...module_utils._verify.options import read_options
from .._ansible_internals import keep_only_runas
from .._controller_files import described
from .._plain import plain
from .._skips import allows_windows
from . import stack
from .facts import facts_of
from .host import read_host
from .remote import ModuleFailed, Remote
from .verify import verify

if TYPE_CHECKING:
    from ansible.plugins.action import ActionBase

Result = dict[str, Any]

_FOR_LINUX = ("gpufleet_lockfile", "gpufleet_same_stack")


def run_on_windows(action: ActionBase, arguments: Mapping[str, Any], task_vars: Mapping[str, Any]) -> Result:
    name = type(action).__module__.rpartition(".")[2]
    if name not in _MODULES:
        raise Refusal(f"{name} does not work on Windows.", "Leave the Windows hosts out of this task or role.")
    if action._task.async_val:
        raise Refusal(f"On Windows, {name} cannot run in the background.", "Leave async out.")
    result: Result = {"changed": False}
    keep_only_runas(action)
    try:
        _MODULES[name](action, Remote(action, task_vars), plain(dict(arguments)), result)
    except (Refusal, ModuleFailed) as refusal:
        return {**result, "failed": True, "msg": redact(str(refusal), [arguments, action.variables.seen])}
    if not action._task.diff:
        result.pop("diff", None)
    for note in result.get("notes", ()):
        action._display.warning(note)
    return result


def _checked(table: Table, arguments: Mapping[str, Any]) -> Result:
    """As the module for Linux would have them."""
    checked = ArgumentSpecValidator(argument_spec(table)).validate(dict(arguments))
    if checked.error_messages:
        raise Refusal(f"{checked.error_messages[0]}.", "Correct that option or variable.")
    return dict(checked.validated_parameters)


def _facts(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    options = _checked(FACTS, arguments)
    words, expected = set(options["gather_subset"] or ()), read_expected_gpus(options["expected_gpus"])
    asks_smi = "!devices" not in words and (not words & {"min", "!all"} or words & {"all", "devices", "usage"})
    seconds = read_timeout(options["timeout"]) if asks_smi else 0
    host = read_host(remote, options["search_paths"] or (), options["search_paths"] or (), smi_seconds=seconds)
    with_usage = bool(words & {"all", "usage"}) and "!usage" not in words
    result["ansible_facts"] = {"nvidia_gpu": facts_of(host, expected, with_usage)}


def _plan(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    if action.from_variables and not allows_windows(action.variables.get("gpufleet_windows")):
        raise Refusal("This host runs Windows.", "Set gpufleet_windows: true for it, or leave it out.")
    options = _checked({**PLAN, **INSTALL}, arguments)
    earlier = plain(action.variables.raw.get("__gpufleet_state") or {}).get("toolkits")
    is_open = str(options["toolkit_version"]).strip().lower() == AUTO or str(options["toolkit_version"]).isdigit()
    if earlier and is_open and action._task.check_mode and options["manage"] == ["cudnn"]:
        # The role cuda_toolkit has only predicted it.
        options["toolkit_version"] = {"version": earlier[0]["version"], "prefix": earlier[0]["path"]}
    stack.plan(remote, options, result)
    left_out = [add_on.option for add_on in ADD_ONS.values() if options[add_on.option]]
    left_out += [name for name, value in action.variables.given(_FOR_LINUX).items() if value and action.from_variables]
    if left_out:
        result["notes"].append(f"Left out, as it is for Linux: {', '.join(left_out)}.")


def _toolkit(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    options = _checked({**ONE_TOOLKIT, **PLANNED, **INSTALL}, arguments)
    entry = {key: options[key] for key in ("version", "method", "prefix", "src", "checksum", "components")}
    _change(action, remote, "toolkit", {**options, "toolkit_version": entry, "cudnn_version": "none"}, result)


def _cudnn(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    options = _checked({**ONE_CUDNN, **PLANNED, **INSTALL}, arguments)
    keys = ("version", "method", "src", "checksum", "components", "replace")
    entry = {"prefix": options["cuda_home"], **{key: options[key] for key in keys}}
    if (action._task.args.get("planned") or {}).get("on_controller"):
        entry.update({"remote_src": False, SEEN: described(options["src"])[SEEN]})
    toolkit = {"version": options["cuda_version"], "prefix": options["cuda_home"]}
    _change(action, remote, "cudnn", {**options, "toolkit_version": toolkit, "cudnn_version": entry}, result)


def _change(action: ActionBase, remote: Remote, part: str, options: Result, result: Result) -> None:
    if options["state"] == "repaired":
        raise Refusal("The state repaired is for Linux.", "Use present, which puts missing files back too.")
    stack.change(
        remote, {**options, "manage": [part], f"{part}_state": options["state"]}, result, action._task.check_mode
    )


def _verify(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    # No framework is checked, and the path of a Python on Windows would be refused.
    options = read_options({**arguments, "python": arguments.get("python") and "/python"})
    host = read_host(remote, options.search_paths, options.search_paths, smi_seconds=max(options.timeout, 20))
    result.update(sum_up(verify(remote, host, options)))
    if result["failures"]:
        result.update(failed=True, msg="\n".join(result["failures"]))


def _uninstall(action: ActionBase, remote: Remote, arguments: Result, result: Result) -> None:
    stack.uninstall(remote, _checked({**UNINSTALL, **INSTALL}, arguments), result, action._task.check_mode)


_MODULES: dict[str, Callable[[ActionBase, Remote, Result, Result], None]] = {
    "nvidia_gpu_facts": _facts,
    "nvidia_stack_info": _plan,
    "cuda_toolkit": _toolkit,
    "cudnn_install": _cudnn,
    "cuda_verify": _verify,
    "nvidia_uninstall": _uninstall,
}
