"""Seeded random input for the parsers: they never raise, and never make a value up."""

import glob
import json
import random

from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda.loader import parse_cache
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import smi_text
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.smi_xml import parse_log

from .hosts import LIB, gpu_xml, loader_cache, log_xml

LOG = log_xml(*(gpu_xml(index, extra="<processes>None</processes>") for index in range(3)))


def damaged(rng, data):
    data = bytearray(data)
    for _ in range(rng.randint(1, 4)):
        start = rng.randrange(len(data) + 1)
        data[start : start + rng.randint(0, 9)] = rng.choice([rng.randbytes(3), b"", b"<", b"&x;", b"\n", b"\0", b"."])
    return bytes(data)


def test_bus_ids_in_any_spelling():
    rng = random.Random(1)
    for _ in range(300):
        domain, rest = rng.randrange(1 << 17), f"{rng.randrange(256):02x}:{rng.randrange(32):02x}.{rng.randrange(8)}"
        spelled = f"{domain:0{rng.choice([4, 8])}x}:{rest}"
        line = rng.choice(["GPU ", "gpu ", "GPU", "GPU7: "]) + rng.choice([spelled, spelled.upper()])
        assert smi_text.bus_id(line) == f"{domain:04x}:{rest}"


def test_log_cut_anywhere_gives_true_values_or_none():
    whole = parse_log(LOG)
    for length in range(len(LOG) - 1):
        part = parse_log(LOG[:length])
        assert not part.complete
        assert part.driver_version in (None, whole.driver_version)
        assert part.gpus[: LOG[:length].count("</gpu>")] == whole.gpus[: LOG[:length].count("</gpu>")]
        for gpu, true in zip(part.gpus, whole.gpus):
            for field in ("pci_bus_id", "name", "uuid", "memory_total_mib"):
                assert getattr(gpu, field) in (None, getattr(true, field))


def test_damage_to_one_gpu_spares_the_others():
    rng = random.Random(2)
    first, _, last = parse_log(LOG).gpus
    for _ in range(300):
        middle = damaged(rng, gpu_xml(1).encode()).decode("utf-8", "replace")
        gpus = parse_log(log_xml(gpu_xml(0), middle, gpu_xml(2))).gpus
        assert (gpus[0], gpus[-1]) == (first, last)


def test_loader_cache():
    rng = random.Random(3)
    for _ in range(200):
        paths = [f"/{rng.random()}/{rng.choice(['libcuda', 'libm'])}.so.1" for _ in range(rng.randrange(6))]
        assert parse_cache(loader_cache(paths), b"libcud") == [path for path in paths if "libcuda" in path]
        assert parse_cache(loader_cache(paths, flags=3), b"libcud") == []  # 32-bit
        parse_cache(damaged(rng, loader_cache(paths))[: rng.randrange(300)], b"libcud")


def test_damaged_files_are_a_result(host):
    home = host.working().toolkit("13.0.2", default=True)
    host.library(LIB, "libcudnn", "9.14.0", 9)
    host.write(
        "/usr/include/cudnn_version.h", "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 14\n#define CUDNN_PATCHLEVEL 0"
    )
    host.write("/etc/profile.d/a.sh", f"export PATH={home}/bin:$PATH LD_LIBRARY_PATH={LIB}\nLD_LIBRARY_PATH={LIB}")
    host.write("/etc/ld.so.cache", loader_cache([f"{LIB}/libcuda.so.1", f"{LIB}/libcudnn.so.9"]))
    host.write("/etc/cdi/nvidia.yaml", f"hostPath: {LIB}/libcuda.so.580.95.05")
    host.write("/proc/driver/nvidia/gpus/0/information", "Model: X\nBus Location: 0000:1a:00.0\nDevice Minor: 0\n")
    files = [*sorted(host.root.rglob("*")), host.bin / "answer-q -x"]
    originals = {path: path.read_bytes() for path in files if path.is_file() and not path.is_symlink()}
    rng, keys = random.Random(4), list(host.facts())
    for _ in range(60):
        for path, content in originals.items():
            path.write_bytes(damaged(rng, content) if rng.random() < 0.4 else content)
        assert list(json.loads(json.dumps(host.facts("all"), allow_nan=False))) == keys


def test_glob_agrees_with_the_standard_one(host):
    rng = random.Random(5)
    names = ["a", "ab", "b.so.1", ".a", "[a]", "a b"]
    for _ in range(40):
        host.write("/tree/" + "/".join(rng.choices(names, k=2)) + "/" + rng.choice(names))
    host.link("/tree/a/dead", "nowhere")
    parts = [*map(glob.escape, names), "*", "a*", "*b*", ".*", "[ab]*", "?", "dead"]
    for _ in range(500):
        pattern = "/tree/" + "/".join(rng.choices(parts, k=rng.randint(1, 4)))
        wanted = sorted(path.removeprefix(str(host.root)) for path in glob.glob(glob.escape(str(host.root)) + pattern))
        assert host.machine().glob(pattern) == wanted
