"""The planner, and the playbooks that only read, on this machine through a local connection."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
from dataclasses import asdict
from functools import cache

from plugins.module_utils._options.requested_stack import read_catalog, read_requested_stack
from plugins.module_utils._plan.conflict import Unsupported
from plugins.module_utils._plan.stack import Stack, resolve
from plugins.module_utils._probe.from_facts import host_from_facts
from plugins.module_utils._probe.machine import Machine

from .steps import PATIENCE, ROOT, NotRun, Trial, on_path, require

_OLDEST_ANSIBLE = (2, 16)
_HOST = "gpu-host"


def _stack(trial: Trial) -> Stack:
    facts, catalog = asdict(trial.survey), read_catalog(None)
    stack = resolve(host_from_facts({**facts, "host": facts["system"]}), read_requested_stack(catalog), catalog)
    if isinstance(stack.conflict, Unsupported):
        raise NotRun(stack.conflict.cause)
    return stack


def planner(trial: Trial) -> str:
    """From the facts and the catalog, as the filter resolve_stack does."""
    stack, loaded = _stack(trial), trial.survey.driver.loaded_version
    require(not stack.conflict, f"It refuses this machine: {stack.conflict}")
    driver = stack.driver
    require(not driver or (driver.installed and driver.version == loaded), f"It would replace {loaded}: {driver}")
    plan = stack.as_dict()
    choices = [f"CUDA {row['cuda']} with cuDNN {row['cudnn']}." for row in plan["toolkits"]]
    return "\n".join([*choices, *plan["reasons"], *plan["warnings"]])


def _run(trial: Trial, *command: str) -> subprocess.CompletedProcess[str]:
    """With none of the user's Ansible settings, and no file outside the temporary directory."""
    home = trial.folder / "ansible"
    collection = home / "collections/ansible_collections/gpufleet/nvidia"
    if not collection.exists():
        collection.mkdir(parents=True)
        for part in ("plugins", "roles", "playbooks", "meta", "galaxy.yml"):
            (collection / part).symlink_to(ROOT / part)
        (home / "ansible.cfg").touch()
    return subprocess.run(
        command,
        env={
            **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            "ANSIBLE_HOME": str(home),
            "ANSIBLE_REMOTE_TEMP": str(home / "tmp"),
            "LC_ALL": "C.UTF-8",  # Ansible does not start with another encoding
            "PYTHONDONTWRITEBYTECODE": "1",
        },
        cwd=home,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
        timeout=3 * PATIENCE,
    )


@cache
def _find_ansible(trial: Trial) -> str | None:
    for program in (str(ROOT / ".venv/bin/ansible-playbook"), *on_path("ansible-playbook")):
        try:
            version = re.search(r"\[core (\d+)\.(\d+)", _run(trial, program, "--version").stdout)
        except OSError:  # also a .venv that was copied from another machine
            continue
        if version and tuple(map(int, version.groups())) >= _OLDEST_ANSIBLE:
            return program
    return None


def _playbook(trial: Trial, name: str, task: str, *flags: str, **variables: object) -> str:
    """Returns what its closing task printed."""
    program = _find_ansible(trial)
    if program is None:
        raise NotRun("Neither PATH nor .venv has a working ansible-core 2.16 or newer. `make setup` installs one.")
    variables.update(ansible_connection="local", ansible_become=False, ansible_python_interpreter=sys.executable)
    run = _run(trial, program, "-i", f"{_HOST},", f"gpufleet.nvidia.{name}", "-e", json.dumps(variables), *flags)
    shown = re.search(rf"^TASK \[{task}\].*?\n(.*?)^(?:ok|changed): ", run.stdout, re.MULTILINE | re.DOTALL)
    require(run.returncode == 0 and shown, f"It ended with status {run.returncode}.\n{run.stdout.strip()[-2000:]}")
    return shown[1].strip()


def plan(trial: Trial) -> str:
    """A driver's plan needs root, and anything to install needs the network. So this asks to keep the toolkit."""
    toolkits = [toolkit for toolkit, _ in _stack(trial).toolkits if toolkit]
    # Root would ask the repositories for any part that its own toolkit has lost.
    may_repair = os.geteuid() == 0 and Machine().exists("/var/lib/gpufleet/installed.json")
    toolkit = "auto" if toolkits and toolkits[0].installed and not may_repair else "none"
    asked = {"nvidia_driver_version": "none", "cuda_toolkit_version": toolkit, "cudnn_version": "none"}
    shown = _playbook(trial, "plan", "Show the result", **asked)
    if re.search(r"^  Skipped ", shown, re.MULTILINE):  # as in a sandbox that hides the PCI bus
        raise NotRun(f"It skips this machine.\n{shown}")
    require(re.search(r"^  Gets ", shown, re.MULTILINE), f"It shows no plan.\n{shown}")
    settings = ", ".join(f"{name}={value}" for name, value in asked.items())
    return f"With {settings}. No installation was simulated.\n{shown}"


def verify(trial: Trial) -> str:
    """In check mode, so that it records nothing."""
    options = {"gpufleet_verify_use_busy_gpus": trial.use_busy_gpus, "gpufleet_verify_timeout": PATIENCE}
    shown = _playbook(trial, "verify", "Show the result", "--check", **options)
    require(re.search(rf"^{_HOST} +\d+ passed", shown, re.MULTILINE), f"No check passed.\n{shown}")
    return shown


def report(trial: Trial) -> str:
    folder = trial.folder / "report"
    _playbook(trial, "report", "Make the report", gpufleet_report_dir=str(folder), gpufleet_facts_timeout=PATIENCE)
    [host] = json.loads((folder / "report.json").read_text(encoding="utf-8"))["hosts"]
    require(host["status"] in ("ok", "warning"), f"It calls this machine {host['status']}. {host['message'] or ''}")
    theirs = [(gpu["pci_bus_id"], gpu["name"], gpu["state"]) for gpu in host["facts"]["gpus"]]
    ours = [(gpu.pci_bus_id, gpu.name, gpu.state) for gpu in trial.survey.gpus]
    require(theirs == ours, f"It has the GPUs {theirs}, and the facts have {ours}.")
    for name in ("report.html", "report.csv"):
        require(_HOST in (folder / name).read_text(encoding="utf-8"), f"{name} does not show this machine.")
    return f"It calls this machine {host['status']}, with the same GPUs."
