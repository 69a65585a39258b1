"""The GPUs that a plan must serve."""

from __future__ import annotations

import re
from dataclasses import dataclass

from .._catalog.catalog import Catalog
from .._catalog.gpus import DATA_CENTRE_MODELS, Generation, generation_of
from .._errors import Refusal
from .._probe.model import Gpu, Host
from .._version import numbers

UNKNOWN = "unknown"
_FIRST_TURING_ID = "1e00"


@dataclass(frozen=True)
class Target:
    """One kind of GPU."""

    name: str
    generation: Generation
    oldest_cuda: str = ""  # older than its generation's first: code built for capability X.y also runs on a later X.z

    @property
    def known(self) -> bool:
        return self.generation.architecture != UNKNOWN

    @property
    def data_centre(self) -> bool:
        words = re.findall(r"[A-Z0-9]+", self.name.upper())
        return "RTX" not in words and not DATA_CENTRE_MODELS.isdisjoint(words)

    def __str__(self) -> str:
        return f"{self.name} (compute capability {self.generation.capability})" if self.known else self.name


def find_targets(host: Host, assumed: tuple[str, ...], catalog: Catalog, warnings: list[str]) -> tuple[Target, ...]:
    if not host.gpus:
        return tuple(dict.fromkeys(target for name in assumed for target in _assumed(name, catalog)))
    gpus = [gpu for gpu in host.gpus if gpu.kernel_driver != "vfio-pci"]
    if any(gpu.kernel_driver == "nvidia" for gpu in gpus):
        # A working host stays working, even with an old display card that its driver ignores.
        idle = [gpu for gpu in gpus if gpu.kernel_driver != "nvidia"]
        warnings += [f"The driver does not run the GPU at {gpu.pci_bus_id}; the plan leaves it out." for gpu in idle]
        gpus = [gpu for gpu in gpus if gpu not in idle]
    kinds = {(gpu.pci_device_id, gpu.name, gpu.compute_capability): gpu for gpu in gpus}
    targets = tuple(dict.fromkeys(_present(gpu, catalog) for gpu in kinds.values()))
    warnings += [
        f"{target} is newer than the catalog, so it gets the newest releases. Describe it in gpufleet_catalog."
        for target in targets
        if not target.known
    ]
    return targets


def _target(name: str, generation: Generation, catalog: Catalog) -> Target:
    capability = numbers(generation.capability)
    kin = (row for row in catalog.gpus if (capability[0],) <= numbers(row.capability) <= capability)
    return Target(name, generation, min((row.first_cuda for row in kin), key=numbers))


def _present(gpu: Gpu, catalog: Catalog) -> Target:
    device_id = (gpu.pci_device_id or "").lower()
    name = re.sub(r"^(NVIDIA|Tesla) ", "", gpu.name or f"GPU 10de:{device_id}")
    generation = generation_of(device_id, catalog.gpus) if device_id else None
    generation = generation or next((row for row in catalog.gpus if row.capability == gpu.compute_capability), None)
    if generation:
        return _target(name, generation, catalog)
    if device_id and device_id < _FIRST_TURING_ID:
        raise Refusal(
            f"{name} is older than any GPU that a current driver runs.",
            "Leave this host out, or describe the GPU in gpufleet_catalog.",
        )
    cuda, branch = catalog.toolkits[-1].version, catalog.drivers[-1].branch
    return Target(name, Generation(UNKNOWN, "", cuda, branch, "", kernel_modules="open"))


def _assumed(name: str, catalog: Catalog) -> list[Target]:
    text = re.sub(r"(rtx|gtx)[ _-]*(pro)?[ _-]*(?=[0-9])", r"\1\2", name.lower())
    words = re.findall(r"[a-z0-9.]+", text)
    if "blackwell" in words and "rtx" in text:  # not the data-centre capability that the architecture stands for
        words = ["12.0"]
    rows: dict[str, Generation] = {}
    for row in reversed(catalog.gpus):
        rows.update(dict.fromkeys((*row.models.split(), row.architecture, row.capability), row))
    models = [word for word in words if word in rows and word in rows[word].models.split()]
    # "H100 Hopper" is one GPU, and "H100 B200" two.
    covered = {rows[word].architecture for word in models}
    found = [*models, *(word for word in words if word in rows and rows[word].architecture not in covered)]
    if found:
        return [_target(name if len(found) == 1 else word.upper(), rows[word], catalog) for word in found]
    architectures = ", ".join(dict.fromkeys(row.architecture for row in catalog.gpus))
    raise Refusal(
        f"gpufleet_assume_gpus names {name[:40]!r}, which the catalog does not know.",
        f"Give a model such as H100 or V100, or one of {architectures}.",
    )
