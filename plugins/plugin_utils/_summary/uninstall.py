"""The table of the playbook uninstall."""

from __future__ import annotations

from .._fleet import Fleet
from .outcomes import Outcome, Summary, errors_of, host_table, outcomes


def table(hosts: list[Outcome], simulated: bool) -> Summary:
    def cells(outcome: Outcome) -> list[str]:
        if outcome.trouble:
            return ["?", "?", outcome.trouble]
        removal = outcome.result
        result = "nothing to remove" if not removal["changes"] else "to be removed" if simulated else "removed"
        counts = (str(len(removal[key])) for key in ("removed", "others"))
        return [*counts, "removed, needs a reboot" if removal["reboot_required"] else result]

    def remarks(outcome: Outcome) -> list[str]:
        others = "".join(f"\n  {package}" for package in outcome.result.get("others", ())) if simulated else ""
        listing = others and f"Not installed by gpufleet.nvidia, and to be removed too:{others}"
        return [listing, *outcome.result.get("notes", ())]

    return host_table(hosts, ["OUR PACKAGES", "OTHER PACKAGES", "RESULT"], cells, remarks)


def summary(fleet: Fleet) -> Summary:
    planned = outcomes(fleet, "__uninstall_plan")
    if fleet.check_mode:  # the preview has said it all
        return Summary([], errors_of(planned))
    removed = {outcome.host: outcome for outcome in outcomes(fleet, "__uninstall_result")}
    return table([removed.get(outcome.host, outcome) for outcome in planned], simulated=False)
