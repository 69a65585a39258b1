"""A lab: a closed network namespace with a mirror, hosts, and an inventory of them."""

from __future__ import annotations

import json
import re
import signal
import socket
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from os import kill
from pathlib import Path
from typing import Any

import yaml

from . import downloads, hardware, images, more_systems, real_cuda
from .cache import discard, locked
from .host import Host
from .mirror import Mirror
from .packaging import tree
from .system import CACHE, LabError, install_tools, run, write

FIRST_PORT = 2201
# Both are loopback. SSH reaches the second through the lab's namespace.
OPEN_ADDRESS, CLOSED_ADDRESS = "127.0.0.1", "127.0.0.2"


def _checked(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w-]{0,39}", name):
        raise LabError(f"{name!r} is no usable name: take up to 40 letters, digits, hyphens and underscores.")
    return name


class Lab:
    """`real_cuda` puts NVIDIA's real nvcc and cuDNN on the mirror. `real` takes vendors' images and no mirror."""

    def __init__(self, name: str, real_cuda: bool = False, real: bool = False) -> None:
        self.name = _checked(name)
        self.real_cuda = real_cuda
        self.real = real
        self.folder = CACHE / "labs" / name
        self.namespace = Path("/run/netns", f"gpufleet-{name}")
        self.inventory = self.folder / "inventory.yml"
        self.ssh_config = self.folder / "ssh_config"
        self.ssh_key = self.folder / "key"
        self.mirror = Mirror(self.folder)
        self._more_repositories = self.folder / "more"  # a link, once a host needs them
        self._sockets = Path("/run/gpufleet-lab", name)  # Not in the cache: a socket's path has to be short.

    @classmethod
    def attach(cls, name: str) -> Lab:
        settings = cls(name).folder / "lab.json"
        if not settings.exists():
            raise LabError(f"No lab called {name} is up.")
        return cls(name, **json.loads(settings.read_text()))

    def __enter__(self) -> Lab:
        try:
            self.up()
        except BaseException:
            self.down()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        self.down()

    @property
    def hosts(self) -> dict[str, Host]:
        return {
            file.parent.name: Host(self, file.parent.name) for file in sorted(self.folder.glob("hosts/*/host.json"))
        }

    def up(self) -> None:
        """Start the network and the mirror, in place of any earlier lab of this name."""
        install_tools()
        self.down()
        write(self.folder / "lab.json", json.dumps({"real_cuda": self.real_cuda, "real": self.real}))
        self._sockets.mkdir(parents=True)
        run("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", self.ssh_key)
        write(
            self.ssh_config,
            f'IdentityFile "{self.ssh_key}"\nIdentitiesOnly yes\nBatchMode yes\nLogLevel ERROR\n'
            "StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nKexAlgorithms curve25519-sha256\n"
            f"Host {CLOSED_ADDRESS}\n  ProxyCommand nsenter --net={self.namespace} nc.openbsd -N %h %p\n",
        )
        self.mirror.clear()
        if not self.real:
            roots = [*([real_cuda.repository()] if self.real_cuda else []), downloads.folder(), tree.stand_ins()]
            run("ip", "netns", "add", self.namespace.name)
            run("nsenter", f"--net={self.namespace}", "ip", "link", "set", "lo", "up")
            self.mirror.start(self.namespace, [*roots, self._more_repositories])
        self.write_inventory()

    def down(self) -> None:
        for host in self.hosts.values():
            host.stop()
        if self.namespace.exists():
            # What is left in this lab's own namespace: its mirror, and the ends of its SSH connections.
            for pid in run("ip", "netns", "pids", self.namespace.name).stdout.split():
                with suppress(ProcessLookupError):
                    kill(int(pid), signal.SIGKILL)
            run("ip", "netns", "delete", self.namespace.name)
        discard(self._sockets)
        discard(self.folder)

    def start(
        self,
        name: str,
        os: str = "ubuntu",
        gpus: Sequence[str] = (),
        nvswitch: bool = False,
        nouveau: str | None = None,
        secure_boot: bool = False,
        vfio: Sequence[int] = (),
        lazy_nodes: bool = False,
        disk: Path | None = None,
        closed: bool = False,
        minors: Sequence[int] = (),
    ) -> Host:
        """Boot a host, fresh or from `Host.save_disk`, and add it to the inventory. Several threads may call this."""
        host = Host(self, _checked(name))
        devices = hardware.describe(name, gpus, nvswitch, nouveau, secure_boot, vfio, lazy_nodes, minors)
        image = images.image(os, vendor=self.real, compiler=self.real_cuda)
        image = replace(image, layers=(*image.layers, *([disk] if disk else ())), closed=closed)
        with locked(f"lab-{self.name}"):
            if name in self.hosts:
                raise LabError(f"Lab {self.name} already has a host called {name}.")
            if os in more_systems.BASES and not self._more_repositories.exists():
                self._more_repositories.symlink_to(more_systems.repositories())
            host.reserve(os, OPEN_ADDRESS if image.online else CLOSED_ADDRESS, self._free_port(image.online))
        host.boot(image, devices)
        variables = {"ansible_host": host.settings["address"], "ansible_port": host.settings["port"]}
        if self.real:  # It runs on this machine's kernel, so the driver is built for the distribution's.
            variables["nvidia_driver_kernel"] = host.kernel
        with locked(f"lab-{self.name}"):
            write(self.folder / "hosts" / name / "variables.json", json.dumps(variables))
        self.write_inventory()
        return host

    def _free_port(self, on_this_machine: bool) -> int:
        if on_this_machine:
            with socket.create_server((OPEN_ADDRESS, 0)) as probe:
                return int(probe.getsockname()[1])
        # Never the port of a stopped host: Ansible could still hold a dead connection to it.
        with open(self.folder / "ports", "ab") as taken:
            port = FIRST_PORT + taken.tell()
            taken.write(b".")
        return port

    def write_inventory(self) -> None:
        shared: dict[str, Any] = {
            "ansible_user": "root",
            "ansible_ssh_common_args": f"-F '{self.ssh_config}'",
            "ansible_ssh_args": "-o ControlMaster=auto -o ControlPersist=120s",
            "ansible_control_path_dir": str(self._sockets),
            "ansible_pipelining": True,
            "ansible_python_interpreter": "/usr/bin/python3",
            "gpufleet_platform": "linux",
        }
        if not self.real:
            shared.update(gpufleet_mirror=self.mirror.urls, gpufleet_repo_key_fingerprint=self.mirror.fingerprints)
        if self.real_cuda:  # NVIDIA's runtime and cuDNN need the real libcuda.
            shared["gpufleet_verify_skip"] = ["toolkit_gpu", "cudnn_handle"]
        with locked(f"lab-{self.name}"):
            booted = sorted(self.folder.glob("hosts/*/variables.json"))
            hosts = {file.parent.name: json.loads(file.read_text()) for file in booted}
            # An emulated machine is in the inventory, and is none of these containers.
            if any(host.settings["os"] in images.EL8 for name, host in self.hosts.items() if name in hosts):
                del shared["ansible_python_interpreter"]  # as in a stock inventory, Ansible has to find one
            draft = self.inventory.with_suffix(".new")
            write(draft, yaml.safe_dump({"all": {"vars": shared, "hosts": hosts}}, sort_keys=False))
            draft.replace(self.inventory)
