"""The checks of PyTorch, TensorFlow and JAX in the user's interpreter."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._diagnose.software import mixed_cudnn_problem
from .._options.tables.verify import FRAMEWORKS
from .._probe.cuda.cudnn_parts import mixed_cudnn
from .._probe.cuda.software_search import find_software
from .._probe.machine import THIS_MACHINE
from .._probe.packages import read_packages
from .._probe.system import read_system
from .._system.accounts import as_reader
from .children import Children
from .explain import failed
from .findings import from_problem
from .model import FAILED, PASSED, SKIPPED, Check, Options, Verdict
from .runner import python_trees
from .targets import Target

_NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}
# TensorFlow and JAX would take nearly all of each GPU's memory.
_MODEST = {"TF_FORCE_GPU_ALLOW_GROWTH": "true", "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
_LIBRARY_PATH = "Keep other copies of CUDA and cuDNN off LD_LIBRARY_PATH."


def check_frameworks(
    children: Children, options: Options, free: Sequence[Target], no_gpu: Verdict, on_gpu: Sequence[str] | None = None
) -> Iterator[Check]:
    """`on_gpu` is for an environment of ours: the frameworks that have to compute. It need not have any."""
    python = options.python or ""
    with children.trusted_with(python, python_trees(python)) as trusted:
        if obstacle := trusted.obstacle(python):
            yield obstacle.of("framework", python)
            return
        closed = trusted.obstacle(gpu=True) if free else None
        for check in _checks(trusted, options, () if closed else free, closed or no_gpu, on_gpu):
            yield trusted.signed(check)


def check_environment(
    children: Children, options: Options, path: str, free: Sequence[Target], no_gpu: Verdict
) -> Iterator[Check]:
    """For one of gpufleet_environments. Its record says which frameworks it must have."""
    from .._probe.environments import read_made

    python = f"{path}/bin/python"
    with as_reader(path):
        made = read_made(THIS_MACHINE, path) if os.path.exists(python) else None
    if made is None:
        fix = (
            "Mount it, or run provision. If it is meant to be gone, give it `{state: absent}` in gpufleet_environments."
        )
        yield Verdict(FAILED, "The environment is missing, or has lost its Python.", fix).of(
            "framework", python, python
        )
        return
    names = [name for name in FRAMEWORKS if name in (*made.packages, *made.cpu_only)]
    own = replace(options, python=python, frameworks=names)
    yield from check_frameworks(children, own, free, no_gpu, made.on_gpu)


def _checks(
    children: Children, options: Options, free: Sequence[Target], no_gpu: Verdict, on_gpu: Sequence[str] | None
) -> Iterator[Check]:
    python = options.python or ""
    found = children.job("framework.installed", _NO_GPU, python, names=FRAMEWORKS)
    names = options.frameworks or found.figures.get("names")
    if found.error:
        yield failed(found, "Set python to an interpreter on the host, 3.7 or newer.").of("framework", python)
        return
    if not names and on_gpu is not None:
        yield Verdict(PASSED, "Its Python runs.").of("framework", python, python)
        return
    if not names:
        reason = f"It has none of {', '.join(FRAMEWORKS)}."
        yield Verdict(FAILED, reason, "Name the interpreter of the right environment.").of("framework", python)
        return
    for name in dict.fromkeys(names):
        subject = f"{name} in {python}"
        loaded = children.job("framework.load", _NO_GPU, python, name=name)
        if loaded.error:
            fix = (
                f"Install {name} in that environment." if on_gpu is None else "Run provision to restore missing files."
            )
            fix += f" {_LIBRARY_PATH}"
            yield failed(loaded, fix).of("framework", subject, python)
            yield Verdict(SKIPPED, "It does not import.").of("framework_gpu", subject)
            continue
        reason = f"{name} {loaded.figures['version']} imports."
        yield Verdict(PASSED, reason, figures=loaded.figures).of("framework", subject, python)
        if options.wants("framework_gpu") and (on_gpu is None or name in on_gpu):
            verdict = (_incomplete_cudnn(python) or _compute(children, python, name, free)) if free else no_gpu
            yield verdict.of("framework_gpu", subject, python)


def _incomplete_cudnn(python: str) -> Verdict | None:
    """A framework computes well with such a cuDNN, until its first convolution."""
    machine = THIS_MACHINE
    environment = machine.resolve(os.path.dirname(os.path.dirname(python)))
    packages = read_packages(machine, read_system(machine)) or ()
    found = find_software(machine, packages, homes=[environment], environments=True)
    for mixed in mixed_cudnn(machine, found.cudnn, found.loader):
        if mixed.lacks_them and mixed.copy.method == "pip" and mixed.copy.path.startswith(f"{environment}/lib"):
            return from_problem(mixed_cudnn_problem(mixed))
    return None


def _compute(children: Children, python: str, name: str, free: Sequence[Target]) -> Verdict:
    # A process can use one MIG instance, and then no other GPU.
    chosen = [target for target in free if target.gpu.mig_mode != "enabled"] or free[:1]
    environment = {**_MODEST, "CUDA_VISIBLE_DEVICES": ",".join(target.selector for target in chosen)}
    outcome = children.job("framework.compute", environment, python, name=name, gpus=len(chosen))
    if outcome.error:
        return failed(outcome, f"Install a CUDA build of {name} that fits these GPUs and this driver. {_LIBRARY_PATH}")
    return Verdict(PASSED, f"It computes on {', '.join(target.subject for target in chosen)}.", None, outcome.figures)
