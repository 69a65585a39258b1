"""A scratch Ubuntu that goes through a kernel update. The checks of the GPUs are the only part that is left out."""

import os
import re
import signal
import subprocess
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.stack import STACK
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import UPGRADE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import health, journal, packages
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.entry import take_step
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import FAILED, PASSED, Check

from tests.lab.guest.grub import DebianGrub
from tests.unit.facts.hosts import uname

from .manager import StandInManager
from .programs import Programs
from .repository import NEW, NEXT_KERNEL, find

UPGRADE_MODULE = {**STACK, **UPGRADE}, take_step
RUN = {"id": "1", "controller": "here", "host": "here", "pid": 1}


class Node:
    """Has Debian's GRUB programs, and boots what they have chosen."""

    def __init__(self, host, monkeypatch):
        self.host, self.monkeypatch = host, monkeypatch
        self.boots, self.bad_kernels, self.failing_drivers = [], set(), set()
        self.grub = DebianGrub(host.root)
        self.grub.install()
        for name in (name.replace("-", "_") for name in self.grub.PROGRAMS):
            monkeypatch.setattr(Programs, name, self._as_step(getattr(self.grub, name)), raising=False)
        execute = StandInManager.execute

        def execute_with_hooks(manager, request, changes):
            execute(manager, request, changes)
            for change in (change for change in changes if re.match(r"linux-image-[0-9]", change.name)):
                self.run_hooks("postinst", change.name.removeprefix("linux-image-"))

        monkeypatch.setattr(StandInManager, "execute", execute_with_hooks)

    def _as_step(self, program):
        return lambda _programs, *arguments: self.host.step() or program(*arguments)

    def run_hooks(self, kind, kernel):
        """As a kernel's package does."""
        for hook in sorted(self.host.path(f"/etc/kernel/{kind}.d").iterdir()):
            self.grub.update_grub() if hook.name == "zz-update-grub" else subprocess.run([hook, kernel], check=True)

    def set_default(self, settings):
        self.host.write("/etc/default/grub", f"{settings}\n")
        self.grub.update_grub()

    def add_kernel(self, kernel):
        """As someone else would."""
        self.host.install_by_hand(f"linux-image-{kernel}")
        self.run_hooks("postinst", kernel)

    @property
    def left_behind(self):
        return [path for path in self.host.files() if re.search("gpufleet-(kernel|build)|no-autoinstall", path)]

    def boot(self):
        self.boots.append(kernel := self.grub.boot())
        self.monkeypatch.setattr(os, "uname", uname(kernel))
        self.host.reboot()
        self.host.update("units", {"gpufleet-nvidia-devices.service": None})  # it ends, and holds no GPU
        self.host.write("/proc/sys/kernel/random/boot_id", str(len(self.boots)))
        return kernel

    def checks(self, *_, **__):
        status = FAILED if os.uname().release in self.bad_kernels else PASSED
        return [Check(kind, "GPU 0", status, "It is so.", "Look.", {}, None) for kind in ("driver", "kernel")]

    def step(self, step, dry=False, **options):
        options = {"upgrade_kernel": NEXT_KERNEL, "allow_reboot": True, "run": RUN, **options}
        return self.host.run(UPGRADE_MODULE, dry, step=step, **options)

    def upgrade(self, **options):
        """As the playbook does."""
        assert self.step("prepare", **options).work
        self.step("begin", **options)
        while (last := self.step("advance", **options)).next == "reboot":
            assert len(self.boots) < 8
            self.boot()
        assert last.next == "return", last
        self.step("finish", **options)
        return last


class Packages(packages.Packages):
    def files(self, names):
        return []

    edited = files

    def _simulate(self, wanted, arriving, going):
        assert all(find(name, version) for name, version in arriving.items())

    def _move(self, wanted):
        for name, version in wanted.items():
            self.host.unpack(name, version)
        self.host.build_modules()


def new_node(host, monkeypatch):
    node, write, dkms = Node(host, monkeypatch), journal.write_file, Programs.dkms

    def build(programs, action, *arguments):
        return dkms(programs, action, *arguments) if action != "build" else (int(NEW in node.failing_drivers), "")

    def fetch(_manager, versions, directory):
        for name, version in versions.items():
            Path(directory, f"{name}_{version}.deb").write_text(f"{name} {version}")
        return {name: f"{directory}/{name}_{version}.deb" for name, version in versions.items()}

    def extract(_option, path, folder):
        for name, text in find(*Path(path).read_text().split()).files.items():
            host.write(folder.removeprefix(str(host.root)) + name, text)

    host.write("/usr/sbin/dkms")
    monkeypatch.setattr(journal, "write_file", lambda path, file: write(str(host.path(path)), file))
    monkeypatch.setattr(health, "run_checks", node.checks)
    monkeypatch.setattr(signal, "signal", lambda *_: None)
    monkeypatch.setattr(packages, "_AptPackages", Packages)
    monkeypatch.setattr(Packages, "host", host, raising=False)
    monkeypatch.setattr(StandInManager, "fetch", fetch)
    monkeypatch.setattr(Programs, "dkms", build)
    monkeypatch.setattr(Programs, "dpkg_deb", staticmethod(extract), raising=False)
    monkeypatch.setattr(Programs, "lsmod", staticmethod(lambda: ""), raising=False)
    return node
