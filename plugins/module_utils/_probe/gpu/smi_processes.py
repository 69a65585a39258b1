"""Cuts the lists of processes out of `nvidia-smi -q -x`, before anything else reads it.

Users choose those names, and older drivers do not escape them. So a name can hold an error message, or any XML.
"""

from __future__ import annotations

import re

_NAME = re.compile(
    r"<process_name>.*?</process_name>(?=\s*(?:<used_memory>[^<]*</used_memory>\s*)?</process_info>)", re.DOTALL
)


def split_gpus(text: str) -> list[str]:
    """What comes before the first GPU, then each GPU."""
    return re.split(r"(?=<gpu[ >])", text)


def only_one_gpu(text: str) -> str:
    """Cuts from the first <processes> to the last </processes>, so that no process's name can escape."""
    before, __, rest = text.partition("<processes>")
    __, end, after = rest.rpartition("</processes>")
    return before + after if end else before


def gpu_count(text: str) -> int | None:
    found = re.search(r"<attached_gpus>([0-9]{1,3})<", text.partition("<processes>")[0])
    return int(found.group(1)) if found else None


def without_processes(text: str, on_bus: int) -> str | None:
    """None where a name imitates a GPU, so that nothing tells the real ones from it."""
    if "<process_name>" not in text:
        return text
    count = gpu_count(text) or on_bus
    if count == 1:
        return only_one_gpu(text)
    head, *gpus = split_gpus(_NAME.sub("", text))
    return None if 0 < count < len(gpus) else head + "".join(map(only_one_gpu, gpus))
