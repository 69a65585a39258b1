"""Child processes with a deadline. A sick driver can crash or hang whatever calls it, so the module never does."""

from __future__ import annotations

import inspect
import json
import signal
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from .._probe.machine import Machine, Output
from .jobs import answer, cudnn, framework, gpu, libcuda

_PACKAGE = "gpufleet_jobs"
_AT_ONCE = 8
_LONGEST_MESSAGE = 600
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class Outcome:
    figures: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    cuda_error: int | None = None
    timed_out: bool = False


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        return list(pool.map(work, items))


def _sentence(text: str) -> str:
    line = " ".join(text.split())
    return line[:_LONGEST_MESSAGE] + "..." if len(line) > _LONGEST_MESSAGE else line.rstrip(".") + "."


class Children:
    """They work in `folder`, and write nowhere else."""

    def __init__(self, folder: str, timeout: float, library_path: Sequence[str]) -> None:
        self.folder = Path(folder)
        self.timeout = timeout
        self.library_path = library_path
        (self.folder / _PACKAGE).mkdir()
        (self.folder / _PACKAGE / "__init__.py").touch()
        # Under Ansible these modules exist only inside a zip file.
        for module in (answer, cudnn, framework, gpu, libcuda):
            name = module.__name__.rpartition(".")[2]
            (self.folder / _PACKAGE / f"{name}.py").write_text(inspect.getsource(module))

    def command(self, words: Iterable[str], environment: Mapping[str, str]) -> Output:
        variables = {
            **dict.fromkeys(("TMPDIR", "XDG_CACHE_HOME", "KERAS_HOME"), str(self.folder)),
            "LD_LIBRARY_PATH": ":".join(self.library_path),
            "CUDA_CACHE_DISABLE": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
            **environment,
        }
        settings = [f"{name}={value}" for name, value in variables.items()]
        in_folder = ("/bin/sh", "-c", 'cd "$1" && shift && exec "$@"', "sh", str(self.folder))
        unset = ("-u", "CUDA_VISIBLE_DEVICES", "-u", "PYTHONSAFEPATH")
        output = Machine(timeout=self.timeout).run("/usr/bin/env", *unset, *settings, *in_folder, *words)
        return output or Output(126, "", "No child process could be started")

    def job(
        self, step: str, environment: Mapping[str, str], interpreter: str = sys.executable, **arguments: Any
    ) -> Outcome:
        """`step` is a file of jobs/ and a function in it, such as gpu.kernel."""
        module, function = step.split(".")
        output = self.command([interpreter, "-m", f"{_PACKAGE}.{module}", function, json.dumps(arguments)], environment)
        __, marked, rest = output.text.rpartition(answer.MARK)
        if output.status != 0 or not marked:
            return self.failure(output)
        said = json.loads(rest.splitlines()[0])
        if "error" in said:
            return Outcome(error=_sentence(said["error"]), cuda_error=said.get("cuda_error"))
        return Outcome(said["figures"])

    def failure(self, output: Output) -> Outcome:
        if output.status is None:
            return Outcome(error=f"It did not end within {self.timeout:g} s.", timed_out=True)
        ending = f"ended with status {output.status} and no result"
        if output.status < 0:
            ending = f"crashed ({signal.strsignal(-output.status)})"
        lines = (output.errors.strip() or output.text.strip()).splitlines()
        # A compiler names the cause first, and everything else names it last.
        said = " ".join([line for line in lines if "error" in line or "fatal" in line][:2] or lines[-2:])
        return Outcome(error=_sentence(f"It {ending}: {said}" if said else f"It {ending}"))
