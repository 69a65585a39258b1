"""Child processes with a deadline. A sick driver can crash or hang whatever calls it, so the module never does."""

from __future__ import annotations

import glob
import inspect
import json
import os
import re
import shutil
import signal
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from .._probe.machine import Machine, Output
from .._probe.trust import Account, exposure
from .jobs import answer, cudnn, device, framework, gpu, kernels, libcuda, libraries, load, nccl, peers
from .model import SKIPPED, Check, Verdict
from .runner import runner_of

_PACKAGE = "gpufleet_jobs"
_OPEN_PLACE = "/tmp"  # the temporary directory of root may be closed to others
_CONTROL_DEVICE = "/dev/nvidiactl"
_LONGEST_MESSAGE = 600
_ACTIVITY = re.compile(f"^{answer.STEP_MARK}(.*)$", re.MULTILINE)
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_Ending = TypeVar("_Ending", Verdict, Check)


@dataclass(frozen=True)
class Outcome:
    figures: dict[str, Any] = field(default_factory=dict)
    error: str | None = None
    cuda_error: int | None = None
    timed_out: bool = False


def side_by_side(work: Callable[[_Item], _Result], items: Iterable[_Item], at_once: int = 8) -> list[_Result]:
    with ThreadPoolExecutor(at_once) as pool:
        return list(pool.map(work, items))


def _sentence(text: str) -> str:
    line = " ".join(text.split())
    return line[:_LONGEST_MESSAGE] + "..." if len(line) > _LONGEST_MESSAGE else line.rstrip(".") + "."


class Children:
    """They work in `folder`, and write nowhere else."""

    def __init__(self, folder: str, timeout: float, library_path: Sequence[str], user: Account | None = None) -> None:
        self.folder = Path(folder)
        self.timeout = timeout
        self.user = user
        self._whole_library_path = library_path
        self.library_path = [path for path in library_path if user or os.geteuid() or not exposure(path)]
        (self.folder / _PACKAGE).mkdir()
        (self.folder / _PACKAGE / "__init__.py").touch()
        # Under Ansible these modules exist only inside a zip file.
        for module in (answer, cudnn, device, framework, gpu, kernels, libcuda, libraries, load, nccl, peers):
            name = module.__name__.rpartition(".")[2]
            (self.folder / _PACKAGE / f"{name}.py").write_text(inspect.getsource(module))

    @contextmanager
    def trusted_with(
        self,
        program: str,
        trees: Sequence[str] = (),
        libraries: Sequence[str] = ("lib*",),
        files: Mapping[str, str] | None = None,
    ) -> Iterator[Children]:
        """Children that may run `program`, the code in `trees` and the `libraries` on the library path.

        They have a new folder with `files`, in which root does nothing once it is another user's.
        """
        patterns = [f"{glob.escape(folder)}/{name}" for folder in self._whole_library_path for name in libraries]
        loaded = [path for pattern in patterns for path in glob.glob(pattern)]
        user = runner_of(program, [*trees, *loaded])
        folder = tempfile.mkdtemp(prefix="gpufleet-verify-", dir=_OPEN_PLACE if user else self.folder)
        try:
            children = Children(folder, self.timeout, self._whole_library_path, user)
            for name, text in (files or {}).items():
                (children.folder / name).write_text(text)
            if user:
                for path in (*children.folder.rglob("*"), children.folder):
                    os.chown(path, user.uid, user.gid)
            yield children
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    def obstacle(self, *paths: str, gpu: bool = False) -> Verdict | None:
        """Why their user cannot do the check. It says nothing about those who can."""
        needed = [*paths, *[_CONTROL_DEVICE] * gpu] if self.user else []
        for path in filter(os.path.exists, needed):
            if self.user and self.command(["/bin/sh", "-c", 'test -r "$0"', path], {}).status:
                reason = f"Root runs nothing that others can change, and the user {self.user.name} may not use {path}."
                return Verdict(SKIPPED, f"{reason} Verify as a user who may.")
        return None

    def signed(self, verdict: _Ending) -> _Ending:
        if self.user is None or verdict.status == SKIPPED:
            return verdict
        reason = f"{verdict.reason} It ran as the user {self.user.name}."
        return replace(verdict, reason=reason, figures={**verdict.figures, "user": self.user.name})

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
        machine = Machine(timeout=self.timeout)
        output = machine.run("/usr/bin/env", *unset, *settings, *in_folder, *words, user=self.user)
        return output or Output(126, "", "No child process could be started")

    def job(self, step: str, environment: Mapping[str, str], interpreter: str = "", **arguments: Any) -> Outcome:
        """`step` is a file of jobs/ and a function in it, such as gpu.kernel."""
        module, function = step.split(".")
        words = [interpreter or sys.executable, "-m", f"{_PACKAGE}.{module}", function, json.dumps(arguments)]
        output = self.command(words, environment)
        outcome = self._outcome(replace(output, text=_ACTIVITY.sub("", output.text)))
        activities = _ACTIVITY.findall(output.text)
        return replace(outcome, error=f"{activities[-1]}: {outcome.error}") if outcome.error and activities else outcome

    def _outcome(self, output: Output) -> Outcome:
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
