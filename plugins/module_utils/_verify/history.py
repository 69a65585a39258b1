"""What a host remembers of its checks: failures until they pass, and passes until the next boot or driver."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict, astuple

from .._probe import failed_checks, health
from .._probe.failed_checks import FailedCheck, still_counts
from .._probe.machine import Machine
from .._probe.model import Cudnn
from .._probe.recorded import recorded_environments
from .._probe.survey_model import Survey, own_gpus
from .._stored import CANNOT_READ, dump_stored, load_stored
from .._system import files
from .._version import major
from .model import FAILED, GPU_KINDS, IDLE_MIB, PASSED, Check, Options

PASSED_PATH = "/run/gpufleet-verified.json"  # a reboot clears it
_FORMAT = 1
_OF_EACH_GPU = ("kernel", "bandwidth", "memory", "compute", "throughput")
_OF_THE_HOST = ("driver", "peer_copy", "nccl")  # their failures need no place


def cudnn_library(copy: Cudnn) -> str:
    """By the name that programs ask for, so that a wrong or missing link shows."""
    return f"{copy.path}/libcudnn.so.{major(copy.version or '0')}"


def _key(check: Check | FailedCheck) -> tuple[str, str]:
    """A host has one NCCL to check, wherever that is, and an interpreter has several frameworks."""
    return check.kind, check.subject if check.kind.startswith(("framework", "nccl")) else check.place


def _is_repeated(survey: Survey, earlier: FailedCheck, checks: Sequence[Check]) -> bool:
    """Whether the check has run again, on all of its GPUs and MIG instances that the host still has."""
    gpus = own_gpus(survey.gpus)
    present = {gpu.pci_bus_id for gpu in gpus} | {row.get("uuid") for gpu in gpus for row in gpu.mig_devices}
    again = [check for check in checks if _key(check) == _key(earlier)]
    return bool(again) and present.intersection(earlier.ran_on) <= {name for check in again for name in check.ran_on}


def unresolved(survey: Survey, options: Options, checks: Sequence[Check]) -> list[FailedCheck]:
    """The earlier failures whose checks have neither passed nor failed in this run."""
    decided = [check for check in checks if check.status in (PASSED, FAILED) and not check.from_facts]
    # A run that looked for all frameworks of an interpreter also shows which of them are no longer there.
    searched = {options.python} if not options.frameworks and options.wants("framework") else set()
    searched |= {check.place for check in decided if check.kind == "framework"} - {options.python}  # our environments
    found = {check.subject for check in checks}
    undecided = (earlier for earlier in survey.failed_checks if not _is_repeated(survey, earlier, decided))
    return [earlier for earlier in undecided if earlier.place not in searched or earlier.subject in found]


def _driver(survey: Survey) -> str:
    return f"{survey.driver.loaded_version} {survey.driver.kernel_modules}"


def _environments(machine: Machine, has_idle_gpu: bool) -> Iterator[tuple[str, str, str]]:
    for path in recorded_environments(machine):
        from .._probe.environments import read_made

        made = read_made(machine, path)
        kinds = ("framework", "framework_gpu") if has_idle_gpu and made and made.on_gpu else ("framework",)
        yield from ((kind, f"{path}/bin/python", made.generation if made else "") for kind in kinds)


def _subjects(machine: Machine, survey: Survey) -> set[tuple[str, str, str]]:
    """Kind, place and identity of each check that could run now."""
    gpus = own_gpus(survey.gpus)
    idle = [gpu for gpu in gpus if not (gpu.usage and (gpu.usage.memory_used_mib or 0) > IDLE_MIB)]
    subjects = {("driver", "", "")} if gpus else set()
    subjects |= {(kind, gpu.pci_bus_id or "", gpu.uuid or "") for gpu in idle for kind in _OF_EACH_GPU}
    kinds = ("toolkit", "toolkit_gpu") if idle else ("toolkit",)
    subjects |= {(kind, row.nvcc, row.version or "") for row in survey.toolkits if row.nvcc for kind in kinds}
    subjects |= {("library", copy.path, copy.version) for copy in survey.libraries if copy.managed}
    subjects |= set(_environments(machine, bool(idle)))
    kinds = ("cudnn", "cudnn_handle") if idle else ("cudnn",)
    return subjects | {(kind, cudnn_library(copy), copy.version or "") for copy in survey.cudnn for kind in kinds}


def _passed_before(machine: Machine, survey: Survey) -> set[tuple[str, str, str]]:
    try:
        stored = load_stored(machine.read(PASSED_PATH), PASSED_PATH, _FORMAT)
        return set(map(tuple, stored["checks"])) if stored["driver"] == _driver(survey) else set()
    except CANNOT_READ:
        return set()


def has_unchecked(machine: Machine, survey: Survey, options: Options) -> bool:
    return any(options.wants(kind) for kind, *__ in _subjects(machine, survey) - _passed_before(machine, survey))


def record(machine: Machine, survey: Survey, options: Options, checks: Sequence[Check]) -> None:
    """A failure that only repeats the facts is not kept: the facts have it for as long as it holds."""
    gpus, ran = len(survey.gpus), {_key(check) for check in checks if check.status == PASSED}
    # That of a GPU which is with a guest, or of a prefix which is not mounted, counts again when that is back.
    dormant = set(failed_checks.read_failed_checks(machine) or ()) - set(survey.failed_checks)
    failures = [*unresolved(survey, options, checks), *(check for check in dormant if _key(check) not in ran)]
    new = [
        FailedCheck(
            check.kind, check.subject, check.reason, check.fix or "", check.place, gpus, check.is_aside, check.ran_on
        )
        for check in checks
        if check.status == FAILED and not check.from_facts and (check.place or check.kind in _OF_THE_HOST)
    ]
    # A file that is not there is the facts' to report, and may come back in another place.
    failures += [check for check in new if not check.place.startswith("/") or still_counts(machine, check, (), gpus)]
    rows = [asdict(check) for check in sorted(set(failures), key=astuple)]
    passed = {(check.kind, check.place) for check in checks if check.status == PASSED}
    # A toolkit_gpu that waits for a free GPU has no place.
    passed |= {(check.kind, check.place) for check in checks if check.kind == "toolkit_gpu"}
    # Work that a GPU was not free for is still owed. What is skipped for another reason will be skipped again.
    asked = (subject for subject in _subjects(machine, survey) if options.wants(subject[0]))
    done = {subject for subject in asked if subject[0] not in GPU_KINDS or subject[:2] in passed}
    done |= _passed_before(machine, survey)
    sound = all(check.status != FAILED or check.is_aside for check in checks)
    stored = dump_stored(_FORMAT, {"driver": _driver(survey), "checks": sorted(done)})
    _store(machine, PASSED_PATH, stored if sound else None)
    present = {gpu.pci_bus_id: gpu.uuid for gpu in survey.gpus if gpu.pci_bus_id}
    is_accepted = ("driver", "") in passed or survey.health.expected_gpus == len(present)
    if sound and is_accepted and present != survey.health.verified_gpus:
        _store(machine, health.VERIFIED_GPUS, health.dump_verified(machine, present) if present else None)
    if rows or failed_checks.PATH not in survey.files.unreadable:  # what it holds is unknown, and so not cleared
        _store(machine, failed_checks.PATH, dump_stored(failed_checks.FORMAT, {"checks": rows}) if rows else None)


def _store(machine: Machine, path: str, content: str | None) -> None:
    """Whole or not at all, and readable by all, as the facts need no root."""
    folder = os.path.dirname(machine.root + path)
    if content is None:
        if machine.exists(path):
            files.remove(machine.root + path)
            with suppress(OSError):
                os.rmdir(folder)
        return
    if not os.path.isdir(folder):
        os.makedirs(folder)
        os.chmod(folder, 0o755)
    files.write(machine.root + path, content.encode(), keep_hard_links=False)
