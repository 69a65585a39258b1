"""Words for the ways in which a host differs from its install record."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ...module_utils._text import some
from .drift_model import FILE, HOLD, LEFTOVER, NOT_CHECKED, PROVISION, SETTING, VERSION, Drift

# For the files that provision does not write on a host with nothing to install.
_WRITTEN_BY = {
    "health-hooks": "run the role gpufleet.nvidia.nvidia_gpu_health",
    "shared": "copy the file from a host of the same kind",
}
_KINDS = {
    "gone": (VERSION, "Installed by gpufleet.nvidia, and removed since: {}.", "To get one back, ask for it and {}."),
    "closed": (NOT_CHECKED, "The login user may not read {}.", "Run the report with --become."),
    "hold": (HOLD, "No longer held, so any update can move them: {}.", "To hold them again, {}."),
    "missing": (FILE, "Written by gpufleet.nvidia, and missing: {}.", "To get each file back, {}."),
    "changed": (FILE, "Written by gpufleet.nvidia, and changed since: {}.", "To undo an edit, delete the file and {}."),
    "not_loaded": (SETTING, "Set to load at boot, and not loaded: {}.", "To load them, {}."),
}


def record_drift(record: Mapping[str, Any]) -> Iterator[Drift]:
    """One finding for all the packages, files or modules that have the same fix."""
    subjects = defaultdict(list)
    for row in record["differences"]:
        if row["kind"] == "version":
            message = f"{row['subject']} is {row['found']}, and gpufleet.nvidia installed {row['recorded']}."
            yield Drift(VERSION, message, f"To go back, {PROVISION} with the version that it installed.")
        elif row["kind"] == "pinned":
            message = f"A kernel update has left {row['subject']}, which overrules the host's own default kernel."
            fix = "Finish that update, or remove a kernel that failed. To boot it anyway, delete the file."
            yield Drift(LEFTOVER, message, f"{fix} Then run `update-grub`.")
        elif row["kind"] in _KINDS:
            subjects[row["kind"], _WRITTEN_BY.get(row["component"], PROVISION)].append(row["subject"])
        else:
            yield Drift(NOT_CHECKED, f"{row['subject']} cannot be read.", "Repair it, or restore it from a backup.")
    for (found, action), names in subjects.items():
        kind, message, fix = _KINDS[found]
        yield Drift(kind, message.format(some(names)), fix.format(action))
    if gres := record.get("slurm_gres"):
        yield from _gres_drift(gres)


def _gres_drift(gres: Mapping[str, Any]) -> Iterator[Drift]:
    """Other nodes may share that file, so nobody is told to delete it."""
    lines, again = f"The lines of {gres['node_name']} in {gres['path']}", "run the role gpufleet.nvidia.slurm_gres"
    if gres["lines"] == "missing":
        yield Drift(FILE, f"{lines} are missing.", f"To get them back, {again}.")
    elif gres["lines"] == "changed":
        yield Drift(FILE, f"{lines} were edited.", f"To undo that, delete those between our two comments and {again}.")
    if gres["agrees"] is False:
        message = f"slurm.conf does not give {gres['node_name']} the GPUs of gres.conf, which are Gres={gres['gres']}."
        yield Drift(SETTING, message, "Change slurm.conf while the node runs no job, and restart slurmctld.")
