"""What the steps found, in a form that can be posted in public."""

from __future__ import annotations

import getpass
import os
import platform
import re
import socket
import textwrap
import time
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from plugins.module_utils._probe.machine import Machine
from plugins.module_utils._probe.survey_model import Survey

from .steps import ROOT, Failed, NotRun, Trial

_UUID = re.compile(r"(?:(?:GPU|MIG)-)?[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_PATH = re.compile(r"(?<![\w/.>])/[^\s/:,;'\"`()]+(?:/[^\s/:,;'\"`()]+)+")
_PUBLIC = re.compile(r"/(usr|etc|lib|lib64|bin|dev|proc|sys|path/to)/")


def private_words(survey: Survey) -> list[str]:
    words = [socket.gethostname(), socket.gethostname().partition(".")[0], os.environ.get("SUDO_USER")]
    with suppress(KeyError, OSError):  # a container's user may have no name
        words.append(getpass.getuser())
    words += [value for gpu in survey.gpus for value in (gpu.serial, gpu.uuid)]
    return [word for word in words if word and word != "0"]


def anonymous(text: str, words: Iterable[str]) -> str:
    """Paths outside the system's directories go too, as they name users and projects."""
    text = _UUID.sub("<uuid>", text)
    text = _PATH.sub(lambda path: path[0] if _PUBLIC.match(path[0]) else "<path>" + "." * path[0].endswith("."), text)
    for word in sorted(words, key=len, reverse=True):
        text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(word)}(?![A-Za-z0-9])", "<name>", text)
    return text


def _machine(survey: Survey) -> list[str]:
    system, driver = survey.system, survey.driver
    version = re.search(r"^version: *(\S+)", (ROOT / "galaxy.yml").read_text(), re.MULTILINE)[1]
    commit = Machine(timeout=10).run("git", "-C", str(ROOT), "rev-parse", "--short", "HEAD")
    gpus = Counter(f"{gpu.name} ({gpu.pci_device_id}, {gpu.memory_total_mib} MiB, {gpu.state})" for gpu in survey.gpus)
    rows = {
        "Collection": f"{version} {commit.text.strip() if commit and commit.status == 0 else ''}",
        "System": f"{system.distribution} {system.release}, {system.architecture}, {system.platform}",
        "Kernel": system.kernel,
        "Python": f"{platform.python_version()}, {'privileged' if os.geteuid() == 0 else 'unprivileged'}",
        "GPUs": "; ".join(f"{count}x {gpu}" for gpu, count in gpus.items()),
        "Driver": " ".join(filter(None, (driver.loaded_version, driver.kernel_modules, driver.source, driver.state))),
        "CUDA": ", ".join(str(toolkit.version) for toolkit in survey.toolkits),
        "cuDNN": ", ".join(str(copy.version) for copy in survey.cudnn),
    }
    return [f"{name:<12}{value or 'none'}".rstrip() for name, value in rows.items()]


class Summary:
    """Prints as it goes."""

    def __init__(self, survey: Survey) -> None:
        self._private, self._lines, self._counts = private_words(survey), [], Counter()
        self._add(*_machine(survey), "")

    def _add(self, *lines: str) -> None:
        self._lines += lines
        print("\n".join(lines), flush=True)

    def run(self, title: str, step: Callable[[Trial], str], trial: Trial) -> bool:
        began = time.monotonic()
        try:
            status, detail = "passed", step(trial)
        except NotRun as reason:
            status, detail = "not run", str(reason)
        except Failed as failure:
            status, detail = "FAILED", str(failure)
        except Exception as error:  # a first run on hardware should show all that is wrong
            status, detail = "FAILED", f"{type(error).__name__}: {error}"
        self._counts[status] += 1
        detail = textwrap.indent(anonymous(detail, self._private), " " * 12)
        self._add(f"{status:<9}{title} ({time.monotonic() - began:.1f} s)", detail)
        return status == "passed"

    @property
    def has_failed(self) -> bool:
        return bool(self._counts["FAILED"])

    def close(self) -> str:
        self._add(
            "", ", ".join(f"{self._counts[status]} {status.lower()}" for status in ("passed", "FAILED", "not run"))
        )
        return "\n".join(self._lines) + "\n"
