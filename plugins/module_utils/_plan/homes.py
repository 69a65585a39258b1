"""The homes of the toolkits that a host has after a run, for gpufleet_result."""

from __future__ import annotations

from collections.abc import Iterable

from .._options.parsing import AUTO
from .._options.requested_stack import RequestedStack, RequestedToolkit
from .._probe.model import Host, Toolkit
from .._version import agree
from .installed import with_installed_only
from .stack import Stack


def toolkit_homes(host: Host, requested: RequestedStack, stack: Stack) -> dict[str, list[str]]:
    """Those that were `asked` for, in that order, and `all` that are installed, with the default first."""
    installed = sorted(with_installed_only(host, requested.prefixes).toolkits, key=lambda row: not row.default)
    chosen = [toolkit.path for toolkit, __ in stack.toolkits if toolkit]
    # A run that plans no toolkit, such as the driver's role, still knows which were named.
    named = [row.path for entry in requested.toolkits for row in installed if is_named(row, [entry])]
    return {"asked": chosen or named, "all": [row.path for row in installed]}


def is_named(toolkit: Toolkit, entries: Iterable[RequestedToolkit]) -> bool:
    """By its prefix, or else by its version."""
    return any(
        toolkit.path == entry.placement.prefix
        if entry.placement.prefix
        else entry.version != AUTO and agree(toolkit.version or "0", entry.version)
        for entry in entries
    )
