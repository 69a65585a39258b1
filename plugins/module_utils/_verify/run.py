"""All checks of one host, each after those that it depends on."""

from __future__ import annotations

import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from .._options.tables.verify import KINDS, LOAD_KINDS
from .._probe.cuda.login import Login, read_login
from .._probe.machine import Machine
from .._probe.model import Cudnn, Toolkit
from .._probe.prefix_records import CUDNN, is_ours
from .._probe.recorded import is_left_to_a_user, recorded_environments
from .._probe.survey import survey_host
from .._probe.survey_model import Survey, own_gpus
from .._version import numbers
from . import cudnn, history, toolkits
from .children import Children, side_by_side
from .findings import errors_to_check, failed_by_facts
from .frameworks import check_environment, check_frameworks
from .gpus import check_bandwidth, check_driver, check_kernel
from .libraries import check_library
from .load import LoadTest
from .model import ASIDE, FAILED, GPU_KINDS, PASSED, SKIPPED, Check, Options, Verdict
from .targets import Target, driver_obstacle, find_targets

_DRIVER_LIBRARIES = ("libcuda.so*", "libnvidia-*")
_LEAST_READING_SECONDS = 20  # nvidia-smi needs this on a big host, however short a check's deadline is


def verify_host(options: Options, root: str = "", record: bool = False, allow_unchecked: bool = False) -> list[Check]:
    """`record` needs root. With `allow_unchecked`, the caller judges a GPU host whose checks could not run."""
    needs_driver = options.wants("driver", *GPU_KINDS)
    machine, survey = _read(options, root)
    # Ansible's shell reads no start-up files, but jobs get their libraries from what those set.
    library_path = [entry.directory for entry in read_login(machine).library_path]
    with tempfile.TemporaryDirectory(prefix="gpufleet-verify-") as folder:
        run = _Run(machine, survey, options, Children(folder, options.timeout, library_path))
        checks = [*(run.gpus() if needs_driver else ()), *run.toolkits(), *run.cudnn(), *run.libraries()]
        checks += run.frameworks()
    checks = _with_others_marked(machine, survey, checks)
    if any(problem.code.startswith("fabric_") for problem in errors_to_check(survey, options)):
        machine, survey = _read(options, root)  # the driver's check has waited for a fabric that was starting
    checks += failed_by_facts(survey, options, checks)
    pythons = [*filter(None, [options.python]), *(f"{path}/bin/python" for path in recorded_environments(machine))]
    checks += _failed_earlier(survey, options, checks, pythons)
    if not allow_unchecked and (failure := _unchecked(survey, options, checks)):
        checks.append(failure)
    if record:
        with suppress(OSError):  # on a full or read-only disk the result still counts, and the next run checks again
            history.record(machine, survey, options, checks)
    # A check that ran only for the sake of another is shown where it failed.
    checks = [check for check in checks if options.wants(check.kind) or check.status == FAILED]
    for kind in KINDS:
        asked = kind in options.asked and (pythons or not kind.startswith("framework"))
        if asked and kind in options.skip:
            checks.append(Verdict(SKIPPED, "The option skip leaves it out.").of(kind, "this host"))
    if not checks:
        checks = [Verdict(SKIPPED, "Nothing of this kind is here.").of(kind, "this host") for kind in options.checks]
    return sorted(checks, key=lambda check: KINDS.index(check.kind))


def _with_others_marked(machine: Machine, survey: Survey, checks: list[Check]) -> list[Check]:
    """Someone else's toolkit or cuDNN beside the default one fails only those who pick it."""
    has_default_toolkit = any(row.default for row in survey.toolkits)
    has_default_cudnn = any(copy.default for copy in survey.cudnn)
    places: set[str | None] = set()
    for row in (row for row in survey.toolkits if not row.default):
        if (has_default_toolkit and not row.managed) or is_left_to_a_user(machine, row.path):
            places.add(row.nvcc)
    for copy in (copy for copy in survey.cudnn if not copy.default):
        home = os.path.dirname(copy.path)
        is_others = has_default_cudnn and copy.method != "package" and not is_ours(machine, home, CUDNN)
        if is_others or is_left_to_a_user(machine, home):
            places.add(history.cudnn_library(copy))
    return [
        replace(check, figures={**check.figures, ASIDE: True})
        if check.status == FAILED and check.place in places
        else check
        for check in checks
    ]


def _read(options: Options, root: str) -> tuple[Machine, Survey]:
    machine = Machine(root, max(options.timeout, _LEAST_READING_SECONDS))
    subsets = ("software", "health", "usage") if options.wants("driver", *GPU_KINDS) else ("software",)
    count, platform = options.expected_gpus, options.platform
    return machine, survey_host(machine, subsets, options.search_paths, expected_gpus=count, platform=platform)


def _failed_earlier(
    survey: Survey, options: Options, checks: Sequence[Check], pythons: Sequence[str]
) -> Iterator[Check]:
    """The earlier failures of the checks that were asked for and could not run, and those of the load test."""
    for earlier in history.unresolved(survey, options, checks):
        is_other_python = earlier.kind.startswith("framework") and earlier.place not in pythons
        is_of_load_test = earlier.kind in LOAD_KINDS and earlier.kind not in options.skip and options.wants("kernel")
        if is_of_load_test or (options.wants(earlier.kind) and not is_other_python):
            reason = f"It did not run now, and it failed last time: {earlier.reason}"
            figures = {"problem": "check_failed", **({ASIDE: True} if earlier.aside else {})}
            yield Verdict(FAILED, reason, earlier.fix, figures).of(earlier.kind, earlier.subject, earlier.place)


def _unchecked(survey: Survey, options: Options, checks: Sequence[Check]) -> Check | None:
    """Unknown is not fine: a host with GPUs of its own has to pass something, and CUDA has to start on it."""
    statuses = {check.status for check in checks if not check.is_aside}
    wanted = [kind for kind in KINDS if options.wants(kind) and (options.python or not kind.startswith("framework"))]
    if not own_gpus(survey.gpus) or FAILED in statuses or not wanted:
        return None
    driver = next((check for check in checks if check.kind == "driver"), None)
    # A container sees all GPUs of its host, also where it only builds software.
    if driver and driver.status == SKIPPED and not (survey.system.platform == "container" and PASSED in statuses):
        fix = f"Remove that cause. If the host is meant to be so, skip the checks driver, {', '.join(GPU_KINDS)}."
        reason = f"The GPUs could not be checked. {driver.reason}"
        return Verdict(FAILED, reason, fix, {"problem": "unchecked"}).of("driver", "this host")
    if PASSED in statuses or "driver" in options.skip:
        return None
    reason = f"Nothing could be checked. {checks[0].reason if checks else 'Nothing of this kind is here.'}"
    return Verdict(FAILED, reason, "Ask for the check driver too.", {"problem": "unchecked"}).of(wanted[0], "this host")


class _Run:
    def __init__(self, machine: Machine, survey: Survey, options: Options, children: Children) -> None:
        self._machine, self._survey, self._options, self._children = machine, survey, options, children
        self._libcuda = [machine.root + survey.software.libcuda] if survey.software.libcuda else []
        self._free: list[Target] = []
        self._no_gpu = Verdict(SKIPPED, "No GPU is both free and working.")

    def gpus(self) -> Iterator[Check]:
        with self._children.trusted_with("/", self._libcuda, libraries=_DRIVER_LIBRARIES) as children:
            yield from map(children.signed, self._gpus(children))

    def _gpus(self, children: Children) -> Iterator[Check]:
        driver = driver_obstacle(self._machine, self._survey) or children.obstacle(sys.executable, gpu=True)
        targets = []
        if driver is None:
            targets = find_targets(self._machine, self._survey, self._options.use_busy_gpus)
            driver = check_driver(children, self._survey, targets)
        yield driver.of("driver", "this host")
        if driver.status != PASSED:
            self._no_gpu = driver if driver.status == SKIPPED else Verdict(SKIPPED, "CUDA does not start.")
            yield from (self._no_gpu.of(kind, "this host") for kind in ("kernel", "bandwidth", *LOAD_KINDS))
            return

        if self._options.wants("kernel"):
            verdicts = side_by_side(lambda target: check_kernel(children, target), targets)
            yield from (target.check("kernel", verdict) for target, verdict in zip(targets, verdicts))
            targets = [target.after(verdict, "The GPU runs no kernel.") for target, verdict in zip(targets, verdicts)]
        self._free = [target for target in targets if not target.obstacle]
        if self._options.wants("bandwidth"):
            verdicts = side_by_side(lambda target: check_bandwidth(children, self._machine, target), targets)
            yield from (target.check("bandwidth", verdict) for target, verdict in zip(targets, verdicts))
        yield from LoadTest(children, self._machine, self._survey, self._options).run(targets)

    def _gpus_for(self, place: str) -> list[Target]:
        """For a toolkit or a cuDNN: one free GPU of each kind, and those on which it has failed before."""
        of_each_kind = {target.gpu.compute_capability: target for target in reversed(self._free)}.values()
        failed_on = {name for check in self._survey.failed_checks if check.place == place for name in check.ran_on}
        return [target for target in self._free if target in of_each_kind or target.place in failed_on]

    def _loaded_libcuda(self) -> list[str]:
        """A toolkit's program and cuDNN load it only where they get a GPU."""
        return self._libcuda if self._free else []

    def toolkits(self) -> Iterator[Check]:
        found = self._survey.toolkits if self._options.wants("toolkit", "toolkit_gpu") else ()
        login = read_login(self._machine)
        for checks in side_by_side(lambda toolkit: list(self._toolkit(toolkit, login)), found):
            yield from checks

    def _toolkit(self, toolkit: Toolkit, login: Login) -> Iterator[Check]:
        subject, nvcc = f"CUDA {toolkit.version or '?'} in {toolkit.path}", toolkit.nvcc
        if not nvcc:
            yield Verdict(SKIPPED, "This toolkit has no nvcc.").of("toolkit", subject)
            return
        known = {gpu.compute_capability for gpu in own_gpus(self._survey.gpus)}
        with toolkits.children_for(self._children, toolkit, login, self._loaded_libcuda()) as children:
            built = toolkits.check_nvcc(children, toolkit, sorted(filter(None, known), key=numbers), login)
            yield children.signed(built).of("toolkit", subject, nvcc)
            if built.status != PASSED:
                yield Verdict(SKIPPED, "The toolkit check did not pass.").of("toolkit_gpu", subject, nvcc)
            elif not self._free:
                yield self._no_gpu.of("toolkit_gpu", subject)
            elif self._options.wants("toolkit_gpu"):
                for target in self._gpus_for(nvcc):
                    verdict = children.signed(toolkits.check_program(children, toolkit, self._survey, target))
                    yield verdict.of("toolkit_gpu", f"{subject} on {target.subject}", nvcc, [target.place])

    def cudnn(self) -> Iterator[Check]:
        for copy in self._survey.cudnn if self._options.wants("cudnn", "cudnn_handle") else ():
            with cudnn.children_for(self._children, copy, self._survey.toolkits, self._loaded_libcuda()) as children:
                yield from map(children.signed, self._cudnn(children, copy))

    def _cudnn(self, children: Children, copy: Cudnn) -> Iterator[Check]:
        subject, library = f"cuDNN {copy.version} in {copy.path}", history.cudnn_library(copy)
        loaded = cudnn.check_version(children, copy, self._survey.toolkits)
        yield loaded.of("cudnn", subject, library)
        if loaded.status != PASSED:
            yield Verdict(SKIPPED, "The cudnn check did not pass.").of("cudnn_handle", subject)
        elif not self._free:
            yield self._no_gpu.of("cudnn_handle", subject)
        elif self._options.wants("cudnn_handle"):
            for target in self._gpus_for(library):
                verdict = cudnn.check_handle(children, copy, self._survey.toolkits, target)
                yield verdict.of("cudnn_handle", f"{subject} on {target.subject}", library, [target.place])

    def libraries(self) -> list[Check]:
        found = self._survey.libraries if self._options.wants("library") else ()
        return side_by_side(lambda copy: check_library(self._children, copy, self._survey, self._machine.root), found)

    def frameworks(self) -> Iterator[Check]:
        options = self._options
        if not options.wants("framework", "framework_gpu"):
            return
        if options.python:
            yield from check_frameworks(self._children, options, self._free, self._no_gpu)
        for path in recorded_environments(self._machine):
            if f"{path}/bin/python" != options.python:
                yield from check_environment(self._children, options, path, self._free, self._no_gpu)
