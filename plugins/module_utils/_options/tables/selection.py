"""The variables that choose the hosts of a playbook."""

from __future__ import annotations

from ..option import Option, switch

SELECTION = {
    "hosts": Option("gpufleet_hosts", "A host pattern."),
    "serial": Option("gpufleet_serial", "The size of a batch: a count, a share such as V(10%), or a list of them."),
    "where": Option("gpufleet_where", "A JMESPath expression over the GPU facts. Only matching hosts are worked on."),
    "windows": switch("gpufleet_windows", "Also work on this host if it runs Windows."),
    "groups": Option("gpufleet_groups", "More groups for the playbook group, each with its JMESPath expression."),
}
