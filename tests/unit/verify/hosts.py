"""The facts tests' host of files, with libraries that load and programs that run."""

from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.model import Options, sum_up
from ansible_collections.gpufleet.nvidia.plugins.module_utils._verify.run import verify_host

from ..facts.hosts import DRIVER, H100, LIB, FakeHost

PROCESSES = "--query-compute-apps=gpu_uuid,pid --format=csv,noheader"
MODES = "--query-gpu=uuid,compute_mode --format=csv,noheader"


class CudaHost(FakeHost):
    def __init__(self, directory, libraries):
        super().__init__(directory)
        self._libraries = libraries
        self.library_directory = self.path(LIB)
        # Has the same path inside the host and outside, so that what is found can be run.
        self.software = directory.resolve() / "software"
        self.path(str(self.software)).mkdir(parents=True)
        self.software.symlink_to(self.path(str(self.software)))

    def with_gpus(self, count=1, device=H100, **options):
        self.working(device, count, **options)
        self.write(f"{LIB}/libcuda.so.{DRIVER}", self._libraries["libcuda"])
        self.cuda_sees(*(f"GPU-{index}" for index in range(count)))
        self.smi("", call=PROCESSES)
        return self

    def cuda_sees(self, *uuids, module=DRIVER, extra=""):
        gpus = "".join(f"gpu {uuid} 9.0 81559 NVIDIA H100\n" for uuid in uuids)
        self.write("/run/lab/cuda", f"module {module}\n{gpus}{extra}")

    def fault(self, text):
        self.write("/etc/lab/cuda-fault", text)

    def contexts(self):
        log = self.path("/run/lab/cuda-contexts")
        return set(log.read_text().split()) if log.exists() else set()

    def nvcc(self, body):
        home = self.toolkit("12.9.1", f"{self.software}/cuda")
        self.write(f"{home}/bin/nvcc", f"#!/bin/sh\n{body}\n")
        self.path(f"{home}/bin/nvcc").chmod(0o755)
        return self.path(home)

    def cudnn(self, version, really=None):
        directory = f"{self.software}/cudnn/lib"
        self.library(directory, "libcudnn", version, version[0])
        self.write(f"{directory}/libcudnn.so.{version}", self._libraries.get(really or version, b"damaged"))

    def verify(self, *checks, record=False, **options):
        options = {"search_paths": [str(self.software)], **({"checks": checks} if checks else {}), **options}
        return sum_up(verify_host(Options(**options), str(self.root), record))


def statuses(result, kind):
    return [check["status"] for check in result["checks"] if check["kind"] == kind]


def reasons(result):
    return " ".join(check["reason"] for check in result["checks"])
