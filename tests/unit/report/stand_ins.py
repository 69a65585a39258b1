"""Runs the real playbooks against hosts that answer with given facts.

A stand-in's Python is a script that prints a module's result, and an unreachable one's ssh is a script that fails.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[3]


def _script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)
    return str(path)


class StandIns:
    def __init__(self, directory):
        self.directory = directory
        self.inventory = directory / "hosts.yml"
        self._scripts = directory / "stand-ins"
        self._scripts.mkdir()
        self.environment = {
            **{name: value for name, value in os.environ.items() if not name.startswith("ANSIBLE_")},
            "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "build" / "collections"),
            "ANSIBLE_HOME": str(directory / "home"),
            "ANSIBLE_REMOTE_TMP": str(directory / "remote"),
            "ANSIBLE_INVENTORY": str(self.inventory),
            "ANSIBLE_INJECT_FACT_VARS": "false",
            "ANSIBLE_PIPELINING": "true",
        }

    def _host(self, name, facts):
        if facts is None:
            return {"ansible_ssh_executable": _script(self._scripts / "ssh", "echo No route to host >&2; exit 255")}
        answer = self._scripts / f"{name}.json"
        answer.write_text(json.dumps({"changed": False, "ansible_facts": {"nvidia_gpu": facts}}))
        python = _script(self._scripts / name, 'cat >/dev/null; : >"$0.asked"; cat "$0.json"')
        return {"ansible_connection": "local", "ansible_python_interpreter": python}

    def set_hosts(self, hosts, **variables):
        """None for facts makes a host unreachable. A host is in the group that its name begins with: group-1."""
        groups = {}
        for name, facts in hosts.items():
            groups.setdefault(name.partition("-")[0], {"hosts": {}})["hosts"][name] = self._host(name, facts)
        self.inventory.write_text(json.dumps({"all": {"children": groups, "vars": variables}}))

    def asked(self):
        return {path.stem for path in self._scripts.glob("*.asked")}

    def run(self, program, *arguments):
        return subprocess.run(
            [Path(sys.executable).with_name(program), *arguments],
            cwd=self.directory,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )

    def play(self, playbook, *arguments, **variables):
        """`playbook` is the name of one of the collection's, or a list of plays."""
        if isinstance(playbook, list):
            (self.directory / "site.yml").write_text(json.dumps(playbook))
        name = "site.yml" if isinstance(playbook, list) else f"gpufleet.nvidia.{playbook}"
        return self.run("ansible-playbook", name, "-e", json.dumps(variables), *arguments)
