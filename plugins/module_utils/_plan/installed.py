"""Which of the toolkits and copies of cuDNN that a search finds count as installed. Every plan starts here."""

from __future__ import annotations

from collections.abc import Set
from dataclasses import replace

from .._probe.model import Host, Toolkit


def with_installed_only(host: Host, prefixes: Set[str]) -> Host:
    """The system's own, and what is in the prefixes that are asked for. So a wider search changes no plan."""
    toolkits = tuple(row for row in host.toolkits if (row.system_wide or row.path in prefixes) and _is_toolkit(row))
    homes = {*prefixes, *(row.path for row in toolkits)} - {"/usr"}
    starts = ("/usr/lib", *(f"{home}/" for home in homes))
    cudnn = tuple(copy for copy in host.cudnn if copy.method != "pip" and copy.path.startswith(starts))
    return replace(host, toolkits=toolkits, cudnn=cudnn)


def is_unpacked_by_others(toolkit: Toolkit) -> bool:
    """Such as the HPC SDK. We use it, and write into it only where its prefix is named."""
    return (toolkit.method == "archive" and toolkit.managed is False) or is_in_anothers_tree(toolkit)


def is_in_anothers_tree(toolkit: Toolkit) -> bool:
    """Only PATH or a link leads there. It may be a user's home, or be shared with other hosts."""
    by_files = toolkit.method in ("archive", "runfile") and toolkit.managed is False
    return by_files and not toolkit.path.startswith(("/usr/local/cuda", "/opt/cuda"))


def _is_toolkit(found: Toolkit) -> bool:
    """Libraries with no compiler count only where the rest can be added to them."""
    return bool(found.nvcc or found.managed or found.method == "package")
