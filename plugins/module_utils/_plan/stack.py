"""Wish + host + catalog -> the stack for that host."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from .._catalog.catalog import Catalog
from .._catalog.releases import Branch, CudaSeries
from .._catalog.systems import REPOSITORY_ARCHITECTURES, SUPPORTED, OperatingSystem, find_system
from .._errors import Refusal
from .._probe.model import Host, System
from .._version import major, numbers, series
from .context import Context
from .cudnn_choice import CudnnChoice, choose_cudnn
from .driver_choice import DriverChoice, choose_driver, foreseen_driver
from .hardware import find_targets
from .offer import ExpectedOffer, Offer, listing
from .toolkit_choice import ToolkitChoice, choose_toolkit, least_series
from .typed import AUTO, NONE
from .wish import ToolkitWish, Wish


@dataclass
class Stack:
    driver: DriverChoice | None = None
    toolkits: list[tuple[ToolkitChoice | None, CudnnChoice | None]] = field(default_factory=list)
    fabric_manager: bool = False
    skipped: str | None = None
    reasons: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    conflict: Refusal | None = None

    def adds(self, manage: tuple[str, ...]) -> bool:
        """Whether a managed part of it is not installed yet."""
        return bool(self.driver and not self.driver.installed) or any(
            (toolkit and not toolkit.installed and "toolkit" in manage) or (cudnn and not cudnn.installed)
            for toolkit, cudnn in self.toolkits
        )

    def as_dict(self) -> dict[str, Any]:
        driver = self.driver and {
            "branch": str(self.driver.branch),
            "version": self.driver.version if "." in self.driver.version else None,
            "kernel_modules": self.driver.kernel_modules,
            "source": self.driver.source,
            "fabric_manager": self.fabric_manager,
        }
        return {
            "driver": driver,
            "toolkits": [
                {"cuda": toolkit and series(toolkit.version), "cudnn": cudnn and cudnn.version}
                for toolkit, cudnn in self.toolkits
            ],
            "container_image": None,
            "pip_index": None,
            "reasons": list(dict.fromkeys([self.skipped] if self.skipped else self.reasons)),
            "warnings": list(dict.fromkeys(self.warnings)),
            "conflicts": [str(self.conflict)] if self.conflict else [],
        }


def resolve(host: Host, wish: Wish, catalog: Catalog, open_offer: Callable[[], Offer] | None = None) -> Stack:
    """Without `open_offer`, the repositories are taken to hold what the catalog expects."""
    stack = Stack()
    try:
        targets = find_targets(host, wish.assume_gpus, catalog, stack.warnings)
        if not targets and not _names_a_version(wish):
            stack.skipped = "Every NVIDIA GPU is bound to vfio-pci." if host.gpus else "No NVIDIA GPU."
            return stack
        system = supported_system(host.system)
        catalog = _with_newer_releases(catalog, wish, stack.warnings)
        offer = open_offer() if open_offer else ExpectedOffer(system, catalog)
        _choose(Context(host, wish, catalog, system, targets, offer, stack.reasons, stack.warnings), stack)
    except Refusal as conflict:
        return Stack(conflict=conflict)
    return stack


def supported_system(system: System) -> OperatingSystem:
    found = find_system(system.distribution, system.release)
    if found is None:
        raise Refusal(
            f"{system.distribution or 'This system'} {system.release or ''}".strip() + " is not supported.",
            f"Use {SUPPORTED}, or leave this host out.",
        )
    if system.architecture not in REPOSITORY_ARCHITECTURES:
        raise Refusal(f"The {system.architecture} architecture is not supported.", "Use an x86_64 or Arm server.")
    return found


def _named_cudnn(wish: Wish) -> list[str]:
    versions = [wish.cudnn, *(cudnn for _, cudnn in wish.cudnn_by_toolkit), *(entry.cudnn for entry in wish.toolkits)]
    return [version for version in versions if version and version not in (AUTO, NONE)]


def _names_a_version(wish: Wish) -> bool:
    return bool(
        ("toolkit" in wish.manage and wish.named_toolkits)
        or ("cudnn" in wish.manage and (wish.cudnn not in (AUTO, NONE) or (wish.named_toolkits and _named_cudnn(wish))))
    )


def _with_newer_releases(catalog: Catalog, wish: Wish, warnings: list[str]) -> Catalog:
    """A release past the catalog's end is taken to be like the newest that we know."""
    newer = []
    if wish.driver not in (AUTO, NONE) and all(row.branch != major(wish.driver) for row in catalog.drivers):
        if major(wish.driver) > catalog.drivers[-1].branch:
            newer.append(f"Driver {major(wish.driver)}")
            catalog = replace(catalog, drivers=(*catalog.drivers, Branch(major(wish.driver), supported=True)))
        elif "driver" in wish.manage:
            supported = listing(str(row.branch) for row in catalog.drivers if row.supported)
            raise Refusal(
                f"The catalog has no driver branch {major(wish.driver)}.",
                f"Set nvidia_driver_version to auto or one of {supported}.",
            )
    for version in sorted((entry.version for entry in wish.named_toolkits), key=numbers):
        if numbers(version)[:2] > numbers(catalog.toolkits[-1].version):
            newer.append(f"CUDA {version}")
            row = CudaSeries(series(version + ".0"), catalog.toolkits[-1].driver)
            catalog = replace(catalog, toolkits=(*catalog.toolkits, row))
    for version in sorted(_named_cudnn(wish), key=numbers):
        newest = catalog.cudnn[-1]
        if numbers(version)[:2] > numbers(newest.version)[:2]:
            newer.append(f"cuDNN {version}")
            cuda_majors = tuple({*newest.cuda_majors, major(catalog.toolkits[-1].version)})
            release = replace(newest, version=series(version + ".0"), cuda_majors=cuda_majors)
            catalog = replace(catalog, cudnn=(*catalog.cudnn, release))
    warnings += [f"{name} is newer than the catalog, so what it needs is unchecked." for name in newer]
    return catalog


def _choose(context: Context, stack: Stack) -> None:
    wish = context.wish
    needed = [least_series(context, entry) for entry in wish.named_toolkits]
    platform = context.host.system.platform if wish.platform == AUTO else wish.platform
    if platform == "jetson":
        raise Refusal("This is a Jetson, whose stack comes from JetPack.", "Leave this host out.")
    if "driver" in wish.manage and wish.driver != NONE and context.targets:
        if platform in ("linux", None):
            stack.driver = choose_driver(context, needed)
        else:
            context.reasons.append(
                f"On platform {platform} the driver belongs to the machine outside."
                " For an image build, set gpufleet_platform: linux."
            )
    stack.fabric_manager = context.host.nvswitch
    if stack.driver and stack.fabric_manager and not any("fabric" in package.name for package in context.host.packages):
        context.warnings.append(
            "This host has an NVSwitch, so CUDA needs Fabric Manager at the driver's version."
            " This release does not install it."
        )
    if "toolkit" not in wish.manage and "cudnn" not in wish.manage:
        return

    driver = stack.driver.version if stack.driver else foreseen_driver(context, needed)
    chosen: list[CudnnChoice] = []
    for entry in wish.toolkits or (None,):
        toolkit = choose_toolkit(context, entry, driver) if entry else None
        wanted = wish.cudnn_for(entry or ToolkitWish(NONE), toolkit.version if toolkit else None)
        # With no toolkit to serve, `auto` means cuDNN only to someone who asked for cuDNN alone.
        alone = "toolkit" not in wish.manage
        cudnn = None
        if "cudnn" in wish.manage and (toolkit or alone or wanted != AUTO):
            cudnn = choose_cudnn(context, wanted, toolkit, driver, chosen)
        if cudnn and cudnn not in chosen:
            chosen.append(cudnn)
        if toolkit or cudnn:
            stack.toolkits.append((toolkit, cudnn))
