"""What is measured. Each case gives the medians of its contenders, the baseline first."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, partial
from pathlib import Path

from .big_archive import big_archive
from .timing import Runner, in_turn, summary

PROVISION = "gpufleet.nvidia.provision"
FLEET = 20
NAMES = (1, 20, 200)
_APT_TRANSACTIONS = "cat /var/log/apt/history.log | grep -c ^Commandline"
_RPM_TRANSACTIONS = "rpm --query --all --queryformat '%{INSTALLTID}\\n' | sort -u | wc -l"


class Contender:
    """A playbook with hosts of its own. It sets up one, and the others boot from a copy of that one's disk."""

    def __init__(self, bench, name, playbook, prepare=None):
        self._bench, self.name, self.playbook, self._prepare = bench, name, playbook, prepare
        self.first_run = {}

    @cached_property
    def host(self):
        bench, mirror = self._bench, self._bench.lab.mirror
        host = bench.start(self.name)
        bench.runner.run(self._prepare or bench.ping, [host])
        before = _transactions(host)
        mirror.clear()
        cost = bench.runner.run(self.playbook, [host], changes=True)
        indexes = [line for line in mirror.requests() if line.endswith(("/InRelease", "/repomd.xml"))]
        self.first_run = {
            **summary([cost]),
            "transactions": _transactions(host) - before,
            "index_refreshes": max(map(indexes.count, indexes), default=0),
        }
        return host

    @cached_property
    def fleet(self):
        start = partial(self._bench.start, disk=self.host.save_disk())
        with ThreadPoolExecutor(4) as pool:
            return [self.host, *pool.map(start, (f"{self.name}-{number}" for number in range(1, FLEET)))]

    def again(self, hosts, **options):
        # Another playbook may report a change on every run.
        changes = False if self.playbook == PROVISION else None
        return partial(self._bench.runner.run, self.playbook, hosts, changes=changes, **options)


def _transactions(host):
    return int(host.run(_RPM_TRANSACTIONS if host.uses_rpm else _APT_TRANSACTIONS, check=False).stdout)


class Bench:
    def __init__(self, lab, os, rounds=None, playbook=None, prepare=None):
        self.lab, self.runner, self._rounds = lab, Runner(lab), rounds
        self.start = partial(lab.start, os=os, gpus=["h100"] * 8, nvswitch=True)
        self.ping = self.runner.play("ping", {"ansible.builtin.ping": None})
        self._ours = Contender(self, "provision", PROVISION)
        self._contenders = [self._ours, *([Contender(self, "other", playbook, prepare)] if playbook else [])]

    def _measure(self, contenders, rounds):
        return {name: summary(costs) for name, costs in in_turn(contenders, self._rounds or rounds).items()}

    def _against_ping(self, hosts, contenders, rounds):
        ping = partial(self.runner.run, self.ping, hosts)
        ping()  # opens the SSH connections, which every contender then finds open
        return self._measure({"ping": ping, **contenders}, rounds)

    def first(self):
        return {contender.name: contender.first_run for contender in self._contenders if contender.host}

    def converged(self):
        contenders = {contender.name: contender.again([contender.host]) for contender in self._contenders}
        return self._against_ping([self._ours.host], contenders, rounds=7)

    def facts(self):
        hosts, play = [self._ours.host], self.runner.play("facts", {"gpufleet.nvidia.nvidia_gpu_facts": None})
        return self._against_ping(hosts, {"facts": partial(self.runner.run, play, hosts)}, rounds=11)

    def fleet(self):
        contenders = {contender.name: contender.again(contender.fleet) for contender in self._contenders}
        for contender in self._contenders[1:]:
            self.runner.run(self.ping, contender.fleet)
        return self._against_ping(self._ours.fleet, contenders, rounds=3)

    def scale(self):
        hosts = self._ours.fleet
        self.runner.run(self.ping, hosts)
        return self._measure({f"{names} hosts": self._ours.again(hosts, names=names) for names in NAMES}, rounds=1)

    def archive(self):
        (archive, checksum), host = big_archive(1000), self.start("archive")
        src, home = f"/var/tmp/{archive.name}", "/opt/cudnn"
        host.copy_in(archive, src)
        host.copy_in(Path(shutil.which("xz")), "/usr/local/bin/xz")  # for tar: the lab's hosts have none
        options = {"src": src, "checksum": checksum, "cuda_home": home, "components": ["runtime"]}
        sync = f"find {home} ! -type l -exec sync {{}} +"  # its files and folders, as the install does
        tasks = {
            "tar": {"ansible.builtin.shell": f"sha256sum {src} && tar -xf {src} -C {home} && {sync}"},
            "install": {"gpufleet.nvidia.cudnn_install": options},
        }

        def afresh(name):
            host.run(f"rm -rf {home} && mkdir {home} && sync -f {home}")
            return self.runner.run(self.runner.play(name, tasks[name]), [host], changes=True)

        self.runner.run(self.ping, [host])
        medians = self._measure({name: partial(afresh, name) for name in tasks}, rounds=3)
        host.stop()
        return medians
