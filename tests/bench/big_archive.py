"""A .tar.xz of the size and shape of cuDNN's."""

import lzma
import random
import tarfile
from pathlib import Path

from tests.lab.cache import cached
from tests.lab.system import run

TOP = "cudnn-linux-x86_64-9.10.2.21_cuda12-archive"
LIBRARIES = ("", "_adv", "_cnn", "_engines_precompiled", "_graph", "_ops")
ELF_X86_64 = (b"\x7fELF\x02\x01" + bytes(12) + b"\x3e\0").ljust(512, b"\0")
BLOCK = 8 << 20


def _generate(out, megabytes):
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


def big_archive(megabytes):
    """Its path and checksum."""
    folder = cached("bench-archive", [megabytes, Path(__file__)], lambda out: _generate(out, megabytes))
    archive = folder / f"{TOP}.tar.xz"
    return archive, run("sha256sum", archive).stdout.split()[0]
