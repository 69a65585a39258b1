"""What we installed on a host, so that removal takes that and nothing else."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace

from .._errors import Refusal
from .._probe.model import Cudnn, Driver, Host
from .._stored import DAMAGE, dump_stored, from_stored, load_stored
from .._version import major
from .driver_choice import DriverChoice

FORMAT = 1
DRIVER = "driver"
SHARED = "shared"  # repositories, and dependencies that outlived the component that brought them


@dataclass
class Entry:
    wanted: dict[str, str] = field(default_factory=dict)  # what we set out to install
    roots: list[str] = field(default_factory=list)  # the packages that stand for the component
    packages: list[str] = field(default_factory=list)  # written before they are installed
    holds: list[str] = field(default_factory=list)
    files: dict[str, str] = field(default_factory=dict)  # path -> digest of what we wrote
    displaced: dict[str, str] = field(default_factory=dict)  # path -> the text that was there before
    rpm_keys: list[str] = field(default_factory=list)
    pending: dict[str, str] = field(default_factory=dict)  # steps begun and not finished


@dataclass
class Record:
    components: dict[str, Entry] = field(default_factory=dict)

    def entry(self, component: str) -> Entry:
        return self.components.setdefault(component, Entry())

    @property
    def in_use(self) -> dict[str, Entry]:
        return {name: entry for name, entry in self.components.items() if entry != Entry()}

    @property
    def packages(self) -> set[str]:
        return {name for entry in self.components.values() for name in entry.packages}

    @property
    def holds(self) -> set[str]:
        return {name for entry in self.components.values() for name in entry.holds}

    def unfinished(self, component: str) -> bool:
        return "packages" in self.components.get(component, Entry()).pending

    def dumps(self) -> str:
        components = {name: asdict(entry) for name, entry in self.in_use.items()}
        return dump_stored(FORMAT, {"components": components}, sort_keys=True)


def load_record(text: str, path: str) -> Record:
    try:
        stored = load_stored(text, path, FORMAT)
        return Record({name: from_stored(Entry, entry) for name, entry in stored["components"].items()})
    except DAMAGE as error:
        raise Refusal(
            f"The install record {path} is damaged ({error}).",
            "Restore it from a backup, or move it away; what it listed is then treated as installed by someone else.",
        ) from error


def toolkit_component(series: str) -> str:
    return f"cuda-{series}"


def cudnn_component(version: str, cuda_major: int | None) -> str:
    return f"cudnn{major(version)}-cuda-{cuda_major}"


def wanted_driver(choice: DriverChoice) -> dict[str, str]:
    shape = {name: "true" for name in ("compute_only", "prebuilt") if getattr(choice, name)}
    return {
        "version": choice.version,
        "kernel_modules": str(choice.kernel_modules),
        "source": str(choice.source),
        **shape,
    }


def is_our_driver(record: Record, driver: Driver) -> bool:
    entry = record.entry(DRIVER)
    by_runfile = (entry.wanted.get("source"), entry.wanted.get("version")) == ("runfile", driver.installed_version)
    return by_runfile if driver.source == "runfile" else bool(entry.roots)


def driver_is_half_done(driver: Driver, record: Record) -> bool:
    """False once someone has finished the job by hand, with this driver or another."""
    entry = record.entry(DRIVER)
    if not record.unfinished(DRIVER) or driver.source == "runfile":
        return False
    if driver.state == "ready" and entry.pending["packages"] == "install":
        return False
    return driver.installed_version in (None, entry.wanted.get("version"), entry.pending.get("replaces"))


def _majors(copy: Cudnn, record: Record) -> list[int]:
    recorded = [int(entry.wanted["cuda_major"]) for entry in record.in_use.values() if "cuda_major" in entry.wanted]
    return [copy.cuda_major] if copy.cuda_major else recorded


def as_recorded(host: Host, record: Record) -> Host:
    """What an interrupted run left half installed does not count, and our own driver's source needs no guess."""
    driver, wanted = host.driver, record.entry(DRIVER).wanted
    if wanted and wanted.get("version") == driver.installed_version and driver.source != "runfile":
        driver = replace(driver, source=wanted.get("source"))
    return replace(
        host,
        driver=Driver() if driver_is_half_done(driver, record) else driver,
        toolkits=tuple(
            toolkit for toolkit in host.toolkits if not record.unfinished(toolkit.path.removeprefix("/usr/local/"))
        ),
        cudnn=tuple(
            copy
            for copy in host.cudnn
            if not (
                copy.version
                and copy.path.startswith("/usr/lib")
                # Its files may be there before the package is listed, and then tell no CUDA major.
                and any(record.unfinished(cudnn_component(copy.version, cuda)) for cuda in _majors(copy, record))
            )
        ),
    )
