"""A scratch host whose nvidia-smi is the lab's stand-in, in this process."""

import json
import shutil
from functools import cache
from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._commands import archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.gpu_settings import GPU_SETTINGS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._settings import boot, command, setter
from ansible_collections.gpufleet.nvidia.plugins.module_utils._settings.component import GpuSettingsComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger import Ledger

from tests.lab import hardware
from tests.lab.guest import machine, mig, settings, smi
from tests.unit.facts.hosts import bus
from tests.unit.installers.programs import Programs
from tests.unit.installers.scratch_host import ScratchMachine, ScratchShell

SETTINGS = GPU_SETTINGS, GpuSettingsComponent().provision
_sources_of = cache(archive.sources_of)
_READS = {"-q", "-L", "-lgi", "-lci", "-lgip", "-lgipp"}
_FILES = {
    machine: {
        "lost": ("MIG_MODE", "MIG_INSTANCES", "MIG_PENDING"),
        "kept": ("HARDWARE", "KEPT_MIG_MODE", "FAULTS"),
    },
    mig: {"kept": ("NO_RESET", "NO_ROOM")},
    settings: {"lost": ("_STATE", "ECC_PENDING"), "kept": ("ECC_OFF",)},
}


class Node:
    def __init__(self, host, monkeypatch, models, minors=(), version="580.95.05"):
        self.host, self.version, self.changes, self.busy, self.boots = host, version, [], {}, 0
        for module, kinds in _FILES.items():
            for kind, names in kinds.items():
                for name in names:
                    monkeypatch.setattr(module, name, host.path(f"/state/{kind}/{name}"))
        fakes = {
            "loaded": lambda: {"nvidia": {"version": self.version, "flavour": "open"}},
            "save": lambda modules: None,
            "create_nodes": lambda names: None,
            "runs": lambda daemon: True,
            "jobs_on": lambda gpu: self.busy.get(int(gpu["index"]), []),
        }
        for name, fake in fakes.items():
            monkeypatch.setattr(machine, name, fake)
        monkeypatch.setattr(smi, "_library_version", lambda: self.version)
        monkeypatch.setattr(settings, "os", SimpleNamespace(geteuid=lambda: 0))
        monkeypatch.setattr(setter, "_HELPERS", 0)
        monkeypatch.setattr(Programs, "nvidia_smi", staticmethod(self._nvidia_smi))
        monkeypatch.setattr(Programs, "gpufleet_gpu_settings", staticmethod(self.command), raising=False)
        monkeypatch.setattr(archive, "sources_of", _sources_of)
        monkeypatch.setattr(archive, "pack", archive.fingerprint)  # compiling takes most of the time otherwise
        self.plug_in(models, minors)

    def plug_in(self, models, minors=(), serial="node"):
        described = hardware.describe(serial, models, False, None, False, minors=minors)
        self.gpus = described["gpus"]
        for index, gpu in enumerate(self.gpus):
            gpu["address"] = bus(index)
            self.host.take([f"/sys/bus/pci/devices/{bus(index)}/driver"])
            self.host.pci(bus(index), gpu["device"], driver="nvidia")
        machine.put(machine.HARDWARE, json.dumps(described))

    def _nvidia_smi(self, *arguments):
        if _READS.isdisjoint(arguments):
            self.host.step()
            self.changes.append(arguments)
        return self.smi(" ".join(arguments))

    def smi(self, arguments):
        try:
            return smi._answer(arguments.split())
        except mig.FailedError as failure:
            return failure.args

    def query(self, fields):
        return self.smi(f"--query-gpu={fields} --format=csv,noheader,nounits")[1].splitlines()

    def layouts(self):
        """For each GPU, its devices and their places. None where MIG is off."""
        found = (machine.mig_layout().get(gpu["uuid"]) for gpu in self.gpus)
        return [
            rows and sorted((one["start"], part["name"]) for one in rows for part in one["compute"]) for rows in found
        ]

    def locked(self, kind="gpu"):
        return [settings._stored().get(gpu["uuid"], {}).get(f"locked_{kind}") or None for gpu in self.gpus]

    def set(self, **options):
        return self.host.run(SETTINGS, **options)

    def converge(self, **options):
        return self.host.converge(SETTINGS, **options)

    def start(self, name, gpu=None):
        pid = 5000000 + len(list(self.host.path("/proc").glob("5*")))
        self.host.write(f"/proc/{pid}/comm", name)
        if gpu is not None:
            self.busy[gpu] = [pid]
            self.host.path(f"/proc/{pid}/fd").mkdir()
            self.host.path(f"/proc/{pid}/fd/3").symlink_to(f"/dev/nvidia{self.gpus[gpu].get('minor', gpu)}")

    def command(self, *flags):
        ledger = Ledger(ScratchMachine(self.host), ScratchShell(self.host), dry=False)
        try:
            command.bring_back(ledger, only_clocks="--clocks" in flags)
        except Refusal as failure:
            return 1, str(failure)
        return 0, "\n".join(ledger.warnings)

    def reload(self):
        mig.forget()
        settings.forget()

    def reboot(self):
        """Returns what the unit says."""
        shutil.rmtree(self.host.path("/state/lost"), ignore_errors=True)
        self.busy, self.boots = {}, self.boots + 1
        self.host.reboot()
        self.host.update("units", dict.fromkeys(("gpufleet-nvidia-devices.service", boot.UNIT)))  # they end
        self.host.write("/proc/sys/kernel/random/boot_id", str(self.boots))
        has_unit = self.host.path("/etc/systemd/system/gpufleet-gpu-settings.service").exists()
        return self.command() if has_unit else None
