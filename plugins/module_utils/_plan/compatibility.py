"""What runs with what. Each rule answers with the objection, or None."""

from __future__ import annotations

from .._catalog.catalog import Catalog
from .._catalog.releases import (
    FIRST_OPEN_BRANCH,
    LAST_PROPRIETARY_BRANCH,
    CudaSeries,
    CudnnRelease,
    driver_reaches,
)
from .._version import major, numbers, series
from .hardware import Target


def branch_objection(branch: int, targets: tuple[Target, ...]) -> str | None:
    for target in targets:
        generation = target.generation
        if generation.last_branch and branch > generation.last_branch:
            return f"Driver {branch} does not drive the {target}: its last branch is {generation.last_branch}."
        if target.known and branch < generation.first_branch:
            return f"Driver {branch} does not drive the {target}: its first branch is {generation.first_branch}."
    return None


def flavour_objection(flavour: str, branch: int | None, targets: tuple[Target, ...]) -> str | None:
    for target in targets:
        if target.generation.kernel_modules not in (None, flavour):
            return f"The {target} needs the {target.generation.kernel_modules} kernel modules, not the {flavour} ones."
    if branch and (branch < FIRST_OPEN_BRANCH if flavour == "open" else branch > LAST_PROPRIETARY_BRANCH):
        return f"Driver {branch} has no {flavour} kernel modules."
    return None


def toolkit_objection(version: str, targets: tuple[Target, ...]) -> str | None:
    for target in targets:
        generation = target.generation
        if generation.last_cuda and numbers(version)[:2] > numbers(generation.last_cuda):
            return f"CUDA {version} does not run on the {target}: its last toolkit is {generation.last_cuda}."
        if numbers(version) < numbers(target.oldest_cuda):
            return f"CUDA {version} cannot build for the {target}: its first toolkit is {generation.first_cuda}."
    return None


def runs_fully(driver: str, toolkit: CudaSeries) -> bool:
    return driver_reaches(driver, toolkit.driver)


def driver_objection(driver: str, toolkit: CudaSeries) -> str | None:
    """Short of running it fully, a driver of the same CUDA major runs all but newer PTX."""
    floor = toolkit.least_driver
    if runs_fully(driver, toolkit) or driver_reaches(driver, floor):
        return None
    return f"Driver {driver} cannot run CUDA {toolkit.version}, which needs {floor} or later."


def compat_allowed(driver: str, toolkit: CudaSeries, targets: tuple[Target, ...], catalog: Catalog) -> bool:
    """Whether NVIDIA lets cuda-compat bring this driver up to the toolkit."""
    branch = major(driver)
    stable = any(row.branch == branch and (row.long_term or row.production) for row in catalog.drivers)
    return (
        (branch in toolkit.compat_also or (stable and branch >= (toolkit.compat_from or branch + 1)))
        and not runs_fully(driver, toolkit)
        and all(target.data_centre for target in targets)
        # The package is the libcuda of the toolkit's own driver.
        and not branch_objection(major(toolkit.driver), targets)
    )


def cudnn_objection(release: CudnnRelease, cuda_major: int | None, targets: tuple[Target, ...]) -> str | None:
    name = f"cuDNN {series(release.version)}"
    if cuda_major is not None and cuda_major not in release.cuda_majors:
        return f"{name} has no build for CUDA {cuda_major}."
    for target in (target for target in targets if target.known):
        lowest, highest = release.min_capability, release.max_capability
        if not numbers(lowest) <= numbers(target.generation.capability) <= numbers(highest):
            return f"{name} does not run on the {target}: it needs {lowest} to {highest}."
    return None
