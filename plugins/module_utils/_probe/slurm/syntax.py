"""What slurm.conf and gres.conf share: lines of key=value, `Include`, host ranges, and the value of `Gres=`."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from ..._errors import Refusal
from ..machine import Machine

UNTYPED = ""
_MOST_NAMES, _MOST_FILES, _LARGEST_FILE = 1 << 17, 1000, 16 << 20
_PAIR = re.compile(r'(?<!\S)(\w+)\s*=\s*("[^"]*"|\S*)')
_RANGES = re.compile(r"\[([^\[\]]*)\]")


class Line(NamedTuple):
    """With the lines that continue it."""

    raw: str

    @property
    def text(self) -> str:
        parts = (re.split(r"(?<!\\)#", part)[0].rstrip() for part in self.raw.removeprefix("\ufeff").split("\n"))
        return "".join(part.removesuffix("\\") for part in parts).strip()

    @property
    def values(self) -> dict[str, str]:
        """By their keys in lower case, in the order of the line."""
        return {key.lower(): value.strip('"') for key, value in _PAIR.findall(self.text)}


def split_lines(text: str) -> list[Line]:
    lines, begun = [], ""
    for part in re.findall(r".*\n|.+", text):
        begun += part
        if not re.split(r"(?<!\\)#", part)[0].rstrip().endswith("\\"):
            lines.append(Line(begun))
            begun = ""
    return lines + [Line(begun)] * bool(begun)


def read_text(machine: Machine, path: str) -> str:
    """Empty where there is no such file. One that cannot be read must not pass for an empty one."""
    if not machine.exists(path):
        return ""
    if not machine.is_file(path) or machine.size(path) > _LARGEST_FILE:
        raise Refusal(f"{path} is not a file of at most 16 MiB.", "Check it, and slurm_gres_path.")
    try:
        with open(machine.path(path), "rb") as file:
            return file.read().decode("utf-8", "surrogateescape")
    except OSError as error:
        raise Refusal(f"{path} cannot be read: {error.strerror}.", "Let root on this host read it.") from None


def with_includes(machine: Machine, path: str, cluster: str = "") -> Iterator[tuple[str, Line]]:
    """Each line and its file, in Slurm's order. A relative name starts at the folder of `path`, at any depth."""
    seen, open_files = {path}, [(path, iter(split_lines(read_text(machine, path))))]
    while open_files:
        name, lines = open_files[-1]
        if (line := next(lines, None)) is None:
            open_files.pop()
        elif found := re.match(r"include\s+(\S+)", line.text, re.IGNORECASE):
            included = os.path.normpath(os.path.join(os.path.dirname(path), found[1].replace("%c", cluster.lower())))
            if len(seen) >= _MOST_FILES:
                raise Refusal(f"{path} includes more than {_MOST_FILES} files.", "Join some of them.")
            if included not in seen:
                seen.add(included)
                open_files.append((included, iter(split_lines(read_text(machine, included)))))
        else:
            cluster = line.values.get("clustername", cluster)
            yield name, line


def expand(hosts: str) -> list[str]:
    """The names in a list such as `gpu[01-04,09],login`. Slurm writes lists of device files in the same way."""
    names: list[str] = []
    for item in re.findall(r"(?:\[[^\[\]]*\]|[^\s,])+", hosts):
        parts = [_numbers(part, hosts) if index % 2 else [part] for index, part in enumerate(_RANGES.split(item))]
        names += map("".join, itertools.islice(itertools.product(*parts), _MOST_NAMES + 1))
        if len(names) > _MOST_NAMES or re.search(r"[\[\]]", names[-1]):
            raise _bad_list(hosts)
    return names


def _numbers(ranges: str, hosts: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        found = re.fullmatch(r"([0-9]{1,18})(?:-([0-9]{1,18}))?", part)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, -1)
        if not found or not 0 <= last - first < _MOST_NAMES - len(numbers):
            raise _bad_list(hosts)
        numbers += (str(number).zfill(len(found[1])) for number in range(first, last + 1))
    return numbers


def _bad_list(hosts: str) -> Refusal:
    return Refusal(
        f"Slurm's settings have the list {hosts[:80]!r}, which is damaged or has more than {_MOST_NAMES} names.",
        "Correct it in slurm.conf or gres.conf.",
    )


def compress(names: Iterable[str]) -> str:
    """The opposite of `expand`."""
    by_prefix: dict[str, list[str]] = {}
    items = []
    for name in dict.fromkeys(names):
        prefix = name.rstrip("0123456789")
        by_prefix.setdefault(prefix, []).append(name[len(prefix) :])
    for prefix, endings in by_prefix.items():
        runs: list[list[str]] = []
        for digits in sorted(filter(None, endings), key=int):
            if runs and digits == str(int(runs[-1][1]) + 1).zfill(len(runs[-1][0])):
                runs[-1][1] = digits
            else:
                runs.append([digits, digits])
        ranges = ",".join(first if first == last else f"{first}-{last}" for first, last in runs)
        items += [prefix] * ("" in endings)
        items += [prefix + (ranges if ranges.isdigit() else f"[{ranges}]")] * bool(ranges)
    return ",".join(items)


def _entries(gres: str) -> list[list[str]]:
    """scontrol adds the sockets in brackets."""
    return [entry.split(":") for entry in re.sub(r"\([^()]*\)", "", gres).split(",") if entry]


def gpu_counts(gres: str) -> dict[str, int]:
    """By type, from a value such as `gpu:a100:4,mps:400`."""
    counts: Counter[str] = Counter()
    for name, *rest in _entries(gres):
        if name.lower() == "gpu":
            count = int(rest.pop()) if rest and re.fullmatch(r"[0-9]{1,9}", rest[-1]) else 1
            counts[next((word for word in rest if word != "no_consume"), UNTYPED)] += count
    return dict(+counts)


def gres_value(counts: Mapping[str, int], beside: str = "") -> str:
    """It keeps the other resources of the value `beside`."""
    gpus = [":".join(filter(None, ("gpu", kind, str(count)))) for kind, count in counts.items()]
    return ",".join([*gpus, *(":".join(entry) for entry in _entries(beside) if entry[0].lower() != "gpu")])


def same_gpus(offered: Mapping[str, int], configured: Mapping[str, int]) -> bool:
    """Slurm ignores a type's case, and all types where slurm.conf names none."""
    if list(configured) == [UNTYPED]:
        return sum(offered.values()) == configured[UNTYPED]
    ours, theirs = ({kind.lower(): count for kind, count in counts.items()} for counts in (offered, configured))
    return ours == theirs
