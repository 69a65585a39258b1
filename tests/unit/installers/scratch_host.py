"""A host with one H100, made of files under a directory. The installers run on it in this process."""

import hashlib
import json
import os
import shutil
import time
from contextlib import closing, suppress
from functools import partial
from types import SimpleNamespace

from ansible.module_utils.common.arg_spec import ArgumentSpecValidator
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.option import argument_spec
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.install import INSTALL
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine, Output
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.session import Session
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Result, Shell

from tests.unit.facts.hosts import H100, FakeHost, bus

from .manager import StandInManager
from .programs import Programs
from .repository import KERNEL, NEXT_KERNEL, find

KILLED = 9
LOCK = "/run/gpufleet.lock"


class ScratchMachine(Machine):
    """Follows an absolute link inside the scratch root, as the kernel would under chroot."""

    def __init__(self, host):
        super().__init__(str(host.root))
        self._programs = Programs(host)

    def resolve(self, path):
        real = "/"
        for name in path.split("/"):
            parent, real = real, os.path.normpath(os.path.join(real, name))
            if target := self.link(real):
                real = self.resolve(os.path.join(parent, target))
        return real

    def exists(self, path):
        return bool(path) and super().exists(self.resolve(path))

    def is_dir(self, path):
        return bool(path) and super().is_dir(self.resolve(path))

    def which(self, program):
        return next(filter(self.exists, (f"/usr/bin/{program}", f"/usr/sbin/{program}")), None)

    find_program = which

    def run(self, program, *arguments, user=None):
        return Output(*self._programs.run(program, *arguments))


class ScratchShell(Shell):
    def __init__(self, host):
        super().__init__(None, retries=0, lock_timeout=0)
        self._programs = Programs(host)

    def run(self, program, *arguments, **_):
        return Result(*self._programs.run(program, *arguments), "")

    def run_within(self, timeout, program, *arguments):
        return self.run(program, *arguments)


class ScratchHost(FakeHost):
    """All that a run can change is kept in files, so that it outlasts a run that is killed."""

    def __init__(self, directory):
        self.root = directory.resolve()
        self.requests, self.steps, self.killed_at = 0, 0, None
        self.withdrawn, self.broken_units, self.failing_kernels = set(), set(), set()
        self.mirror_is_down, self.jobs = False, []
        self.write("/etc/os-release", 'ID=ubuntu\nVERSION_ID="24.04"\n')
        for path in ("/var/lib/dpkg/status", "/run/systemd/system/.keep", "/etc/modprobe.d/.keep"):
            self.write(path)
        self.pci(bus(0), H100)
        self.install_by_hand("libc6", "initramfs-tools", f"linux-image-{KERNEL}")

    def run(self, module, dry=False, **options):
        """As `run_module` does, and as root. `module` is an option table and the work to do."""
        table, work = module
        options = {"cache_dir": str(self.path("/var/cache/gpufleet")), **options}
        checked = ArgumentSpecValidator(argument_spec({**table, **INSTALL})).validate(options)
        assert not checked.error_messages
        ansible = SimpleNamespace(params=checked.validated_parameters, check_mode=dry)
        self.path(LOCK).unlink(missing_ok=True)  # the lock lasts as long as the process
        session = Session(ansible, ScratchMachine(self), ScratchShell(self), dry, partial(StandInManager, self))
        session.privileged = True
        with closing(session):
            work(session)
            session.ledger.save()
        return SimpleNamespace(**session.result, changes=session.ledger.changes, notes=session.ledger.warnings)

    def converge(self, module, **options):
        """Runs it dry, for real and again. The first has to predict the second, and the third to do nothing."""
        before = self.files()
        predicted = self.run(module, dry=True, **options)
        assert self.files() == before, "the dry run changed the host"
        result = self.run(module, **options)
        assert predicted.changes == result.changes
        after, requests = self.files(), self.requests
        assert (self.run(module, **options).changes, self.files(), self.requests) == ([], after, requests)
        return result

    def is_killed(self, step, module, /, **options):
        """Whether the run got as far as that change by a program, and died just before it."""
        if not (child := os.fork()):
            try:
                self.steps, self.killed_at = 0, step
                self.run(module, **options)
                os._exit(0)
            finally:
                os._exit(1)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        assert status in (0, KILLED)
        return status == KILLED

    def step(self):
        if self.steps == self.killed_at:
            os._exit(KILLED)
        self.steps += 1

    def copy(self, directory):
        twin = ScratchHost(directory)
        shutil.rmtree(twin.root)
        shutil.copytree(self.root, twin.root, symlinks=True)
        return twin

    def files(self):
        paths = (path for path in self.root.rglob("*") if path.is_symlink() or path.is_file())
        found = {
            f"/{path.relative_to(self.root)}": os.readlink(path) if path.is_symlink() else path.read_text("latin-1")
            for path in paths
        }
        return {path: content for path, content in found.items() if path != LOCK}

    def read(self, table):
        """One of the tables packages, automatic, holds, units and gpu."""
        path = self.path(f"/state/{table}")
        return json.loads(path.read_text()) if path.exists() else {}

    def update(self, table, rows):
        """None removes a row."""
        rows = {name: value for name, value in {**self.read(table), **rows}.items() if value is not None}
        self.write(f"/state/{table}", json.dumps(rows, sort_keys=True))
        if not rows:
            self.take([f"/state/{table}"])

    def put(self, files):
        for path, text in files.items():
            self.link(path, text[3:]) if text.startswith("-> ") else self.write(path, text)

    def take(self, paths):
        for path in map(self.path, paths):
            path.unlink(missing_ok=True)
            with suppress(OSError):
                os.removedirs(path.parent)

    def unpack(self, name, version):
        """As dpkg does. None removes the package."""
        lists = (f"/var/lib/dpkg/info/{name}.list", f"/var/lib/dpkg/info/{name}.md5sums")
        if old := self.read("packages").get(name):
            self.take([*find(name, old).files, *lists])
        if version:
            files = find(name, version).files
            self.put(files)
            for path in files:
                os.utime(self.path(path), (0, 0), follow_symlinks=False)  # the time of the package's build
            sums = "".join(f"{hashlib.md5(text.encode()).hexdigest()}  {path[1:]}\n" for path, text in files.items())
            self.put(dict(zip(lists, ("\n".join(files), sums))))
        else:
            self.update("automatic", {name: None})
        self.update("packages", {name: version})

    def install_by_hand(self, *names):
        for name in names:
            self.install_by_hand(*find(name).depends.split())
            self.unpack(name, self.read("packages").get(name) or find(name).version)

    def module(self, kernel):
        return self.path(f"/lib/modules/{kernel}/updates/dkms/nvidia.ko")

    def build_modules(self):
        """As DKMS does, for each kernel with headers. The packages' scripts hide a failure."""
        source = next(self.path("/usr/src").glob("nvidia-*"), None)
        version = source and source.name.removeprefix("nvidia-")
        for kernel in (KERNEL, NEXT_KERNEL):
            folder = f"/lib/modules/{kernel}"
            if not self.path(f"{folder}/modules.dep").exists():
                continue
            can_build = version and self.path(f"{folder}/build/Makefile").exists()
            self.module(kernel).unlink(missing_ok=True)
            self.write(f"{folder}/modules.dep")
            if can_build and kernel in self.failing_kernels:
                self.write(f"/var/lib/dkms/nvidia/{version}/build/make.log", "error: implicit declaration")
            elif can_build:
                self.write(f"{folder}/modules.dep", "updates/dkms/nvidia.ko:\n")
                self.write(f"{folder}/updates/dkms/nvidia.ko", f"version: {version}\nlicense: Dual MIT/GPL\n")

    @property
    def loaded(self):
        path = self.path("/proc/driver/nvidia/version")
        return path.read_text().split()[-3] if path.exists() else None

    def load(self):
        if not self.loaded:
            super().load(self.module(KERNEL).read_text().split()[1])
            self.pci(bus(0), H100, driver="nvidia")

    def unload(self):
        """The GPU forgets its settings."""
        self.take(["/proc/driver/nvidia/version", "/dev/nvidiactl", "/state/gpu"])
        self.take([f"/sys/bus/pci/devices/{bus(0)}/driver"])

    def reboot(self, loads=True):
        """Programs end, the module on disk is loaded, and the enabled units start."""
        self.unload()
        self.jobs = []
        for folder in ("/proc", "/sys/module"):
            shutil.rmtree(self.path(folder), ignore_errors=True)
        self.take([*(f"/run/{path.name}" for path in self.path("/run").glob("gpufleet*")), "/state/units"])
        self.write("/proc/sys/kernel/random/boot_id", "after the reboot")
        self.write("/proc/stat", f"btime {int(time.time()) + 1}\n")
        if loads:
            self.load()
            self.write("/dev/nvidiactl")
            self.update("units", {path.name: 1 for path in self.path("/etc/systemd/system").glob("*.wants/*")})

    def start_job(self, name="train"):
        self.jobs.append(pid := 5000000)
        self.write(f"/proc/{pid}/comm", name)
        self.path(f"/proc/{pid}/fd").mkdir()
        self.path(f"/proc/{pid}/fd/3").symlink_to("/dev/nvidia0")
