"""A cuDNN whose src lies on the controller: the host's plan cannot read it, so it is read here."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from ..module_utils._errors import Refusal
from ..module_utils._options.parsing import AUTO
from ..module_utils._options.placement import SEEN, Seen


def described(path: str) -> dict[str, Any]:
    """The keys for its entry, by which the host tells whether it has installed this very file."""
    from ..module_utils._probe.sources import fingerprint, installer_release

    found = fingerprint(path)
    if found is None:
        raise Refusal(f"The controller cannot read {path}.", "Make it readable for the user who runs Ansible.")
    return {"src": path, SEEN: asdict(Seen(*found, installer_release(path)))}


def with_files_checked(plan: dict[str, Any]) -> dict[str, Any]:
    """Fails the plan if a file that is about to be sent is not what the host needs."""
    try:
        for step in plan.get("steps", {}).get("cudnn", ()):
            if step["src"] and not step["remote_src"]:
                _check(step)
    except Refusal as refusal:
        return {"changed": False, "failed": True, "msg": str(refusal)}
    return plan


def _check(step: Mapping[str, Any]) -> None:
    from ..module_utils._cuda.cudnn.archive import check_source
    from ..module_utils._download.download import require_checksum

    path = str(step["src"])
    if step["checksum"]:
        require_checksum(path, step["checksum"])
    if step["method"] == "package":
        with open(path, "rb") as file:
            if not file.read(8).startswith((b"!<arch>\n", b"\xed\xab\xee\xdb")):
                raise Refusal(f"{path} is not a deb or rpm package.", "Download it again from NVIDIA.")
        return
    version, cuda = (None if step[key] == AUTO else step[key] for key in ("version", "cuda_version"))
    check_source(path, step["architecture"], ["runtime", *step["components"]], version, cuda and int(cuda))
