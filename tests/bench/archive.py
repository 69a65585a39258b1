"""Memory of a cuDNN install from a 1 GB archive, and the time of a repeat: `python -m tests.bench.archive`."""

import re
import tempfile
import time
from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.cudnn.archive import ensure_cudnn_archive
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location

from .big_archive import big_archive


def install(archive, checksum, home):
    context = RunContext(False, Location(Path(home).as_uri()), "x86_64", cache=home)
    started = time.perf_counter()
    ensure_cudnn_archive(
        context,
        cuda_home=home,
        version=None,
        cuda_major=12,
        src=str(archive),
        checksum=checksum,
        components=["runtime"],
        replace=False,
        check=lambda *_: None,
    )
    return time.perf_counter() - started, context.changes


def main():
    archive, checksum = big_archive(1000)
    Path("/proc/self/clear_refs").write_text("5")  # forgets the peak of generating it
    with tempfile.TemporaryDirectory() as home:
        _, changes = install(archive, checksum, home)
        repeat, changes_again = install(archive, checksum, home)
    assert changes and not changes_again
    peak = int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text()).group(1)) * 1024
    print(f"{archive.stat().st_size / 1e6:.0f} MB: peak memory {peak / 1e6:.0f} MB, a repeat {repeat * 1000:.0f} ms")


if __name__ == "__main__":
    main()
