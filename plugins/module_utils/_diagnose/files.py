"""Problems of installed files, of checks that failed earlier, and of what could not be read."""

from __future__ import annotations

from collections.abc import Iterator

from .._probe import failed_checks
from .._probe.damage.file_status import DAMAGED, MISSING, REPLACED, UNREADABLE
from .._probe.damage.package_files import CONTAINER, CUDNN, DRIVER, TOOLKIT
from .._probe.survey_model import Survey
from .._text import some
from .model import ERROR, INFO, NOTHING, REINSTALL, WARNING, Problem, can_provision

_DAMAGE = {
    DRIVER: ("driver_files_damaged", ERROR),
    TOOLKIT: ("toolkit_files_damaged", ERROR),
    CUDNN: ("cudnn_files_damaged", ERROR),
    CONTAINER: ("container_files_damaged", ERROR),
}
_LIBRARY = ("cuda_library_damaged", ERROR)
LIBRARY_DAMAGED = _LIBRARY[0]
DAMAGE_CODES = (*(code for code, __ in _DAMAGE.values()), LIBRARY_DAMAGED)
_NAMES = {TOOLKIT: "toolkit", CUDNN: "cuDNN"}
_PROVISION = "Run the playbook gpufleet.nvidia.provision"


def file_problems(survey: Survey) -> Iterator[Problem]:
    yield from _packages(survey)
    yield from _prefixes(survey)
    if survey.damaged_libraries:
        message = f"Libraries that gpufleet.nvidia installed are missing or damaged: {some(survey.damaged_libraries)}."
        fix = f"{_PROVISION} with them in cuda_libraries, or with cuda_libraries_state: absent."
        yield Problem(*_LIBRARY, message, fix, REINSTALL)
    for part, place in survey.files.gone:
        role = "cuda_toolkit" if part == TOOLKIT else "cudnn"
        yield Problem(
            *_DAMAGE[part],
            f"The {_NAMES[part]} that gpufleet.nvidia installed {place} is gone.",
            f"Mount its file system if that is missing. {_PROVISION} with the same versions to install it again, or"
            f" with {role}_state: absent if it was removed on purpose.",
        )
    fix = "Read the facts as root and with a longer `timeout`. If that does not help, repair it or restore a backup."
    for what in survey.files.unreadable:
        yield Problem("not_readable", WARNING, f"{what} cannot be read, so what it lists was not checked.", fix)


def _packages(survey: Survey) -> Iterator[Problem]:
    command = survey.traits.package_manager.reinstall
    for part, finding in _DAMAGE.items():
        if damaged := [row for row in survey.files.packages if row.part == part]:
            names = list(dict.fromkeys(row.package.name for row in damaged))
            files = [path for row in damaged for path in row.files]
            message = f"Files of {some(names)} are missing or damaged: {some(files)}."
            by_hand = f"`{command} {' '.join(names)}`"
            if (part == DRIVER and not can_provision(survey)) or not survey.system.row:
                yield Problem(*finding, message, f"Run {by_hand}.")
            else:
                yield Problem(*finding, message, f"{_PROVISION}, or {by_hand}.", REINSTALL)


def _prefixes(survey: Survey) -> Iterator[Problem]:
    for home, changes in survey.files.prefixes:
        for part, name in _NAMES.items():
            own = [change for change in changes if change.owner == part]
            if lost := [change.name for change in own if change.kind in (MISSING, DAMAGED)]:
                message = f"Files of the {name} in {home} are missing or damaged: {some(lost)}."
                fix = f"{_PROVISION} with the versions that installed it."
                yield Problem(*_DAMAGE[part], message, fix, REINSTALL)
            if theirs := [change.name for change in own if change.kind == REPLACED]:
                message = f"Someone has replaced files of the {name} in {home}: {some(theirs)}. They stay as they are."
                fix = "To get the installed ones back, delete these and run gpufleet.nvidia.provision."
                yield Problem("files_replaced", INFO, message, fix, NOTHING)
            if unread := [change.name for change in own if change.kind == UNREADABLE]:
                message = f"Files of the {name} in {home} cannot be read, and were not checked: {some(unread)}."
                fix = "Check their permissions, or restore them from a backup."
                yield Problem("not_readable", WARNING, message, fix)


def check_problems(survey: Survey) -> Iterator[Problem]:
    subjects: dict[tuple[str, str, str, bool], list[str]] = {}
    for check in survey.failed_checks:
        subjects.setdefault((check.kind, check.reason, check.fix, check.fails_the_host), []).append(check.subject)
    for (kind, reason, fix, fails_the_host), names in subjects.items():
        yield Problem(
            "check_failed",
            ERROR if fails_the_host else WARNING,
            f"The {kind} check of {', '.join(names)} failed, and has not passed since: {reason}",
            f"{fix} Then run that check again as root, with the playbook gpufleet.nvidia.verify. If it no longer"
            f" applies, delete {failed_checks.PATH}.",
        )
