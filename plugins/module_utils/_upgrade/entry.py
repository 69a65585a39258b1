"""The work of the module nvidia_upgrade: one step of one node's upgrade."""

from __future__ import annotations

from .._errors import Refusal
from .._options.tables.driver import NOW
from .._session.session import Session
from .._stack.request import requested_stack
from .digests import request_digest
from .lease import Held
from .policy import read_policy
from .prepare import prepare
from .steps import Steps


def take_step(session: Session) -> None:
    params = session.params
    params.update(allow_replace=True, activate=NOW)
    if not session.privileged:
        raise Refusal("An upgrade needs root.", "Set become: true.")
    requested = requested_stack(session)
    policy = read_policy(params, request_digest(requested, params))
    if params["step"] == "prepare":
        try:
            prepare(session, policy, requested)
        except Held as held:
            session.result["held_by"] = held.owner
            raise
    elif session.ledger.dry:
        raise Refusal("Only the step prepare runs in check mode.", "Skip the other steps in check mode.")
    else:
        Steps(session, policy).run(params["step"])
