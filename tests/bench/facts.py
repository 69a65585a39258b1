"""Time and memory of the facts module's own work on an 8-GPU host: `python -m tests.bench.facts`.

The host is a directory tree and nvidia-smi prints a file. The package query is this machine's real one.
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from . import ROOT

CAPTURE = ROOT.parent / "shared/captures/smi-xml/8x-b200_580.105.08.xml"
PACKAGE = "ansible_collections/gpufleet/nvidia/plugins"
RUNS = 21
# Each run is a new process that compiles our sources, as under Ansible.
MEASURE = """
import json, re, sys, time
import ansible.module_utils.basic
def peak(): return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) / 1024
baseline, start, cpu = peak(), time.perf_counter(), time.process_time()
from ansible_collections.gpufleet.nvidia.plugins.modules.nvidia_gpu_facts import Machine, gather
imported, waited, run = time.perf_counter(), {"nvidia-smi": 0, "other": 0}, Machine.run
def timed(self, program, *arguments):
    before, output = time.perf_counter(), run(self, program, *arguments)
    waited["nvidia-smi" if program.endswith("nvidia-smi") else "other"] += time.perf_counter() - before
    return output
Machine.run = timed
facts = gather(Machine(sys.argv[1], 20))
json.dumps(facts)
end = time.perf_counter()
assert facts["count"] == 8 and facts["driver"]["state"] == "ready" and facts["cudnn"], facts
print(json.dumps({
    "compiling and importing, ms": (imported - start) * 1000,
    "reading and diagnosis, ms": (end - imported - sum(waited.values())) * 1000,
    "commands other than nvidia-smi, ms": waited["other"] * 1000,
    "all but nvidia-smi, ms": (end - start - waited["nvidia-smi"]) * 1000,
    "CPU time of the process for that, ms": (time.process_time() - cpu) * 1000,
    "peak memory, MB": peak(),
    "of which Python and Ansible, MB": baseline,
}))
"""


def build_host(directory):
    from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu.smi_xml import parse_log

    from tests.unit.facts.hosts import B200, LIB, FakeHost, gpu_xml, log_xml

    host = FakeHost(directory)
    (host.bin / "dpkg-query").unlink()
    if not Path("/var/lib/dpkg/status").exists():
        host.write("/etc/os-release", "ID=rocky\nVERSION_ID=9.6\n")
    clocks = "<supported_clocks>" + "<supported_graphics_clock>1965 MHz</supported_graphics_clock>\n" * 700
    made_up = log_xml(*(gpu_xml(index, B200, extra=clocks + "</supported_clocks>") for index in range(8)))
    xml = CAPTURE.read_text() if CAPTURE.exists() else made_up
    log = parse_log(xml)
    host.smi(xml)
    host.install(log.driver_version)
    host.kernel(os.uname().release, log.driver_version)
    host.load(log.driver_version)
    for gpu in log.gpus:
        host.pci(gpu.pci_bus_id, B200, driver="nvidia")
        host.write(
            f"/proc/driver/nvidia/gpus/{gpu.pci_bus_id}/information", f"Model: X\nBus Location: {gpu.pci_bus_id}"
        )
    for index in range(400):
        host.pci(f"0001:{index // 32:02x}:{index % 32:02x}.0", "09a2", "8086", "088000")
    for index in range(2000):
        host.write(f"{LIB}/lib{index}.so.1")
    for version in ("12.8.1", "12.9.1", "13.0.2"):
        host.toolkit(version, default=True)
    host.library(LIB, "libcudnn", "9.14.0", 9)
    return host, len(xml)


def main():
    with tempfile.TemporaryDirectory() as directory:
        host, size = build_host(Path(directory))
        environment = {**os.environ, "PYTHONPATH": directory, "PATH": f"{host.bin}:{os.environ['PATH']}"}
        shutil.copytree(ROOT / "plugins", Path(directory, PACKAGE), ignore=shutil.ignore_patterns("__pycache__"))
        command = [sys.executable, "-B", "-c", MEASURE, str(host.root)]
        runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(RUNS)]
    print(f"8 GPUs, {size // 1000} kB of {'real' if CAPTURE.exists() else 'made-up'} XML; median and best of {RUNS}")
    for figure in runs[0]:
        values = [run[figure] for run in runs]
        print(f"{figure:38}{statistics.median(values):7.1f}{min(values):7.1f}")


if __name__ == "__main__":
    main()
