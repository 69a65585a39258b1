"""The work of the module slurm_gres. A node writes gres.conf itself, or hands what it knows to `slurm_gres_host`."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from dataclasses import asdict
from typing import Any

from .._containers.engines import running_as
from .._driver import services
from .._errors import Refusal
from .._formats.install_record import SLURM_GRES, Entry
from .._options.parsing import read_text
from .._probe.slurm.slurm_conf import SlurmConf, read_slurm_conf
from .._probe.slurm.slurmd import CONFIGLESS_CACHE, has_jobs, has_nvml, read_slurmd
from .._probe.survey_model import own_gpus
from .._session.session import Session
from .._stored import from_stored
from .._system import files
from .node import (
    Layouts,
    Node,
    Unreadable,
    add_hardware,
    awaits_mig_mode,
    create_device_files,
    describe_devices,
    short_hostname,
)
from .settle import Settled, lock_of, node_name, remove_lines, require_writable, settle

_PUBLISHING = "slurm-gres-host"  # in the record of slurm_gres_host, while slurmctld has not read what we wrote
_SLURMD = "slurmd.service"
_ANSWER_SECONDS = 120


def why_not_here(session: Session) -> str | None:
    if session.host.system.platform in ("wsl2", "jetson"):
        return "Its GPU has no device file that Slurm could hand out."
    return None if own_gpus(session.host.gpus) else "No NVIDIA GPU."  # type: ignore[arg-type]


def when_gpus_answer(session: Session, gres: Gres, work: Callable[[], object], driver_comes: bool) -> object:
    """`driver_comes` in a dry run whose earlier steps install or repair the driver."""
    try:
        if session.host.driver.state != "ready":
            until = "the driver runs"
        elif awaits_mig_mode(session.machine):
            until = "a reset or a reboot has changed the MIG mode"
        else:
            return work()
    except Unreadable:
        if not driver_comes:
            raise
    if driver_comes:
        gres.promise()
    else:
        gres.require_a_place()
        session.ledger.warnings.append(f"gres.conf is left as it is until {until}. Run again then.")
    return None


class Gres:
    """One node's part of gres.conf."""

    def __init__(self, session: Session, options: Mapping[str, Any]) -> None:
        self._session, self._machine, self._ledger = session, session.machine, session.ledger
        self._given_path, self._name, self._host = (
            read_text(key, options.get(key)) for key in ("path", "node_name", "host")
        )
        if self._given_path and not (self._given_path.startswith("/") and self._given_path.isprintable()):
            raise Refusal("slurm_gres_path is not an absolute path.", "Give one such as /etc/slurm/gres.conf.")
        self._slurmd = read_slurmd(session.machine)
        self.value: str | None = None  # of Gres=, once it is known
        # With a host, this is the node's own view of what was written there.
        given = None if self._host and self._slurmd.is_configless else self._given_path
        path = os.path.normpath(given or os.path.dirname(self._slurmd.slurm_conf))
        is_file = given and (self._machine.is_file(path) or path.endswith(".conf")) and not self._machine.is_dir(path)
        self._path = path if is_file else f"{path}/gres.conf"
        if os.path.basename(self._path) == "slurm.conf":
            raise Refusal("slurm_gres_path names slurm.conf, which stays the site's.", "Give the path of gres.conf.")

    @classmethod
    def as_recorded(cls, session: Session, options: Mapping[str, Any] | None = None) -> Gres:
        """An option that is given wins."""
        wanted = session.ledger.record.entry(SLURM_GRES).wanted
        recorded = {"path": wanted.gres_path if wanted.gres_host else wanted.gres_conf}
        recorded.update(node_name=wanted.node, host=wanted.gres_host)
        return cls(session, {key: (options or {}).get(key) or value for key, value in recorded.items()})

    @property
    def _entry(self) -> Entry:
        return self._ledger.record.entry(SLURM_GRES)

    def _slurm_conf(self) -> SlurmConf:
        beside = f"{os.path.dirname(self._path)}/slurm.conf"
        return read_slurm_conf(self._machine, beside if self._machine.exists(beside) else self._slurmd.slurm_conf)

    def require_a_place(self) -> None:
        """What can be known without the GPUs."""
        if not self._host and self._path.startswith(f"{CONFIGLESS_CACHE}/"):
            raise Refusal(
                "This node is configless: its slurmd gets gres.conf from Slurm's controller.",
                "Set slurm_gres_host to the controller's name in the inventory.",
            )
        self._node(self._slurm_conf())

    def _node(self, conf: SlurmConf) -> Node:
        node = Node(self._name or self._slurmd.name, short_hostname(), self._slurmd.dynamic)
        if node.name or conf.exists or not self._host:
            node.name = node_name(node, conf)
        return node

    def _read_node(self, layouts: Layouts) -> tuple[Node, SlurmConf]:
        self.require_a_place()
        conf = self._slurm_conf()
        node = self._node(conf)
        node.has_nvml = has_nvml(self._machine, self._slurmd, conf)
        node.has_jobs = has_jobs(self._machine)
        add_hardware(self._session, node, layouts)
        if not self._ledger.dry:
            create_device_files(self._session, node)
        return node, conf

    def _sees_the_file(self, conf: SlurmConf) -> bool:
        """The copies of a configless node are stale while its slurmd is down."""
        return not self._host or (conf.exists and (self._slurmd.is_running or not self._slurmd.is_configless))

    @property
    def place(self) -> str:
        return f"gres.conf on {self._host}" if self._host else self._path

    def promise(self) -> None:
        """For a dry run that cannot know yet what GPUs there will be."""
        self.require_a_place()
        self._ledger.changes.append(f"write {self.place}")

    def plan(self, layouts: Layouts) -> bool:
        """Runs dry. Returns whether there is work on the host, which this node can only tell of."""
        if not self._host:
            self.ensure(layouts)
            return False
        node, conf = self._read_node(layouts)
        wanted = self._entry.wanted
        is_recorded = (wanted.devices, wanted.gres_host) == (_devices(node), self._host) and bool(wanted.gres)
        if self._sees_the_file(conf):
            settled = settle(self._session, node, self._path, conf)
            _require_agreement(self._session, settled, returning=False)
            self.value = settled.gres
            if settled.waits:
                return False
            is_recorded = is_recorded and not settled.write
        return not is_recorded or self._restart_if_owed()

    def predict_return(self, layouts: Layouts) -> None:
        """Before an upgrade's drain, it tells what will keep the node from returning."""
        node, conf = self._read_node(layouts)
        node.has_jobs = False  # by then
        if not self._host:
            require_writable(self._session, self._path)
        can_tell = conf.exists and self._sees_the_file(conf)
        if can_tell and (error := settle(self._session, node, self._path, conf).disagreement):
            self._ledger.warnings.append(
                f"After this upgrade, {error.cause} The node will stay drained until the two agree. Change slurm.conf"
                " only once it is drained, or Slurm ends its jobs."
            )

    def ensure(self, layouts: Layouts, returning: bool = False) -> None:
        """With `returning`, the GPUs have changed already: the file follows them whatever slurm.conf says."""
        node, conf = self._read_node(layouts)
        if self._host:
            self._remember(node.name)
            self._owe_restart()
            self._hand_over(node, returning)
            return
        settled = settle(self._session, node, self._path, conf)
        self._tell(settled.gres, node)
        if not returning:
            _require_agreement(self._session, settled, returning)
        if settled.waits:
            return
        if not self._entry.wanted:  # else it names the earlier lines, which stay until the new ones are there
            self._remember(node.name)
        if settled.write or self._entry.wanted.devices != _devices(node):
            self._owe_restart()
        if settled.write:
            if not self._machine.lexists(self._path):
                self._entry.wanted.created = self._path
            settled.write()
        self._remove_earlier_lines(node, conf)
        self._remember(node.name)
        self._entry.wanted.gres, self._entry.wanted.devices = settled.gres, _devices(node)
        self._ledger.save()
        if returning and (conf.exists or settled.is_listed):
            _require_agreement(self._session, settled, returning)
        self._let_slurmd_read(returning, self._session.params.get("starts_slurmd", False))

    def _tell(self, value: str | None, node: Node) -> None:
        self.value = value
        if "gres" in self._session.result:  # that of our own module, and not of a whole plan
            self._session.result.update(gres=value, node_name=node.name, path=self._path)

    def _remember(self, name: str | None) -> None:
        wanted = self._entry.wanted
        wanted.gres_conf, wanted.gres_host = self._path, self._host
        wanted.gres_path = self._given_path if self._host else None
        wanted.node = name or wanted.node

    def _remove_earlier_lines(self, node: Node, conf: SlurmConf) -> None:
        """In another file, or under another name. One that Slurm knows may be of the node that this is a clone of."""
        wanted, real = self._entry.wanted, self._machine.resolve
        if wanted.node and wanted.gres_conf and not wanted.gres_host:
            has_moved = real(wanted.gres_conf) != real(self._path)
            if has_moved if wanted.node == node.name else wanted.node not in conf.nodes:
                remove_lines(self._session, wanted.node, wanted.gres_conf, conf._replace(nodes={}))

    def _hand_over(self, node: Node, returning: bool = False) -> None:
        starts = self._session.params.get("starts_slurmd", False)
        handed = {"host": self._host, "path": self._given_path, "returning": returning, "starts_slurmd": starts}
        self._session.result["handed"] = {**handed, "node": asdict(node)}

    def write_for(self, handed: Mapping[str, Any]) -> None:
        """On slurm_gres_host."""
        node, conf = from_stored(Node, handed["node"]), self._slurm_conf()
        if not conf.exists:
            raise Refusal(f"slurm_gres_host has no {conf.path}.", "Check that variable, and slurm_gres_path.")
        node.name, settled = node_name(node, conf), None
        pending = self._ledger.record.entry(_PUBLISHING).pending
        was_owed, is_configless = pending.restart, conf.lists("slurmctldparameters", "enable_configless")
        if node.is_wanted:
            settled = settle(self._session, node, self._path, conf)
            if not handed["returning"]:
                _require_agreement(self._session, settled, returning=False)
        pending.restart = "slurmctld" if is_configless else None  # saved ahead of the write
        if settled and settled.write:
            settled.write()
        elif settled or not remove_lines(self._session, node.name, self._path, conf):
            pending.restart = was_owed
        if settled and handed["returning"]:
            _require_agreement(self._session, settled, returning=True)
        gres = settled.gres if settled else None
        self._tell(gres, node)
        self._session.result["handed"] = {**handed, "node": asdict(node), "gres": gres, "notes": self._ledger.warnings}

    def publish(self) -> None:
        """slurmctld hands out the files as it last read them. Of all nodes that ask, the first has it read again."""
        pending = self._ledger.record.entry(_PUBLISHING).pending
        if pending.restart:
            run = self._ledger.shell.run_within
            self._ledger.act(
                "scontrol reconfigure", lambda: run(_ANSWER_SECONDS, "scontrol", "reconfigure").require("scontrol")
            )
            pending.restart = None

    def take_back(self, handed: Mapping[str, Any]) -> None:
        """On the node, once slurm_gres_host has done its part."""
        node = from_stored(Node, handed["node"])
        self._ledger.warnings.extend(handed["notes"])  # the playbook's table shows those of the last step
        if not node.is_wanted:
            self._ledger.record.components.pop(SLURM_GRES, None)
            return
        wanted = self._entry.wanted
        wanted.node, wanted.gres, wanted.devices = node.name, handed["gres"], _devices(node)
        self._tell(wanted.gres, node)
        self._let_slurmd_read(handed["returning"], handed["starts_slurmd"])

    def remove(self) -> bool:
        """Returns whether there is work on the host."""
        wanted = self._entry.wanted
        if not wanted:
            return False
        if self._host:
            self._hand_over(Node(wanted.node, short_hostname(), is_wanted=False))
            return True
        conf, name = self._slurm_conf(), str(wanted.node)
        remove_lines(self._session, name, self._path, conf)
        if wanted.created == self._path:
            self._ledger.do(self._remove_if_empty)
        del self._ledger.record.components[SLURM_GRES]
        return False

    def _remove_if_empty(self) -> None:
        path = self._machine.path(self._path)
        if self._machine.is_file(self._path) and not self._machine.is_link(self._path):
            with lock_of(self._session, self._path):
                if not self._machine.size(self._path):
                    files.remove(path)
            self._ledger.remove_if_empty(os.path.dirname(self._path))

    def _owe_restart(self) -> None:
        self._entry.pending.restart = (
            running_as(self._ledger, "slurmd") if services.has_systemd(self._machine) else None
        )

    def _let_slurmd_read(self, returning: bool, was_stopped: bool) -> None:
        """A returning node's slurmd also has to read a slurm.conf that the site has just changed."""
        if not returning or has_jobs(self._machine):
            self._restart_if_owed()
            return
        state = self._ledger.shell.run("systemctl", "is-active", _SLURMD).stdout.strip()
        if was_stopped or state in ("active", "activating", "failed"):
            services.start(self._ledger, _SLURMD)
        self._entry.pending.restart = None

    def _restart_if_owed(self) -> bool:
        """Returns whether it does. A job's GPUs are known by their place in the list, so that stays while one runs."""
        pending = self._entry.pending
        if pending.restart and pending.restart == running_as(self._ledger, "slurmd"):
            if has_jobs(self._machine):
                self._session.result.setdefault("restart_required", []).append("slurmd")
                self._ledger.warnings.append(
                    "slurmd runs jobs, so it has not read the new gres.conf. Run again when idle."
                )
                return False
            services.start(self._ledger, _SLURMD)
            pending.restart = None
            return True
        pending.restart = None
        return False


def _devices(node: Node) -> list[str]:
    return describe_devices((device.key, device.profile) for device in node.devices)


def _require_agreement(session: Session, settled: Settled, returning: bool) -> None:
    """A node to which slurm.conf gives no GPUs yet cannot be broken by its lines, and its site needs the value."""
    if settled.disagreement and (returning or settled.is_listed):
        raise settled.disagreement
    if settled.disagreement:
        session.ledger.warnings.append(str(settled.disagreement))
