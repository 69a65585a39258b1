"""What a toolkit and cuDNN have in common when a run or an upgrade is planned."""

from __future__ import annotations

from typing import Any

from .._options.parsing import AUTO
from .._options.placement import Placement, listed_urls
from .._plan.cudnn_choice import CudnnChoice
from .._plan.toolkit_choice import ToolkitChoice
from .._secrets import masked
from .._session.component import Plan
from .._session.session import Session


def upgrade_can_bring(session: Session, title: str, choice: ToolkitChoice | CudnnChoice) -> bool:
    """Whether it is missing and comes as packages. Warns of one that is missing and comes another way."""
    if not choice.installed and choice.method != "package":
        session.ledger.warnings.append(
            f"{title} {choice.version} comes by the method {choice.method}, and upgrade moves only packages."
            " Run provision for it."
        )
    return not choice.installed and choice.method == "package"


def common_options(session: Session, plan: Plan, placement: Placement) -> dict[str, Any]:
    """A result carries no credentials, so a step names its URL by its place in the options."""
    src, urls = placement.src, listed_urls(session.params["toolkit_version"], session.params["cudnn_version"])
    return {
        "method": placement.method,
        "src": masked(src) if src in urls else src,
        "src_index": urls.index(src) if src in urls else None,
        "checksum": placement.checksum,
        "compat": plan.requested.compat,
        # In check mode the planned driver is not there yet, and the module must still check against it.
        "driver_version": next((step["version"] for step in plan.steps["driver"]), AUTO),
    }
