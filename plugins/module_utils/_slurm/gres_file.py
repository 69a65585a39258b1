"""Puts one node's block into gres.conf and takes it out. Other nodes and other resources keep what they had."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from .._errors import Refusal
from .._probe.machine import Machine
from .._probe.slurm.blocks import BEGIN, END, files_of, find_block, is_gpu, new_block
from .._probe.slurm.slurm_conf import SlurmConf
from .._probe.slurm.syntax import Line, compress, expand, read_text, split_lines, with_includes

_NODE_NAME = re.compile(r'^\ufeff?\s*NodeName\s*=\s*("[^"]*"|\S+)\s*', re.IGNORECASE)


def _hosts(line: Line) -> list[str] | None:
    """None: it is for every node that reads the file."""
    return expand(line.values["nodename"]) if "nodename" in line.values else None


def _rest(line: Line) -> str:
    """All but its nodes, as one line."""
    return _NODE_NAME.sub("", line.text if "\n" in line.raw[:-1] else line.raw.rstrip("\n"))


def _for(hosts: Sequence[str], line: Line) -> Line:
    return Line(f"NodeName={compress(hosts)} {_rest(line)}\n")


class GresFile:
    """gres.conf, or the file that it includes and that has this node's GPUs."""

    def __init__(self, machine: Machine, path: str, node: str, conf: SlurmConf) -> None:
        self._node, self._conf = node, conf
        every = list(with_includes(machine, path, conf.settings.get("clustername", "")))
        self.applying = [line for __, line in every if line.values and self._applies(line)]
        begins = f"{BEGIN} {node} "
        places = sorted({name for name, line in every if line.raw.startswith(begins) or self._is_in_the_way(line)})
        if len(places) > 1:
            raise Refusal(f"Both {places[0]} and {places[1]} describe the GPUs of {node}.", "Keep them in one file.")
        self.path = places[0] if places else path
        self.text = read_text(machine, self.path)
        self._lines = split_lines(self.text)
        self.block = find_block(self._lines, node, self.path)
        inside = range(self.block.start, self.block.stop) if self.block else ()
        self._theirs = [
            index for index, line in enumerate(self._lines) if index not in inside and self._is_in_the_way(line)
        ]

    def _applies(self, line: Line) -> bool:
        hosts = _hosts(line)
        return hosts is None or self._node in hosts

    def _is_in_the_way(self, line: Line) -> bool:
        """An AutoDetect for all nodes is not: the node's own wins over it."""
        values = line.values
        is_detection = "nodename" in values and "autodetect" in values and "name" not in values
        return (is_gpu(line) or is_detection) and self._applies(line)

    @property
    def in_the_way(self) -> list[Line]:
        return [self._lines[index] for index in self._theirs]

    @property
    def theirs(self) -> list[Line]:
        """The site's lines for this node's GPUs, also those that our block has replaced."""
        return [*(self.block.replaced if self.block else ()), *self.in_the_way]

    @property
    def detection(self) -> str:
        """What the site has set AutoDetect to, for this node or for all."""
        general = [line for line in self.applying if list(line.values) == ["autodetect"]]
        return ["", *(line.values["autodetect"] for line in general + self.theirs if "autodetect" in line.values)][-1]

    def require_only_nvidia(self) -> None:
        for line in self.in_the_way:
            other_files = [file for file in files_of(line) if not file.startswith("/dev/nvidia")]
            if other_files or line.values.get("autodetect", "").lower() in ("rsmi", "oneapi", "nrt"):
                raise Refusal(
                    f"{self.path} gives {self._node} GPUs of another vendor: {line.text[:200]}.",
                    "Give that line a NodeName= without this node, or leave gpufleet_slurm_gres off for it.",
                )

    def with_block(self, ours: Sequence[str]) -> str:
        """A line of the site's that other nodes need too stays for those."""
        slots, block = [[line] for line in self._lines], self.block
        replaced, place = list(block.replaced) if block else [], block.start if block else None
        for index in self._theirs:
            line, hosts = self._lines[index], _hosts(self._lines[index])
            served = [name for name in self._conf.gpu_nodes if not self._has_block(name)] if hosts is None else hosts
            others = [name for name in served if name != self._node]
            replaced.append(line)
            slots[index] = [_for(others, line)] if others else []
            place = index if place is None and not others else place
        if block:
            slots[block.start : block.stop] = [[] for __ in range(block.start, block.stop)]
        if place is None:
            place, slots = len(slots), [*slots, []]
        slots[place] = new_block(self._node, ours, replaced)
        return "".join(line.raw if line.raw.endswith("\n") else f"{line.raw}\n" for slot in slots for line in slot)

    def _has_block(self, node: str) -> bool:
        return f"{BEGIN} {node} " in self.text

    def without_block(self) -> str:
        """Each line that it replaced comes back, and joins the line that has stayed for the other nodes."""
        if not (block := self.block):
            return self.text
        slots = [[line] for line in self._lines]
        slots[block.start : block.stop] = [[] for __ in range(block.start, block.stop)]
        is_last = self.text.count(BEGIN) == 1
        for line in block.replaced:
            hosts = _hosts(line)
            twins = [index for index in self._outside_blocks() if slots[index] and _is_twin(slots[index][0], line)]
            if hosts is None and is_last:
                for index in twins:
                    slots[index] = []
                slots[twins[0] if twins else block.start].append(line)
            elif twins and hosts != [self._node]:
                joined = [*(_hosts(slots[twins[0]][0]) or ()), self._node]
                slots[twins[0]] = [line if set(joined) == set(hosts or ()) else _for(joined, line)]
            else:
                slots[block.start].append(line if hosts == [self._node] else _for([self._node], line))
        return "".join(line.raw for slot in slots for line in slot)

    def _outside_blocks(self) -> Iterator[int]:
        is_inside = False
        for index, line in enumerate(self._lines):
            is_inside = line.raw.startswith(BEGIN) or (is_inside and not line.raw.startswith(END))
            if not is_inside:
                yield index


def _is_twin(one: Line, other: Line) -> bool:
    """Whether it says the same, for nodes that it names."""
    return "nodename" in one.values and _rest(one) == _rest(other)
