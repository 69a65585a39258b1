"""Debian 12's real Docker and containerd, for the lab hosts that are Debian 12 underneath."""

from __future__ import annotations

import shutil
from pathlib import Path

from . import bootstrap, containers
from .cache import cached
from .host import Host
from .system import run, write

FILES = (
    "usr/sbin/dockerd usr/sbin/docker-proxy usr/sbin/runc usr/bin/docker usr/bin/containerd"
    " usr/bin/containerd-shim-runc-v2 etc/containerd/config.toml lib/systemd/system/docker.service"
    " lib/systemd/system/docker.socket lib/systemd/system/containerd.service"
)
# The hosts of a lab share one network, and their disks are overlays already.
DOCKER_SETTINGS = {"bridge": "none", "iptables": False, "ip-forward": False, "storage-driver": "vfs"}


def folder() -> Path:
    def build(out: Path) -> None:
        write(out / "apt.conf", bootstrap.apt_network_settings())
        options = (f"--keyring={bootstrap.KEYRING}", f"--aptopt={out}/apt.conf", "--include=docker.io")
        run("mmdebstrap", "--variant=extract", "--mode=root", *options, "bookworm", out / "all", bootstrap.REGISTRY)
        for name in FILES.split():
            target = out / "root" / ("usr/" * name.startswith("lib/") + name)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(out / "all" / name, target)
        shutil.rmtree(out / "all")

    return cached("engines", [FILES], build)


def add_engines(host: Host) -> None:
    """Neither is started."""
    containers.podman("cp", f"{folder()}/root/.", f"{host.container}:/")
    host.run("groupadd --system docker && systemctl daemon-reload")
