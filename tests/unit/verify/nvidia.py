"""NVIDIA's own cuda.h and ptxas, from its wheels."""

import sys
import zipfile
from functools import cache

from tests.lab.cache import cached
from tests.lab.system import run

WHEELS = {
    "11": ["nvidia-cuda-runtime-cu11==11.8.89", "nvidia-cuda-nvcc-cu11==11.8.89"],
    "13": ["nvidia-cuda-runtime==13.0.96", "nvidia-cuda-nvcc==13.0.88"],
}


@cache
def cuda_file(major, name):
    def build(out):
        run(sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:", "--dest", out, *WHEELS[major])
        for wheel in list(out.glob("*.whl")):
            with zipfile.ZipFile(wheel) as archive:
                for member in archive.namelist():
                    if member.endswith(("/include/cuda.h", "/bin/ptxas")):
                        file = out / member.rpartition("/")[2]
                        file.write_bytes(archive.read(member))
                        file.chmod(0o755)
            wheel.unlink()

    return cached("cuda-tools", WHEELS[major], build) / name
