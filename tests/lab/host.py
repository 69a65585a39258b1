"""One host of a lab: a container with systemd and sshd."""

from __future__ import annotations

import json
import shlex
import subprocess
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import containers, more_systems, reuse
from .cache import discard, locked
from .images import Image
from .system import LabError, run, write

if TYPE_CHECKING:
    from .lab import Lab

BOOT_TIMEOUT = 240


class Host:
    def __init__(self, lab: Lab, name: str) -> None:
        self.name = name
        self.container = f"gpufleet-{lab.name}.{name}"
        self._lab = lab
        self._folder = lab.folder / "hosts" / name
        self.disk = self._folder / "merged"

    @property
    def settings(self) -> Any:
        """Its os, and the address and port of its sshd."""
        return json.loads((self._folder / "host.json").read_text())

    @property
    def root(self) -> Path:
        """Its disk, as this machine sees it."""
        return self._folder / "merged"

    @property
    def uses_rpm(self) -> bool:
        os = self.settings["os"]
        return bool(more_systems.BASES.get(os, os).startswith(("rocky", "alma")))

    @property
    def kernel(self) -> str:
        """The release of its newest installed kernel. A real distribution runs on this machine's instead."""
        return Path(self.run("ls -v /lib/modules/*/modules.order").stdout.split()[-1]).parent.name

    def reserve(self, os: str, address: str, port: int) -> None:
        write(self._folder / "host.json", json.dumps({"os": os, "address": address, "port": port}))

    def boot(self, image: Image, hardware: dict[str, Any]) -> None:
        root = containers.mount_root(self._folder, image.layers)
        containers.add_guest(root)
        write(root / "var/lib/lab/hardware.json", json.dumps({**hardware, "simulated_kernel": not image.real}))
        write(root / "etc/ssh/lab_authorized_keys", self._lab.ssh_key.with_suffix(".pub").read_text())
        write(
            root / "etc/ssh/sshd_config.d/00-lab.conf",
            "ListenAddress {address}:{port}\nAuthorizedKeysFile /etc/ssh/lab_authorized_keys\n".format(**self.settings)
            + "PasswordAuthentication no\nKbdInteractiveAuthentication no\nPermitRootLogin prohibit-password\n",
        )
        if not image.real:  # These have nothing to do here, and would run at each install and each daemon-reload.
            (root / "etc/apt/apt.conf.d/70debconf").unlink(missing_ok=True)
            for generator in root.glob("usr/lib/systemd/system-generators/*"):
                generator.unlink()
        if image.online:
            containers.share_name_service(root)
        else:
            write(root / "etc/hosts", "127.0.0.1 localhost\n")
            write(root / "etc/resolv.conf", "")
        with open(root / "etc/hosts", "a") as hosts:
            hosts.write(f"\n127.0.1.1 {self.name}\n")
        containers.podman(
            "run",
            *containers.RUN_OPTIONS,
            *reuse.for_host(root),
            "--detach",
            f"--pidfile={self._folder}/pid",
            "--dns=none",
            f"--name={self.container}",
            f"--hostname={self.name}",
            f"--network={'host' if image.online else f'ns:{self._lab.namespace}'}",
            f"--cap-add={containers.CAPABILITIES}",
            "--systemd=always",
            "--restart=always",  # A reboot ends the container.
            "--rootfs",
            root,
            *("/bin/sh", "/usr/lib/lab/guest/run.sh", "boot"),
        )
        self.wait()

    def wait(self) -> None:
        """Return once it has booted and takes SSH logins."""
        deadline = time.monotonic() + BOOT_TIMEOUT
        ssh = ["ssh", "-F", str(self._lab.ssh_config), "ssh://root@{address}:{port}".format(**self.settings)]
        booted = "systemctl is-system-running --wait | grep -E 'running|degraded'"
        while (login := run(*ssh, booted, check=False)).returncode:
            if time.monotonic() > deadline:
                log = containers.podman("logs", "--tail=30", self.container, check=False)
                raise LabError(f"{self.name} did not boot: {login.stderr}\n{log.stdout}{log.stderr}")
            time.sleep(0.2)

    def run(self, command: str, check: bool = True, input: str | None = None) -> subprocess.CompletedProcess[str]:
        """Run a shell command as root. With `check`, a failure raises LabError with the output."""
        return containers.enter(self.container, self._folder, "bash", "-c", command, check=check, input=input or "")

    def write(self, path: str | Path, text: str) -> None:
        argv = ["sh", "-c", 'mkdir -p "$(dirname "$0")" && cat >"$0"', str(path)]
        containers.enter(self.container, self._folder, *argv, input=text)

    def enrol(self, certificate: str) -> None:
        """What a person does at the boot console. `certificate` is PEM text, or a PEM or DER file on the host."""
        pem = "-----BEGIN" in certificate
        path = "/dev/stdin" if pem else shlex.quote(certificate)
        self.run(f"sh /usr/lib/lab/guest/run.sh secure_boot {path}", input=certificate if pem else None)

    def make_sick(self, fault: str, gpu: int = 0, lasting: bool = False) -> None:
        """Give a GPU one of the `FAULTS` of guest/faults.py. A `lasting` one is back after each reset and reboot."""
        self.run(f"sh /usr/lib/lab/guest/run.sh faults {shlex.quote(fault)} {gpu} {'lasting' if lasting else ''}")

    def cure(self) -> None:
        """What a technician does: replace each sick GPU, and boot."""
        self.run("rm -f /var/lib/lab/faults.json")
        self.reboot()

    def log_kernel(self, *lines: str) -> None:
        """Add lines to the kernel's log of this boot."""
        self.run(f"sh /usr/lib/lab/guest/run.sh kmsg write {shlex.join(lines)}")

    def reboot(self) -> None:
        ask = "cat /proc/sys/kernel/random/boot_id"
        before, deadline = self.run(ask).stdout, time.monotonic() + BOOT_TIMEOUT
        self._ask_during_shutdown("systemctl reboot")
        while self._ask_during_shutdown(f"test -d /run/systemd/system && {ask}") in ("", before):
            if time.monotonic() > deadline:
                raise LabError(f"{self.name} did not come back from its reboot.")
            time.sleep(0.3)
        self.wait()

    def _ask_during_shutdown(self, command: str) -> str:
        """systemd stops every process before it kills them. nsenter then stops itself too, and nothing wakes it."""
        try:
            return containers.enter(self.container, self._folder, "bash", "-c", command, check=False, timeout=10).stdout
        except subprocess.TimeoutExpired:
            return ""

    def cut_power(self) -> None:
        """Kill all that runs on it, and boot it again."""
        containers.podman("restart", "--time=0", self.container)
        self.wait()

    def snapshot(self) -> dict[str, Any]:
        """`packages` (name to version), `holds`, and `files` (path to hash or link target)."""
        manager = "rpm" if self.uses_rpm else "dpkg"
        return dict(json.loads(self.run(f"sh /usr/lib/lab/guest/run.sh snapshot {manager}").stdout))

    def save_disk(self) -> Path:
        """What has been written to it, for `Lab.start` to boot copies from."""
        layer = self._lab.folder / "disks" / self.name
        layer.mkdir(parents=True)
        run("cp", "--archive", self._folder / "root", layer)
        return layer

    def copy_in(self, file: Path, path: str) -> None:
        run("cp", file, f"{self._folder}/merged{path}")

    def stop(self) -> None:
        """Remove the host and its disk."""
        containers.podman("rm", "--force", "--ignore", "--time=0", self.container)
        with locked(f"lab-{self._lab.name}"):
            discard(self._folder)
        self._lab.write_inventory()
