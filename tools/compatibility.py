"""Prints docs/compatibility.md from the catalog: `make docs`."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import groupby

from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog import frameworks, glibc, gpus, releases, systems
from ansible_collections.gpufleet.nvidia.plugins.module_utils._version import major, series


def table(title: str, header: str, rows: Iterable[Sequence[object]]) -> str:
    columns = header.split(", ")
    lines = [columns, ["---"] * len(columns), *([str(cell or "") for cell in row] for row in rows)]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def span(versions: Sequence[str]) -> str:
    return versions[0] if len(set(versions)) == 1 else f"{versions[0]} to {versions[-1]}"


def page() -> str:
    cudnn = groupby(releases.CUDNN_RELEASES, lambda row: (row.cuda_majors, row.min_capability, row.max_capability))
    builds = groupby(frameworks.FRAMEWORKS, lambda row: (row.name, row.builds))
    return "".join(
        (
            "# Compatibility\n\nMade from the catalog by `make docs`. An empty cell is no limit, or not confirmed.\n",
            table(
                "GPUs",
                "Architecture, Capability, Models, First CUDA, Last CUDA, First branch, Last branch, Only modules",
                (
                    (
                        row.architecture,
                        row.capability,
                        row.models.upper(),
                        row.first_cuda,
                        row.last_cuda,
                        row.first_branch,
                        row.last_branch,
                        row.kernel_modules,
                    )
                    for row in gpus.GENERATIONS
                ),
            ),
            table(
                "Driver branches",
                "Branch, Kind, Supported, End of life, Fully runs CUDA",
                (
                    (
                        row.branch,
                        "long-term" if row.long_term else row.production and "production",
                        row.supported and "yes",
                        row.end_of_life,
                        releases.max_cuda_version(str(row.branch)),
                    )
                    for row in releases.BRANCHES
                ),
            ),
            table(
                "CUDA",
                "Series, Driver for all of it, Driver for all but PTX, cuda-compat from, Newest gcc, Image",
                (
                    (
                        row.version,
                        row.driver,
                        releases.MINOR_COMPATIBILITY_DRIVER.get(major(row.version)),
                        row.compat_from,
                        row.max_gcc,
                        row.image,
                    )
                    for row in releases.CUDA_SERIES
                ),
            ),
            table(
                "glibc",
                "From glibc, First CUDA whose nvcc compiles, Clashing function",
                ((row.glibc, row.first_cuda, f"`{row.function}`") for row in glibc.GLIBC_LIMITS),
            ),
            table(
                "cuDNN",
                "Releases, CUDA majors, Capabilities",
                (
                    (span([series(row.version) for row in rows]), ", ".join(map(str, majors)), f"{lowest} to {highest}")
                    for (majors, lowest, highest), rows in cudnn
                ),
            ),
            table(
                "Frameworks",
                "Releases, CUDA (the default first), cuDNN, Capabilities on x86_64, PTX, Capabilities on Arm",
                (
                    (
                        label,
                        build.cuda,
                        build.cudnn,
                        build.capabilities,
                        build.ptx,
                        build.arm_capabilities or "no wheel",
                    )
                    for (name, all_builds), rows in builds
                    for label in [f"{name} {span([row.label for row in rows])}"]
                    for build in all_builds
                ),
            ),
            table(
                "Systems",
                "System, First NVIDIA branch, Own branches, First CUDA package, First cuDNN package, gcc, glibc",
                (
                    (
                        f"{', '.join(row.distributions)} {row.release}",
                        row.first_branch,
                        ", ".join(map(str, row.distro_branches)),
                        row.first_cuda,
                        row.first_cudnn,
                        row.gcc,
                        row.glibc,
                    )
                    for row in systems.SYSTEMS
                ),
            ),
            "\nWhat a repository holds is an expectation, in part unconfirmed. On a host, the package index decides.\n",
        )
    )


if __name__ == "__main__":
    print(page(), end="")
