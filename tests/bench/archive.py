"""Times a cuDNN install against sha256sum and tar: python -m tests.bench.archive [--megabytes 1000]"""

import argparse
import hashlib
import lzma
import multiprocessing
import os
import random
import re
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path

from tests.lab.cache import cached

sys.path.insert(0, str(Path(__file__).resolve().parents[2] / "build" / "collections"))

from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.cudnn_archive import ensure_cudnn_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.site import Site

TOP = "cudnn-linux-x86_64-9.10.2.21_cuda12-archive"
LIBRARIES = ("", "_adv", "_cnn", "_engines_precompiled", "_graph", "_ops")
ELF_X86_64 = (b"\x7fELF\x02\x01" + bytes(12) + b"\x3e\0").ljust(512, b"\0")
BLOCK = 8 << 20


def generate(out, megabytes):
    """An .xz file may be a row of streams, so one block is compressed once and written many times.

    Half of the block is noise, as the packed kernels in cuDNN are, and half compresses as code does.
    """
    noise = random.Random(0).randbytes(BLOCK)
    block = noise[: BLOCK // 2] + noise[BLOCK // 2 :].translate(bytes(byte & 3 for byte in range(256)))
    packed = lzma.compress(block, filters=[{"id": lzma.FILTER_LZMA2, "preset": 0, "dict_size": BLOCK}])
    repeats = max(round(megabytes * 1e6 / len(packed) / len(LIBRARIES)), 1)
    with open(out / f"{TOP}.tar.xz", "wb") as file:
        for library in LIBRARIES:
            entry = tarfile.TarInfo(f"{TOP}/lib/libcudnn{library}.so.9.10.2")
            entry.size = len(ELF_X86_64) + repeats * BLOCK
            file.write(lzma.compress(entry.tobuf() + ELF_X86_64, preset=0))
            file.writelines([packed] * repeats)
        file.write(lzma.compress(bytes(tarfile.RECORDSIZE), preset=0))


def install(archive, checksum, home):
    """Runs in a fresh process, for its peak memory."""
    site = Site(False, Location(Path(home).as_uri()), "x86_64", cache=home)
    started = time.perf_counter()
    ensure_cudnn_archive(
        site,
        cuda_home=home,
        version=None,
        cuda_major=12,
        src=archive,
        checksum=checksum,
        components=["runtime"],
        replace=False,
        check=lambda *_: None,
    )
    seconds = time.perf_counter() - started
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text()).group(1)) * 1024
    return seconds, peak, site.changes


def measure(archive, checksum):
    with tempfile.TemporaryDirectory() as folder:
        os.sync()
        started = time.perf_counter()
        subprocess.run(["sha256sum", archive], check=True, capture_output=True)
        subprocess.run(["tar", "-xf", archive, "-C", folder], check=True)
        baseline = time.perf_counter() - started
    with tempfile.TemporaryDirectory() as folder, multiprocessing.get_context("spawn").Pool(1) as pool:
        os.sync()
        seconds, peak, changes = pool.apply(install, (archive, checksum, folder))
        repeat, _, changes_again = pool.apply(install, (archive, checksum, folder))
    assert changes and not changes_again
    return baseline, seconds, peak, repeat


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=1000, help="the size of the .tar.xz")
    parser.add_argument("--rounds", type=int, default=3, help="the best time of each side counts")
    options = parser.parse_args()
    folder = cached("bench-archive", [options.megabytes, Path(__file__)], lambda out: generate(out, options.megabytes))
    archive, digest = folder / f"{TOP}.tar.xz", hashlib.sha256()
    with open(archive, "rb") as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    baselines, times, peaks, repeats = zip(*(measure(str(archive), digest.hexdigest()) for _ in range(options.rounds)))
    ratio = min(times) / min(baselines)
    print(f"archive              {archive.stat().st_size / 1e6:7.0f} MB")
    print(f"sha256sum + tar -xf  {min(baselines):7.2f} s")
    print(f"install              {min(times):7.2f} s   {ratio:.2f} times (target 1.1)")
    print(f"peak memory          {max(peaks) / 1e6:7.0f} MB  (target 100)")
    print(f"repeat               {max(repeats):7.3f} s   (target 1)")
    return int(ratio > 1.1 or max(peaks) > 100e6 or max(repeats) > 1)


if __name__ == "__main__":
    sys.exit(main())
