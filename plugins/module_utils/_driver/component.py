"""The driver, as the workflows see it."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from .._errors import Refusal
from .._formats import install_record
from .._options.parsing import AUTO
from .._options.requested_stack import RequestedStack
from .._options.tables.driver import DRIVER_OPTIONS, read_driver_settings, requested_driver
from .._plan.compatibility import driver_objection
from .._plan.driver_choice import DriverChoice
from .._plan.stack import Stack
from .._session.component import Component, Plan, Step, step_if_pending
from .._session.installers import run_removal
from .._session.planning import plan_stack, read_request
from .._session.session import Session
from .._version import agree
from .activation import Reboot
from .module_settings import reload_is_owed
from .removal import remove_driver, remove_theirs
from .source import apply_driver
from .take_over import UNINSTALLER

if TYPE_CHECKING:
    from .._session.bundling import BundleContents, BundleRequest

# Journals store these keys, whatever fields DriverChoice comes to have.
_IN_JOURNAL = ("version", "kernel_modules", "source", "compute_only", "prebuilt", "fabric", "takes_over")


class DriverComponent(Component):
    name = "driver"

    def provision(self, session: Session) -> None:
        params = session.params
        requested = read_request(session, driver=params["version"], manage=(self.name,), **requested_driver(params))
        if params["state"] == "absent":
            reboot = _remove(session, requested.driver)
        else:
            choice = plan_stack(session, requested).driver
            reboot = apply_driver(session, choice) if choice else None
        session.result.update(
            reboot_required=reboot is not None,
            reboot_safe=reboot is None or reboot.safe,
            next_step=reboot and reboot.reason,
        )

    def plan(self, session: Session, plan: Plan) -> list[Step]:
        choice, params = plan.stack.driver, session.params
        if choice is None:
            return []
        options = {
            name: params[name] for name, row in DRIVER_OPTIONS.items() if not (row.secret or params.get(name) is None)
        }
        exact = {"version": choice.version, "kernel_modules": choice.kernel_modules, "source": choice.source}
        options.update({"version": AUTO} if choice.installed else exact)

        def work() -> Reboot | None:
            reboot = apply_driver(session, choice)
            # Whether a module lets go of the GPUs is known only by trying.
            plan.reboot_required = True if reboot else None if session.ledger.so_far.unloaded_module else False
            if reboot and read_driver_settings(params).waits_for_boot:
                session.ledger.warnings.append(reboot.reason)  # the plan has to say what will not start
            return reboot

        return step_if_pending(session, work, state="present", **options)

    def plan_removal(self, session: Session, plan: Plan) -> list[Step]:
        return step_if_pending(session, partial(_remove, session, plan.requested.driver), state="absent", version=AUTO)

    def bundle(self, contents: BundleContents, request: BundleRequest, stack: Stack) -> None:
        from .bundle import add_driver

        if stack.driver and not stack.driver.installed:
            add_driver(contents, request, stack.driver)

    def bundle_also(self, request: BundleRequest, present: bool) -> Iterable[BundleRequest]:
        from .bundle import installed_driver, possible_drivers

        return [*possible_drivers(request), *(installed_driver(request) if present else ())]

    def plan_upgrade(self, session: Session, requested: RequestedStack, stack: Stack, moved: Stack) -> dict[str, Any]:
        host, choice = session.host, stack.driver
        moved.driver = choice
        if not choice or (choice.installed and host.driver.state == "ready" and not reload_is_owed(session.ledger)):
            return {"driver": None}
        if choice.takes_over or "runfile" in (choice.source, host.driver.source):
            raise Refusal(
                "A runfile's driver cannot be put back as it was, so upgrade neither installs nor replaces one.",
                "Drain the node yourself, and run provision with nvidia_driver_take_over or"
                " nvidia_driver_allow_replace.",
            )
        session.installer.drains_first = True
        apply_driver(session, choice)
        for toolkit in host.toolkits:
            rows = (row for row in session.catalog.toolkits if toolkit.version and agree(row.version, toolkit.version))
            session.ledger.warnings.extend(filter(None, (driver_objection(choice.version, row) for row in rows)))
        return {"driver": {key: getattr(choice, key) for key in _IN_JOURNAL}}

    def finish_upgrade(self, session: Session, choices: Mapping[str, Any]) -> None:
        if choices["driver"]:
            stored = {key: choices["driver"][key] for key in _IN_JOURNAL}
            apply_driver(session, DriverChoice(installed=True, **stored))

    def uninstall(self, session: Session, theirs: Collection[str]) -> None:
        installer = session.installer
        remove_theirs(installer, theirs)  # before and after ours, since either may need the other
        remove_driver(installer)
        remove_theirs(installer, theirs, install_record.DRIVER)
        has_runfile = session.host.driver.source == "runfile" and session.machine.exists(UNINSTALLER)
        if session.params["others"] and has_runfile and not session.ledger.dry:
            session.ledger.warnings.append(
                "The driver is from a runfile and is not a package, so it stays. Run `nvidia-uninstall` for it."
            )


def _remove(session: Session, version: str) -> Reboot | None:
    return run_removal(session, version, lambda: remove_driver(session.installer))
