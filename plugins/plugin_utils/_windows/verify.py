"""cuda_verify on Windows: which programs win_cuda_checks runs, and what their output means."""

from __future__ import annotations

import ntpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ...module_utils._diagnose.model import ERROR
from ...module_utils._errors import tail
from ...module_utils._options.tables.verify import KINDS
from ...module_utils._probe.model import Toolkit
from ...module_utils._probe.survey_model import GpuFacts
from ...module_utils._verify.model import ASIDE, FAILED, PASSED, SKIPPED, Check, Options, Verdict
from ...module_utils._version import agree, series
from .facts import INSTALL_DRIVER, diagnose
from .host import Copy, WindowsHost
from .remote import Remote

Output = Mapping[str, Any]  # rc, stdout and stderr
Run = tuple[dict[str, Any], Callable[[Output], Iterable[Check]]]

_ON_WINDOWS = ("driver", "bandwidth", "toolkit", "toolkit_gpu", "cudnn", "library")  # it never has such a library
_HOST = "this host"
_DRIVER_FIX = "Read the GPU's status in Device Manager, restart the host, and if it stays so, reinstall the driver."
_BUSY = Verdict(SKIPPED, "A GPU is busy. gpufleet_verify_use_busy_gpus: true works on it anyway.")
_NO_CUDA = Verdict(SKIPPED, "CUDA does not start.")


def verify(remote: Remote, host: WindowsHost, options: Options) -> list[Check]:
    checks: list[Check] = []
    runs = list(_runs(host, options, checks))
    if runs:
        outputs = remote.call("win_cuda_checks", runs=[run for run, __ in runs], timeout=options.timeout)["results"]
        checks += [check for (__, judge), output in zip(runs, outputs) for check in judge(output)]
    checks += _from_facts(host, options)
    checks = [check for check in checks if options.wants(check.kind) or check.status == FAILED]
    for kind in (kind for kind in KINDS if kind in options.asked and (options.python or "framework" not in kind)):
        if kind in options.skip:
            checks.append(Verdict(SKIPPED, "The option skip leaves it out.").of(kind, _HOST))
        elif kind not in _ON_WINDOWS:
            checks.append(Verdict(SKIPPED, "This check does not run on Windows.").of(kind, _HOST))
    if host.survey.gpus and "driver" not in options.skip and all(check.status == SKIPPED for check in checks):
        checks.append(Verdict(FAILED, "Nothing could be checked.", "Ask for the check driver too.").of("driver", _HOST))
    nothing = [Verdict(SKIPPED, "Nothing of this kind is here.").of(kind, _HOST) for kind in options.checks]
    return sorted(checks or nothing, key=lambda check: KINDS.index(check.kind))


def _runs(host: WindowsHost, options: Options, checks: list[Check]) -> Iterator[Run]:
    """Adds to `checks` those that need no run."""
    survey = host.survey
    has_gpus = any(gpu.kernel_driver == "nvidia" for gpu in survey.gpus)
    is_busy = any(map(_is_busy, survey.gpus)) and not options.use_busy_gpus
    if has_gpus and options.wants("driver", "bandwidth"):
        question = "copies" if options.wants("bandwidth") and not is_busy else "devices"
        yield {"path": "nvcuda.dll", "question": question}, partial(_judge_gpus, host, question)
        checks += [_BUSY.of("bandwidth", _HOST)] * is_busy
    for toolkit in survey.toolkits:
        subject, folders = f"CUDA {toolkit.version or '?'} in {toolkit.path}", _folders(toolkit.path)
        is_aside = not (toolkit.default or toolkit.managed) and any(row.default for row in survey.toolkits)
        if toolkit.nvcc and options.wants("toolkit"):
            run = {"path": toolkit.nvcc, "arguments": "-V", "folders": folders}
            yield run, partial(_one, partial(_judge_nvcc, toolkit), "toolkit", subject, is_aside)
        elif not toolkit.nvcc:
            checks.append(Verdict(SKIPPED, "This toolkit has no nvcc.").of("toolkit", subject))
        for demo in host.demos(toolkit.path) if has_gpus and options.wants("toolkit_gpu") else ():
            if is_busy:
                checks.append(_BUSY.of("toolkit_gpu", f"{demo} of {subject}"))
                continue
            run = {"path": ntpath.join(toolkit.path, "extras", "demo_suite", f"{demo}.exe"), "folders": folders}
            yield run, partial(_one, _judge_demo, "toolkit_gpu", f"{demo} of {subject}", is_aside)
    for copy in host.copies if options.wants("cudnn") else ():
        is_aside = not (copy.is_ours or copy.cudnn.default) and any(row.default for row in survey.cudnn)
        run = {"path": copy.library, "question": "cudnn", "folders": [copy.cudnn.path, *_folders(copy.home)]}
        subject = f"cuDNN {copy.cudnn.version} in {copy.cudnn.path}"
        yield run, partial(_one, partial(_judge_cudnn, copy), "cudnn", subject, is_aside)


def _is_busy(gpu: GpuFacts) -> bool:
    """A desktop always holds some memory, so any use at all would skip every workstation."""
    used, percent = (gpu.usage.memory_used_mib, gpu.usage.gpu_percent) if gpu.usage else (0, 0)
    return (percent or 0) >= 50 or (used or 0) > (gpu.memory_total_mib or 0) / 2


def _folders(home: str | None) -> list[str]:
    return [ntpath.join(home, "bin"), ntpath.join(home, "bin", "x64")] if home else []


def _one(judge: Callable[[Output], Verdict], kind: str, subject: str, is_aside: bool, output: Output) -> list[Check]:
    verdict = judge(output)
    is_marked = is_aside and verdict.status == FAILED
    return [(replace(verdict, figures={ASIDE: True}) if is_marked else verdict).of(kind, subject)]


def _trouble(output: Output) -> str:
    if output["rc"] is None:
        return "It did not finish in time."
    if said := re.search(r"^error (.*\S)", output["stdout"], re.MULTILINE):
        return said[1].rstrip(".") + "."
    return f"It ended with status {output['rc']}. {tail(output['stdout'] + output['stderr'], 3)}".strip()


def _judge_gpus(host: WindowsHost, question: str, output: Output) -> Iterator[Check]:
    text = output["stdout"].replace("\r", "")
    names = dict(re.findall(r"^gpu ([0-9]+) (.*)$", text, re.MULTILINE))
    expected = sum(gpu.kernel_driver == "nvidia" and gpu.mig_mode != "enabled" for gpu in host.survey.gpus)
    if not re.search(r"^count ", text, re.MULTILINE):
        yield Verdict(FAILED, f"CUDA does not start. {_trouble(output)}", _DRIVER_FIX).of("driver", _HOST)
        yield from [_NO_CUDA.of("bandwidth", _HOST)] * (question == "copies")
        return
    if len(names) < max(expected, 1):
        fix = f"Unset CUDA_VISIBLE_DEVICES, if the machine sets it. Otherwise: {_DRIVER_FIX}"
        yield Verdict(FAILED, f"CUDA finds {len(names)} of {expected} GPUs.", fix).of("driver", _HOST)
    else:
        yield Verdict(PASSED, f"CUDA starts, and finds {', '.join(names.values())}.").of("driver", _HOST)
    for index, name in names.items() if question == "copies" else ():
        if rates := re.search(rf"^copied {index} ([0-9]+) ([0-9]+)$", text, re.MULTILINE):
            there, back = (round(int(rate) / 1e9, 2) for rate in rates.groups())
            figures = {"name": name, "to_gpu_gb_s": there, "from_gpu_gb_s": back}
            verdict = Verdict(PASSED, f"{there:g} GB/s to the GPU, and {back:g} GB/s back.", figures=figures)
        else:
            said = re.search(rf"^not_copied {index} (.*)$", text, re.MULTILINE)
            verdict = Verdict(FAILED, f"{said[1]}." if said else _trouble(output), _DRIVER_FIX)
        yield verdict.of("bandwidth", f"GPU {index}")


def _judge_nvcc(toolkit: Toolkit, output: Output) -> Verdict:
    found = re.search(r"release ([0-9.]+), V([0-9.]+)", output["stdout"]) if output["rc"] == 0 else None
    fix = "Remove this toolkit, and install it again."
    if not found:
        return Verdict(FAILED, f"nvcc -V fails. {_trouble(output)}", fix)
    if not agree(found[1], series(toolkit.version or "")):
        return Verdict(FAILED, f"Its nvcc is that of CUDA {found[1]}.", fix)
    return Verdict(PASSED, f"nvcc -V says {found[2]}.", figures={"version": found[2]})


def _judge_demo(output: Output) -> Verdict:
    if output["rc"] == 0 and "Result = PASS" in output["stdout"]:
        return Verdict(PASSED, "Result = PASS")
    return Verdict(FAILED, _trouble(output), f"If the driver is too old for this toolkit: {INSTALL_DRIVER}")


def _judge_cudnn(copy: Copy, output: Output) -> Verdict:
    found = re.search(r"^version ([0-9]+)", output["stdout"], re.MULTILINE) if output["rc"] == 0 else None
    fix = "Remove cuDNN's files there, and install one release again."
    if not found:
        return Verdict(FAILED, f"{copy.library} does not load. {_trouble(output)}", fix)
    number = int(found[1])
    step = 10000 if number >= 90000 else 1000  # cuDNN 9 has two digits for its minor
    version = f"{number // step}.{number % step // 100}.{number % 100}"
    if not agree(version, str(copy.cudnn.version)):
        return Verdict(FAILED, f"The DLL is cuDNN {version}.", fix)
    return Verdict(PASSED, f"cudnnGetVersion says {version}.", figures={"version": version})


def _from_facts(host: WindowsHost, options: Options) -> list[Check]:
    """The facts' errors, so that the two never disagree about a host."""
    failures = []
    for problem in diagnose(host, options.expected_gpus):
        kind = next((kind for kind in ("toolkit", "cudnn") if problem.code.startswith(kind)), "driver")
        if problem.severity == ERROR and options.wants(*(("driver", "bandwidth") if kind == "driver" else (kind,))):
            verdict = Verdict(FAILED, problem.message, problem.fix, {"problem": problem.code})
            failures.append(verdict.of(kind, f"{_HOST} ({problem.code})"))
    return failures
