"""What an administrator does on a host without the collection."""

from __future__ import annotations

import re
from collections.abc import Callable

from . import Host, Lab

Start = Callable[..., Host]
APT = "apt-get install -y --no-install-recommends"
HEADERS = "linux-headers-$(uname -r)"


def fetch(lab: Lab, host: Host, path: str, target: str) -> None:
    host.run(f"python3 -c \"import urllib.request as r; r.urlretrieve('{lab.mirror.url}/{path}', '{target}')\"")


def make_signing_key(host: Host, stem: str = "/root/site") -> tuple[str, str]:
    """The paths of a new private key and its DER certificate."""
    key, certificate = f"{stem}.key", f"{stem}.der"
    request = "openssl req -x509 -newkey rsa:2048 -nodes -outform DER"
    host.run(f"{request} -subj '/CN=Site module key' -keyout {key} -out {certificate}")
    return key, certificate


def download(lab: Lab, path: str) -> str:
    url = f"{lab.mirror.url}/compute/cuda/repos/{path}"
    return f"python3 -c \"import urllib.request as r; r.urlretrieve('{url}', '/tmp/download')\""


def add_apt_repository(lab: Lab, host: Host, distro: str) -> None:
    host.run(f"{download(lab, f'{distro}/x86_64/cuda-keyring_1.1-1_all.deb')} && dpkg -i /tmp/download")
    host.run("apt-get update")


def would_install(host: Host, packages: str) -> dict[str, str]:
    plan = host.run(f"apt-get install --simulate {packages}").stdout
    return dict(re.findall(r"^Inst (\S+) (?:\[\S+\] )?\((\S+)", plan, re.MULTILINE))


def failure(host: Host, command: str) -> str:
    done = host.run(command, check=False)
    assert done.returncode != 0, done.stdout
    return f"{done.returncode}: {done.stdout}{done.stderr}"
