"""Uninstalling one host leaves what other hosts use."""

from types import SimpleNamespace

from ansible_collections.gpufleet.nvidia.plugins.module_utils._apply import uninstall
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.record import Entry, Record
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Host, System, Toolkit

MOUNTS = """/dev/sda1 / ext4 rw 0 0
auto.master /public autofs rw 0 0
server:/export /public nfs4 rw 0 0
/dev/sdb1 /public/scratch xfs rw 0 0
"""


def test_a_toolkit_on_shared_storage_is_out_of_the_removers_sight(tmp_path, monkeypatch):
    homes = ["/public/cuda", "/public/scratch/cuda", "/publicity/cuda"]
    for path, text in {"proc/self/mounts": MOUNTS, "public/cuda/.gpufleet/toolkit.json": "{}"}.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    monkeypatch.setattr(uninstall, "Machine", lambda: Machine(str(tmp_path)))
    record = Record({f"cuda-in-{home}": Entry(wanted={"version": "12.4", "home": home}) for home in homes})
    session = SimpleNamespace(
        host=Host(System(), toolkits=tuple(Toolkit(path=home) for home in homes)),
        recorded_toolkits=dict.fromkeys(homes, "12.4"),
        ledger=SimpleNamespace(record=record, warnings=[]),
    )

    uninstall._leave_shared_toolkits(session)

    assert [toolkit.path for toolkit in session.host.toolkits] == homes[1:]
    assert [entry.wanted["home"] for entry in record.in_use.values()] == homes[1:]
    assert "/public/cuda is on shared storage" in session.ledger.warnings[0]
