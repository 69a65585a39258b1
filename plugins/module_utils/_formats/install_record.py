"""The host's install record: what we installed, and the steps that were begun and not finished."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, fields
from enum import Enum
from typing import Any, TypeVar

from .._errors import Refusal
from .._probe.recorded import FORMAT
from .._stored import DAMAGE, dump_stored, from_stored, load_stored
from .._version import major

DRIVER = "driver"
SLURM_GRES = "slurm-gres"
SHARED = "shared"  # repositories, and dependencies that outlived the component that brought them

N = TypeVar("N", bound="_Notes")


class Transaction(Enum):
    INSTALL = "install"
    REPLACE = "replace"  # an install in place of another driver
    REMOVE = "remove"


def _flag(word: str) -> dict[str, Any]:
    return {"write": lambda __: word, "read": bool}


# How a field that is not text is stored.
_TRUE = _flag("true")
_NUMBER = {"read": int}
_NAMES = {"write": " ".join, "read": str.split}
_TRANSACTION = {"write": lambda kind: kind.value, "read": Transaction}
_PINS = {
    "write": lambda pins: " ".join(f"{name}={build}" for name, build in sorted(pins.items())),
    "read": lambda text: dict(pin.partition("=")[::2] for pin in text.split()),
}


@dataclass
class _Notes:
    """The record holds each field that is set as text, under the field's name."""

    def as_stored(self) -> dict[str, str]:
        unset = type(self)()
        rows = (row for row in fields(self) if getattr(self, row.name) != getattr(unset, row.name))
        return {row.name: row.metadata.get("write", str)(getattr(self, row.name)) for row in rows}

    @classmethod
    def from_stored(cls: type[N], stored: dict[str, str]) -> N:
        readers = {row.name: row.metadata.get("read", str) for row in fields(cls)}
        if not all(isinstance(text, str) for text in stored.values()):
            raise TypeError("a note is not text")
        return cls(**{name: readers[name](text) for name, text in stored.items()})

    def updated(self: N, other: N) -> N:
        """A copy, with the fields that are set in `other`."""
        return self.from_stored({**self.as_stored(), **other.as_stored()})

    def __bool__(self) -> bool:
        return self != type(self)()


@dataclass
class Wanted(_Notes):
    """What we set out to install, and what its removal has to know. Each component uses a few of the fields."""

    version: str | None = None
    # The driver
    kernel_modules: str | None = None
    source: str | None = None
    compute_only: bool = field(default=False, metadata=_TRUE)
    prebuilt: bool = field(default=False, metadata=_TRUE)
    # A toolkit or cuDNN
    cuda_major: int | None = field(default=None, metadata=_NUMBER)
    pins: dict[str, str] | None = field(default=None, metadata=_PINS)  # the builds of an exact release
    home: str | None = None  # of one that is not from packages
    installer: str | None = None  # how this host signs the records in prefixes
    found: bool = field(default=False, metadata=_TRUE)  # another host or user installed it in that home
    # The default toolkit, and a container engine
    default: str | None = None  # the toolkit that we made the default, or the engine's default runtime before ours
    displaced: str | None = None  # the site's default toolkit, which comes back when ours goes
    link: str | None = None  # how the site had written the link to it
    alternative: bool = field(default=False, metadata=_flag("pinned"))  # we set `cuda` to manual mode
    runtime: str | None = None  # how we added the nvidia runtime to the engine's configuration
    created: str | None = None  # the engine's configuration file, if we made it
    # The health command
    metrics: str | None = None  # the directory that its timer writes to
    # Slurm's gres.conf
    node: str | None = None  # its name in Slurm
    gres: str | None = None  # the value for slurm.conf
    gres_conf: str | None = None  # where this node reads the file
    gres_host: str | None = None  # that writes it for this node
    gres_path: str | None = None  # on that host, where it is not in the usual place
    devices: list[str] = field(default_factory=list, metadata=_NAMES)  # that its lines were written for
    # The shared entry
    dependencies: list[str] = field(default_factory=list, metadata=_NAMES)  # came only with other packages


@dataclass
class Pending(_Notes):
    """Steps that were begun and not finished. The next run finishes them."""

    packages: Transaction | None = field(default=None, metadata=_TRANSACTION)
    going: list[str] = field(default_factory=list, metadata=_NAMES)  # the packages that this transaction removes
    # The driver
    replaces: str | None = None  # the version of the driver that this transaction replaces
    reload: str | None = None  # the version whose module may take the place of the loaded one
    restore: bool = field(default=False, metadata=_flag("packages"))  # files that a runfile's uninstaller took
    initramfs: str | None = None  # the kernel whose initramfs has to be rebuilt
    systemd: bool = field(default=False, metadata=_flag("reload"))  # a unit has changed, and systemd has to reload
    services: list[str] = field(default_factory=list, metadata=_NAMES)  # the units that we stopped
    modules: list[str] = field(default_factory=list, metadata=_NAMES)  # that an unload of the driver took along
    header_metas: str | None = None  # the last failed attempt to install the headers for later kernels
    # A toolkit, and a container engine
    default: str | None = None  # the default toolkit before packages moved the link, or the engine's default runtime
    restart: str | None = None  # systemd's id of the start of the engine that still has the old settings

    def end_transaction(self) -> None:
        self.packages, self.going, self.replaces = None, [], None


@dataclass
class Entry:
    wanted: Wanted = field(default_factory=Wanted)
    roots: list[str] = field(default_factory=list)  # the packages that stand for the component
    packages: list[str] = field(default_factory=list)  # written before they are installed
    holds: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # path -> digest of what we wrote
    displaced: dict[str, str] = field(default_factory=dict)  # path -> the text that was there before
    rpm_keys: list[str] = field(default_factory=list)
    pending: Pending = field(default_factory=Pending)

    def as_stored(self) -> dict[str, Any]:
        return {**asdict(self), "wanted": self.wanted.as_stored(), "pending": self.pending.as_stored()}

    @staticmethod
    def from_stored(stored: dict[str, Any]) -> Entry:
        entry = from_stored(Entry, {**stored, "wanted": {}, "pending": {}})
        entry.wanted = Wanted.from_stored(stored.get("wanted", {}))
        entry.pending = Pending.from_stored(stored.get("pending", {}))
        return entry


@dataclass
class InstallRecord:
    components: dict[str, Entry] = field(default_factory=dict)

    def entry(self, component: str) -> Entry:
        return self.components.setdefault(component, Entry())

    @property
    def in_use(self) -> dict[str, Entry]:
        unused = Entry()
        return {name: entry for name, entry in self.components.items() if entry != unused}

    @property
    def packages(self) -> set[str]:
        return {name for entry in self.components.values() for name in entry.packages}

    @property
    def holds(self) -> set[str]:
        return {name for entry in self.components.values() for name in entry.holds}

    def unfinished(self, component: str) -> bool:
        return component in self.components and self.components[component].pending.packages is not None

    def dumps(self) -> str:
        components = {name: entry.as_stored() for name, entry in self.in_use.items()}
        return dump_stored(FORMAT, {"components": components}, sort_keys=True)


def load_record(text: str, path: str) -> InstallRecord:
    try:
        stored = load_stored(text, path, FORMAT)
        return InstallRecord({name: Entry.from_stored(entry) for name, entry in stored["components"].items()})
    except DAMAGE as error:
        fix = "Restore it from a backup, or move it away; what it listed is then treated as installed by someone else."
        raise Refusal(f"The install record {path} is damaged ({error}).", fix) from error


def toolkit_component(series: str) -> str:
    return f"cuda-{series}"


def cudnn_component(version: str, cuda_major: int | None) -> str:
    return f"cudnn{major(version)}-cuda-{cuda_major}"
