"""A run's own count of its failures, across batches. It is kept in files, since each task is a process of its own."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ...module_utils._errors import Refusal
from .._ansible_internals import run_folder
from .._summary.table import counted, name_some
from .batches import BATCH, RESUMED, Batch

Report = dict[str, Any]


def _way_back(report: Report) -> str:
    """For a node that stopped answering after a reboot. A plan names the kernel only where that moves."""
    if not (kernel := (report.get("before") or {}).get("kernel")):
        return ""
    return (
        "\nIt stopped answering after the reboot for another kernel. Fix: If it stays down, power cycle it."
        f" It then starts its old kernel {kernel}. Then run again, which checks it and returns it to service."
    )


class Progress:
    def __init__(self, directory: Path) -> None:
        self._directory = directory

    def _write(self, name: str, value: object) -> None:
        draft = self._directory / f"draft-{os.getpid()}"
        draft.write_text(json.dumps(value))
        draft.replace(self._directory / name)

    def _read(self, name: str) -> Any:
        try:
            return json.loads((self._directory / name).read_text())
        except FileNotFoundError:
            return None

    def _gate(self) -> Any:
        if (gate := self._read("gate")) is None:
            raise Refusal(
                "No rollout has been planned in this run.", "Run the playbook gpufleet.nvidia.upgrade or repair."
            )
        return gate

    def start(self, reports: Mapping[str, Report], batches: list[Batch], budget: int | None) -> None:
        """With no `budget`, only a node that the work has harmed stops the run."""
        shutil.rmtree(self._directory, ignore_errors=True)
        for folder in ("unsettled", "notes", "reports"):
            (self._directory / folder).mkdir(parents=True)
        order = [(host, number, batch.role) for number, batch in enumerate(batches) for host in batch.hosts]
        places = {host: [index, number, role] for index, (host, number, role) in enumerate(order)}
        refused = [host for host, report in reports.items() if report.get("error")]
        unserved = [host for host in refused if reports[host].get("unserved")]
        self._write("gate", {"budget": budget, "refused": refused, "unserved": unserved, "places": places})
        self._write("plans", reports)

    def stopped_because(self, batch: float = float("inf")) -> str | None:
        """A node of an earlier batch that never reported has dropped out of the run, and counts as failed."""
        gate = self._gate()
        paths = sorted((self._directory / "unsettled").iterdir())
        notes = [note for path in paths if (note := self._read(f"unsettled/{path.name}"))]
        if gate["budget"] is None:
            harmed = [note["host"] for note in notes if note.get("harmed")]
            return f"{name_some(harmed)} did not come back with a working driver" if harmed else None
        if gate["unserved"]:
            return f"the bundle does not serve {name_some(gate['unserved'])}"
        failed = [note["host"] for note in notes if note["failed"] or gate["places"][note["host"]][1] < batch]
        # One that an old fault still holds is no canary, and must not block every later run.
        held = [note["host"] for note in notes if note.get("held")]
        if first := [host for host in failed if gate["places"][host][2] != BATCH and host not in held]:
            return f"{name_some(first)} went first and failed"
        failed += gate["refused"]
        if len(failed) > gate["budget"]:
            failures = f"{counted(len(failed), 'node')} failed ({name_some(failed)})"
            return f"{failures}, and gpufleet_upgrade_max_failures allows {gate['budget']}"
        return None

    def admit(self, host: str) -> bool:
        index, batch, role = self._gate()["places"][host]
        if role != RESUMED and self.stopped_because(batch):
            return False
        self._write(f"unsettled/{index}", {"host": host, "failed": False})
        return True

    def keep_notes(self, host: str, notes: Iterable[str]) -> None:
        name = f"notes/{self._gate()['places'][host][0]}"
        self._write(name, [*(self._read(name) or ()), *notes])

    def record(self, host: str, report: Report) -> None:
        index, __, role = self._gate()["places"][host]
        self._write(f"reports/{index}", report)
        if report["error"]:
            held, harmed = role == RESUMED and bool(report.get("only_old_faults")), report.get("harmed")
            self._write(f"unsettled/{index}", {"host": host, "failed": True, "held": held, "harmed": harmed})
        else:
            (self._directory / f"unsettled/{index}").unlink()

    def reports(self) -> dict[str, Report]:
        reports: dict[str, Report] = self._read("plans")
        for host, (index, __, __) in self._gate()["places"].items():
            if news := self._read(f"reports/{index}"):
                kept = self._read(f"notes/{index}")  # None unless it was told to reboot
                reports[host].update(news, notes=[*reports[host]["notes"], *(kept or ()), *news["notes"]])
                if kept is not None and news["outcome"] == "lost":
                    reports[host]["error"] += _way_back(reports[host])
            elif self._read(f"unsettled/{index}"):
                reports[host].update(outcome="lost", error="The node dropped out of the run. Fix: Run again.")
        return reports


def this_run() -> Progress:
    return Progress(run_folder() / "gpufleet-rollout")
