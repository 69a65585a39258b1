"""Windows paths as people type them, and the POSIX paths that stand for them in the planner."""

from __future__ import annotations

import ntpath
import re

from ...module_utils._errors import Refusal
from ...module_utils._secrets import quoted

MAX_PREFIX = 120  # CUDA's deepest headers take the rest of Windows' 260 characters
_USUAL_HOME = re.compile(r"/usr/local/cuda-([0-9]+\.[0-9]+)")


def tidy(path: str) -> str:
    """Explorer's "Copy as path" adds the quotes."""
    return ntpath.normpath(path.strip().strip('"'))


def same(first: str, second: str) -> bool:
    return tidy(first).casefold() == tidy(second).casefold()


def is_below(path: str, folder: str) -> bool:
    return tidy(path).casefold().startswith(tidy(folder).casefold() + "\\")


def read_file_path(name: str, value: object) -> str:
    path = tidy(str(value))
    if path.startswith(("%", "$env:", "~")):
        raise Refusal(f"{name} starts with a variable or ~, which is not expanded.", "Write the whole path.")
    if not re.fullmatch(r'([A-Za-z]:|\\\\[^\\.?][^\\]*)\\[^\x00-\x1f:*?"<>|]+', path):
        # Not quoted back, as it may be a URL that lacks its scheme and has a password.
        raise Refusal(
            f"{name} is not a whole Windows path.",
            r"Write it as 'C:\folder\name', in single quotes: in double quotes YAML reads \ as an escape.",
        )
    return path


def read_prefix(value: object) -> str:
    path = read_file_path("The prefix", value)
    if len(path) > MAX_PREFIX or re.search(r"^\\|[;%]|[. ](\\|$)", path):
        raise Refusal(
            f"The prefix {quoted(path[:MAX_PREFIX])} cannot go on the machine's Path.",
            f"Give a folder on a local drive, in at most {MAX_PREFIX} characters, without ; or %, and with no name that"
            " ends in a dot or a space.",
        )
    return path


class Paths:
    def __init__(self, program_files: str) -> None:
        self.root = ntpath.join(program_files, "NVIDIA GPU Computing Toolkit", "CUDA")
        self._on_host: dict[str, str] = {}

    def usual_series(self, path: str) -> str | None:
        """Of a home that is where NVIDIA's installer puts it."""
        folder, name = ntpath.split(path)
        return name[1:] if same(folder, self.root) and re.fullmatch(r"[vV][0-9]+\.[0-9]+", name) else None

    def for_planner(self, path: str) -> str:
        if series := self.usual_series(path):
            return f"/usr/local/cuda-{series}"
        known = (stand_in for stand_in, real in self._on_host.items() if same(real, path))
        stand_in = next(known, f"/windows/{len(self._on_host)}/{ntpath.basename(path)}")
        self._on_host.setdefault(stand_in, path)
        return stand_in

    def on_host(self, text: str) -> str:
        """A path of the planner, or a message with some."""
        for stand_in, real in self._on_host.items():
            text = text.replace(f"{stand_in}/", f"{real}\\").replace(stand_in, real)
        return re.sub(
            rf"{_USUAL_HOME.pattern}(/?)", lambda found: f"{self.root}\\v{found[1]}" + "\\" * len(found[2]), text
        )
