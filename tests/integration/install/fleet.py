"""Runs the collection against lab hosts as a user would, and reads what it prints."""

import hashlib
import json
import os
import re
import sys
from pathlib import Path

import yaml

from tests.lab import downloads, reuse
from tests.lab.reuse import commands

ROOT = Path(__file__).resolve().parents[3]
JOB = "systemd-run --unit=job sh -c 'exec sleep 600 </dev/nvidia0'; sleep 1"
APT_INSTALL = "apt-get update && apt-get install -y --no-install-recommends"
ABSENT = {"nvidia_driver_state": "absent", "cuda_toolkit_state": "absent", "cudnn_state": "absent"}


def environment(**variables):
    return {
        **os.environ,
        "ANSIBLE_COLLECTIONS_PATH": str(ROOT / "build/collections"),
        "ANSIBLE_INJECT_FACT_VARS": "false",
        "ANSIBLE_NOCOLOR": "1",
        "ANSIBLE_FORKS": "10",
        "ANSIBLE_INTERNAL_POLL_INTERVAL": "0.01",  # at the default, waiting for a host takes a tenth of a core
        **reuse.for_controller(),
        **variables,
    }


def tool(name, *arguments, cwd=None, **variables):
    argv = [str(word) for word in (Path(sys.executable).with_name(name), *arguments)]
    return commands.run(argv, Path(cwd or ".").absolute(), environment(**variables))


class Run:
    def __init__(self, process):
        self.status, self.output = process.returncode, process.stdout
        table = self.output.partition("\nHOST ")[2].splitlines()[2:]
        rows = (re.split(r" {2,}", line) for line in table)
        cells = [(*row[:5], *row[5].partition("; checks: ")[::2]) for row in rows if len(row) == 6]
        self.rows = {row[0]: list(row[1:6]) for row in cells}
        self.checks = {row[0]: row[6] for row in cells}
        self.changed = {host: int(count) for host, count in re.findall(r"(\S+) +: ok=\d+ +changed=(\d+)", self.output)}

    def succeeded(self):
        assert self.status == 0, self.output
        assert "DEPRECATION" not in self.output, self.output
        return self

    @property
    def results(self):
        """By host, the last gpufleet_result that a debug task has shown."""
        shown = re.findall(r'^ok: \[(\S+)\] => (\{\n +"gpufleet_result".*?^\})', self.output, re.MULTILINE | re.DOTALL)
        return {host: json.loads(text)["gpufleet_result"] for host, text in shown}

    def remarks(self, host):
        """What the closing table says of a host."""
        closing = self.output.partition("TASK [Show the result]")[2].partition("\nHOST ")[0]
        blocks = re.findall(r"^(\S.*):\n((?:  .*\n)+)", closing, re.MULTILINE)
        return "".join(text for hosts, text in blocks if host in hosts.split(", "))


class Fleet:
    def __init__(self, lab, folder):
        self.lab, self.folder, self.mirror, self.start = lab, folder, lab.mirror, lab.start

    def provision(self, *flags, host_vars=None, playbook="gpufleet.nvidia.provision", environment=None, **variables):
        extra = self.folder / "variables.yml"
        extra.write_text(yaml.safe_dump({"all": {"vars": variables, "hosts": host_vars or {}}}))
        command = ("-i", self.lab.inventory, "-i", extra, playbook, *flags)
        return Run(tool("ansible-playbook", *command, cwd=self.folder, **environment or {}))

    def play(self, play, *flags, **variables):
        path = self.folder / "play.yml"
        path.write_text(yaml.safe_dump([{"hosts": "all", "gather_facts": False, **play}]))
        return self.provision(*flags, playbook=path, **variables)

    def module(self, host, name, *flags, **options):
        lab = {"mirror": self.mirror.urls, "repo_key_fingerprint": self.mirror.fingerprints, "platform": "linux"}
        return self._call(host, name, {**lab, "retries": 0, **options}, flags)

    def facts(self, host, timeout=60):
        return self._call(host, "nvidia_gpu_facts", {"timeout": timeout}, ())["ansible_facts"]["nvidia_gpu"]

    def _call(self, host, name, options, flags):
        arguments = json.dumps(options)
        command = ("-i", self.lab.inventory, host.name, "-m", f"gpufleet.nvidia.{name}", "-a", arguments, *flags)
        output = tool("ansible", *command).stdout
        found = re.search(rf"^{host.name} \| (\w+)!? => (\{{.*?^\}})", output, re.MULTILINE | re.DOTALL)
        assert found, output
        return {"failed": found.group(1) not in ("SUCCESS", "CHANGED"), **json.loads(found.group(2))}

    def ensure(self, host, name, *flags, **options):
        result = self.module(host, name, *flags, **options)
        assert not result["failed"], result["msg"]
        return result

    def converge(self, host, **options):
        """Installs a driver. Before, --check changes nothing; after, a run changes nothing and makes no request."""
        before = host.snapshot(), loaded(host)
        assert self.ensure(host, "nvidia_driver", "--check", "--diff", **options)["changed"]
        assert (host.snapshot(), loaded(host)) == before
        result = self.ensure(host, "nvidia_driver", **options)
        assert result["changed"]
        self.settled(host, **options)
        return result

    def settled(self, host, **options):
        before = host.snapshot()
        self.mirror.clear()
        result = self.ensure(host, "nvidia_driver", **options)
        assert (result["changed"], result["changes"], self.mirror.requests()) == (False, [], [])
        assert host.snapshot() == before
        return result

    def problems(self, host):
        return [problem["code"] for problem in self.facts(host)["problems"]]

    def download(self, path):
        """The options src and checksum for a file of the mirror."""
        digest = hashlib.sha256((downloads.folder() / path).read_bytes()).hexdigest()
        return {"src": f"{self.mirror.url}/{path}", "checksum": f"sha256:{digest}"}

    def refused(self, host, name, *words, **options):
        """It fails with a fix and these words, and leaves the host as it was."""
        before = host.snapshot()
        result = self.module(host, name, **options)
        assert result["failed"], result
        for word in ("Fix:", *words):
            assert word in result["msg"], result["msg"]
        assert host.snapshot() == before
        assert not result["changed"]
        return result


def loaded(host):
    """The running module's version and flavour, or None."""
    text = host.run("cat /proc/driver/nvidia/version", check=False).stdout
    found = re.search(r"  (\d{3}\.[\d.]+)", text)
    return found and (found.group(1), "open" if "Open" in text else "proprietary")


def driver_versions(host):
    """The versions of all installed packages that look like part of a driver."""
    packages = host.snapshot()["packages"]
    versions = (
        re.match(r"(?:\d:)?(\d{3}\.[\d.]+)-", packages[name]) for name in packages if re.search("nvidia|cuda", name)
    )
    return {found.group(1) for found in versions if found}


def driver_set(host):
    """The installed packages that go with a driver, whatever their version looks like."""
    packages = host.snapshot()["packages"]
    return {name: packages[name] for name in packages if re.search("nvidia|libcuda1|cuda-drivers|nvlsm", name)}


def kernels(host):
    return host.run("ls /boot | sed -n s/^vmlinuz-//p").stdout.split()


def cuda_status(host):
    """What cuInit returns."""
    return int(host.run("python3 -c \"import ctypes; print(ctypes.CDLL('libcuda.so.1').cuInit(0))\"").stdout)


def runfile(version):
    return f"tesla/{version}/NVIDIA-Linux-x86_64-{version}.run"


def add_kernel(host):
    """The distribution's newer one, without its headers."""
    host.run("dnf -y upgrade kernel" if host.uses_rpm else f"{APT_INSTALL} linux-image-generic")


def upgrade_everything(host):
    host.run("dnf -y upgrade" if host.uses_rpm else "apt-get update && apt-get -y dist-upgrade")
