"""slurmctld on a lab host of the os `slurm`, and one slurmd for each node.

A node of that os runs its own slurmd, and has Slurm's commands. The other nodes run two Debian releases, whose Slurms
cannot talk to each other. So their slurmd runs on the head node, and a job reaches them over SSH.
"""

from __future__ import annotations

import itertools
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from ..host import Host
from ..lab import Lab
from ..system import run
from .waiting import wait_until

_FIRST_PORT = 17001
_CONF = "/etc/slurm/slurm.conf"
_LOG = "/var/log/slurm/slurmctld.log"
_SETTINGS = f"""\
ClusterName=lab
SlurmctldHost={{head}}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
StateSaveLocation=/var/lib/slurm/slurmctld
SlurmdSpoolDir=/var/lib/slurm/slurmd/%n
SlurmdPidFile=/run/slurmd-%n.pid
SlurmctldLogFile={_LOG}
SlurmdLogFile=/var/log/slurm/slurmd-%n.log
MinJobAge=86400
PartitionName=gpu Nodes=ALL Default=YES State=UP
"""


class Slurm:
    """Methods take the inventory's names. Slurm knows each node by that name after `prefix`."""

    def __init__(self, lab: Lab, head: str = "head", prefix: str = "slurm-") -> None:
        self._lab, self.head, self._prefix = lab, lab.hosts[head], prefix
        self.variables = {
            "gpufleet_upgrade_scheduler": "slurm",
            "gpufleet_upgrade_scheduler_host": head,
            "gpufleet_upgrade_node_name": prefix + "{{ inventory_hostname }}",
        }

    def start(self, nodes: Sequence[str], settings: Sequence[str] = ()) -> None:
        """`settings` are further lines of slurm.conf."""
        homes = {node: self._lab.hosts[node] if self._has_slurm(node) else self.head for node in nodes}
        lines = [
            f"NodeName={self._prefix}{node} NodeHostname={home.name} NodeAddr=127.0.0.1 Port={port} CPUs=1"
            for port, (node, home) in enumerate(homes.items(), _FIRST_PORT)
        ]
        self._start_controller(homes.values(), [*lines, *settings, "SlurmdParameters=config_overrides"])
        for node, home in homes.items():
            if home is self.head:
                home.run(f"systemd-run --unit=slurmd-{node} slurmd -D -N {self._prefix}{node}")
            else:  # A container has this machine's uptime, so only -b tells Slurm of a reboot.
                home.write("/etc/default/slurmd", f'SLURMD_OPTIONS="-b -N {self._prefix}{node}"\n')
                home.run("systemctl enable --now slurmd")
        wait_until("Slurm's nodes", lambda: self.head.run("sinfo -ho %T", check=False).stdout.split() == ["idle"])

    def _start_controller(self, readers: Iterable[Host], lines: Sequence[str]) -> None:
        # Slurm's lookups find no address at all in a network that has only 127.0.0.1.
        run("nsenter", f"--net={self._lab.namespace}", "ip", "address", "replace", "127.0.0.3/8", "dev", "lo")
        for host in {self.head, *readers}:
            host.write(_CONF, "\n".join([*lines, _SETTINGS.format(head=self.head.name)]))
            host.write("/etc/slurm/cgroup.conf", "CgroupPlugin=cgroup/v1\n")  # unused; v2 would want a scope each
        self.head.write("/root/.ssh/key", self._lab.ssh_key.read_text())
        self.head.run("chmod 600 /root/.ssh/key && systemd-run --unit=controller slurmctld -D")

    def start_with_gres(self, gres: Mapping[str, str], configless: bool = False) -> None:
        """For nodes of the os `slurm`, each with its `Gres=` and the shape that `slurmd -C` finds.

        Their slurmd is left for `join`. Without `config_overrides`, Slurm checks all that it registers.
        """
        hosts, lines = [self._lab.hosts[node] for node in gres], ["GresTypes=gpu,nic", "SelectType=select/cons_tres"]
        for port, host in enumerate(hosts, _FIRST_PORT):
            name = self._prefix + host.name
            shape = re.search(r"CPUs=.*ThreadsPerCore=\d+", host.run("slurmd -C").stdout)
            assert shape
            place = f"NodeHostname={host.name} NodeAddr=127.0.0.1 Port={port}"
            lines.append(f"NodeName={name} {place} {shape[0]} Gres={gres[host.name]}")
            server = "--conf-server 127.0.0.1" * configless
            host.write("/etc/default/slurmd", f'SLURMD_OPTIONS="-N {name} {server}"\n')
            if configless:  # Debian's unit wants a slurm.conf
                host.write("/etc/systemd/system/slurmd.service.d/configless.conf", "[Unit]\nConditionPathExists=\n")
                host.run("systemctl daemon-reload")
        self._start_controller(
            () if configless else hosts, lines + ["SlurmctldParameters=enable_configless"] * configless
        )

    def join(self, node: str) -> None:
        self._lab.hosts[node].run("systemctl enable --now slurmd")
        wait_until(f"{node} to register", lambda: self.show(node, "State") == "IDLE")

    def show(self, node: str, field: str) -> str:
        shown = self.head.run(f"scontrol show node {self._prefix}{node}", check=False).stdout
        return "".join(re.findall(rf"\b{field}=(\S+)", shown)[:1])

    def set_gres(self, node: str, value: str) -> None:
        """In each slurm.conf. slurmctld does not know of it until `restart`."""
        for host in self._lab.hosts.values():
            host.run(f"[ ! -e {_CONF} ] || sed -i '/^NodeName={self._prefix}{node} /s/Gres=.*/Gres={value}/' {_CONF}")

    def restart(self) -> None:
        self.head.run("systemctl restart controller")
        wait_until("slurmctld", lambda: self.head.run("sinfo", check=False).returncode == 0)

    def _has_slurm(self, node: str) -> bool:
        return node in self._lab.hosts and self._lab.hosts[node].settings["os"] == "slurm"

    def _login(self, node: str) -> str:
        settings = self._lab.hosts[node].settings
        return f"ssh -i /root/.ssh/key -o StrictHostKeyChecking=no -p {settings['port']} {settings['address']}"

    def _files_of_gres(self, node: str) -> list[str]:
        """As slurmd reads gres.conf, in the order in which it numbers the GPUs."""
        conf = f"$(ls {_CONF} /run/slurm/conf/slurm.conf 2>/dev/null)"
        shown = self._lab.hosts[node].run(f"SLURM_CONF={conf} slurmd -G -N {self._prefix}{node} 2>&1").stdout
        return re.findall(r"Gres Name=gpu .*? File=(\S+)", shown)

    def device_of_a_job(self, node: str, kind: str) -> str:
        """Runs a job that asks for one GPU of this type. Returns what the driver says that its device files are."""
        ask = f"timeout 120 srun -w {self._prefix}{node} --gres=gpu:{kind}:1 printenv CUDA_VISIBLE_DEVICES"
        index = int(self.head.run(ask).stdout)
        host, (gpu, *capabilities) = self._lab.hosts[node], self._files_of_gres(node)[index].split(",")
        minors = re.findall(r"<minor_number>(\d+)", host.run("nvidia-smi -q -x").stdout)
        number = minors.index(gpu.removeprefix("/dev/nvidia"))
        if not capabilities:
            return f"GPU {number}"
        names = dict(
            line.split()[::-1] for line in host.run("cat /proc/driver/nvidia-caps/mig-minors").stdout.splitlines()
        )
        outer, inner = (names[path.removeprefix("/dev/nvidia-caps/nvidia-cap")].split("/") for path in capabilities)
        assert outer[:2] == inner[:2] and outer[0] == f"gpu{minors[number]}" and inner[2] == "ci0", (outer, inner)
        listed = host.run(f"nvidia-smi mig -i {number} -lgi").stdout
        (profile,) = re.findall(rf"MIG (\S+) +\d+ +{outer[1].removeprefix('gi')} +\d+:", listed)
        return f"{profile} of GPU {number}"

    def submit(self, node: str, gres: str | None = None) -> str:
        """A job that holds a GPU until `finish`, and fails if the driver changes under it. Returns its id.

        With `gres`, it asks for that type, holds the device that it is given, and also fails if any instance changes.
        """
        host = self._lab.hosts[node]
        device, asks, watched = "/dev/nvidia0", "", ""
        if gres:
            own = " ".join(files.rpartition(",")[2] for files in self._files_of_gres(node))
            device, asks = f"$(set -- {own}; shift $CUDA_VISIBLE_DEVICES; echo $1)", f"--gres=gpu:{gres}:1"
            watched = "nvidia-smi -L;"
        work = (
            f"exec <{device};"
            f" driver() {{ cat /proc/driver/nvidia/version; ls /usr/lib*/{{,*/}}libcuda.so.*; {watched} }};"
            ' first=$(driver); touch /run/job; while [ -e /run/job ]; do sleep 1; done; [ "$first" = "$(driver)" ]'
        )
        script = f"#!/bin/sh\nexec {'bash -c' if self._has_slurm(node) else self._login(node)} {shlex.quote(work)}\n"
        sbatch = f"sbatch --parsable -o /tmp/job.log -w {self._prefix}{node} {asks}"
        job = self.head.run(sbatch, input=script).stdout.strip()
        wait_until("the job to start", lambda: host.run("test -e /run/job", check=False).returncode == 0)
        return job

    def finish(self, node: str, job: str) -> str:
        """Lets the job end. Returns Slurm's verdict."""
        self._lab.hosts[node].run("rm -f /run/job")
        wait_until("the job to end", lambda: self.job_state(job) not in ("RUNNING", "COMPLETING"))
        return self.job_state(job)

    def finish_when_draining(self, node: str, after: int) -> None:
        """In the background, and that many seconds later."""
        wait = f"until sinfo -hn {self._prefix}{node} -o %T | grep -q draining; do sleep 2; done; sleep {after}"
        self.head.run(f"systemd-run sh -c {shlex.quote(f'{wait}; {self._login(node)} rm /run/job')}")

    def job_state(self, job: str) -> str:
        return self.head.run(f"squeue -h -t all -j {job} -o %T").stdout.strip()

    def drained(self) -> dict[str, str]:
        """The reason of each node that takes no jobs."""
        rows = self.head.run("sinfo -hNR -o '%N %1000E'").stdout.splitlines()
        return {row.split()[0].removeprefix(self._prefix): row.partition(" ")[2].strip() for row in rows}

    def update(self, node: str, settings: str) -> None:
        self.head.run(f"scontrol update NodeName={self._prefix}{node} {settings}")

    def history(self) -> list[tuple[str, bool]]:
        """From slurmctld's log, since `forget`: each node that left service (True) or came back."""
        log = (self.head.disk / _LOG[1:]).read_text()
        found = re.findall(rf"update_node: node {self._prefix}(\S+) state set to (\S+)", log)
        return [(node, "DRAIN" in state) for node, state in found]

    def reasons(self, node: str) -> list[str]:
        """From the same log: each reason that the node was given."""
        log = (self.head.disk / _LOG[1:]).read_text()
        return re.findall(rf"update_node: node {self._prefix}{node} reason set to: (.*)", log)

    def most_out(self) -> int:
        return max(itertools.accumulate(1 if out else -1 for _, out in self.history()))

    def forget(self) -> None:
        self.head.run(f": >{_LOG}")
