"""Runs ansible-playbook against lab hosts, and measures it."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from itertools import cycle
from pathlib import Path

import yaml

from . import COLLECTIONS

FORKS = 20


class BenchError(Exception):
    pass


@dataclass(frozen=True)
class Cost:
    seconds: float
    controller_cpu: float  # ansible-playbook with its workers and their ssh commands
    controller_mb: float  # the peak of its largest process


class Runner:
    def __init__(self, lab):
        self._lab = lab
        self._config = lab.folder / "ansible.cfg"  # empty, so that the user's own does not count
        self._config.touch()

    def play(self, name, *tasks):
        path = self._lab.folder / f"{name}.yml"
        path.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, "tasks": list(tasks)}]))
        return path

    def _inventory(self, hosts, names):
        everything = yaml.safe_load(self._lab.inventory.read_text())["all"]
        addresses = cycle(everything["hosts"][host.name] for host in hosts)
        chosen = {f"node{number}": next(addresses) for number in range(names or len(hosts))}
        path = self._lab.folder / "bench-inventory.json"
        path.write_text(json.dumps({"all": {"vars": everything["vars"], "hosts": chosen}}))
        return path

    def run(self, playbook, hosts, *, names=None, changes=None):
        """`names` spreads that many inventory names over the hosts. `changes` is what the recap must show."""
        program = os.path.join(os.path.dirname(sys.executable), "ansible-playbook")
        command = [program, "-i", self._inventory(hosts, names), f"--forks={FORKS}", playbook]
        paths = os.pathsep.join(filter(None, (str(COLLECTIONS), os.environ.get("ANSIBLE_COLLECTIONS_PATH"))))
        settings = {"ANSIBLE_CONFIG": str(self._config), "ANSIBLE_COLLECTIONS_PATH": paths, "ANSIBLE_NOCOLOR": "1"}
        environment = {**os.environ, **settings}
        Path("/proc/self/clear_refs").write_text("5")  # or the child would start from this process's peak memory
        with tempfile.TemporaryFile("w+") as log:
            started = time.perf_counter()
            process = subprocess.Popen(command, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log)
            _, process.returncode, usage = os.wait4(process.pid, 0)
            seconds = time.perf_counter() - started
            log.seek(0)
            output = log.read()
        changed = [int(count) > 0 for count in re.findall(r" : ok=[1-9]\d* +changed=(\d+)", output)]
        if process.returncode or len(changed) != (names or len(hosts)):
            raise BenchError(f"{playbook} failed:\n{output[-4000:]}")
        if changes is not None and set(changed) != {changes}:
            raise BenchError(f"{playbook} changed {'nothing' if changes else 'something'}:\n{output[-4000:]}")
        return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def in_turn(contenders: Mapping[str, Callable[[], Cost]], rounds: int) -> dict[str, list[Cost]]:
    """One run of each in every round, so that a busy minute hits all alike."""
    costs = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, run in contenders.items():
            costs[name].append(run())
    return costs


def summary(costs):
    medians = {field.name: statistics.median(getattr(cost, field.name) for cost in costs) for field in fields(Cost)}
    return {**{name: round(value, 3) for name, value in medians.items()}, "runs": [round(c.seconds, 3) for c in costs]}
