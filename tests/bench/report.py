"""Times the fleet report: python -m tests.bench.report [--live HOSTS]"""

import argparse
import copy
import json
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from itertools import cycle
from pathlib import Path

from ansible.plugins.loader import cache_loader
from ansible.release import __version__ as core_version
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.bulletins import BULLETINS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._diagnose.bulletins import add_bulletins

from tests.unit.report.sample import DOWN, sample_hosts
from tests.unit.report.stand_ins import StandIns

from . import ROOT
from .timing import BenchError, in_turn

SIZES = (1250, 2500, 5000)
TARGET = 1.3
BEFORE_DRIFT = "d9f8b04"
# Half of the sample fleet has something else.
ASKED = {"nvidia_driver_version": "{{ branch }}", "branch": 580, "cuda_toolkit_version": ["13.0"], "cudnn_version": "9"}


def large_fleet(size):
    samples = cycle(item for item in sample_hosts().items() if item[1] is not DOWN)
    return {f"{name}-{number}": facts for number, (name, facts) in zip(range(size), samples)}


def _processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work):
    wall, processor = time.perf_counter(), _processor_seconds()
    work()
    return f"{time.perf_counter() - wall:6.2f} s ({_processor_seconds() - processor:6.2f} s CPU)"


def play(stand_ins, **variables):
    result = stand_ins.play("report", **variables)
    if result.returncode or "Not read" in result.stdout:
        raise BenchError(result.stdout[-2000:])


def _earlier_collection(directory):
    archive = subprocess.run(["git", "archive", BEFORE_DRIFT], cwd=ROOT, capture_output=True, check=False)
    if archive.returncode:
        raise BenchError(f"The report is timed against commit {BEFORE_DRIFT}, which this checkout lacks.")
    collection = directory / "ansible_collections/gpufleet/nvidia"
    collection.mkdir(parents=True)
    subprocess.run(["tar", "-x", "-C", collection], input=archive.stdout, check=True)
    return directory


def _cached(hosts, directory):
    directory.mkdir()
    stand_ins = StandIns(directory)
    stand_ins.set_hosts(hosts, **ASKED)
    stand_ins.environment.update(ANSIBLE_CACHE_PLUGIN="jsonfile", ANSIBLE_CACHE_PLUGIN_CONNECTION="cache")
    cache = cache_loader.get("jsonfile", _uri=str(directory / "cache"))
    for name, facts in hosts.items():
        cache.set(name, {"nvidia_gpu": facts})
    return stand_ins


def _with_new_facts(facts):
    facts = {**copy.deepcopy(facts), "container_toolkit": {"version": "1.17.8"}}
    add_bulletins(facts, BULLETINS)
    return facts


def _seconds(stand_ins):
    """Of the processor, which a busy machine changes less than the wall time. The run waits for nothing."""
    started = _processor_seconds()
    play(stand_ins, gpufleet_report_cached=True)
    return _processor_seconds() - started


def measure(rounds=None):
    """The playbook on cached facts at each size, and at the largest also as it was before drift and bulletins."""
    with tempfile.TemporaryDirectory() as temporary:
        folder, contenders = Path(temporary), {}
        for size in SIZES:
            hosts = {name: _with_new_facts(facts) for name, facts in large_fleet(size).items()}
            contenders[size] = _cached(hosts, folder / str(size))
        old = {
            name: {key: facts[key] for key in facts if key not in ("record", "container_toolkit")}
            for name, facts in large_fleet(SIZES[-1]).items()
        }
        contenders["before"] = _cached(old, folder / "before")
        contenders["before"].environment["ANSIBLE_COLLECTIONS_PATH"] = str(_earlier_collection(folder / "collections"))
        runs = in_turn({name: partial(_seconds, stand_ins) for name, stand_ins in contenders.items()}, rounds or 3)
        totals = json.loads((folder / f"{SIZES[-1]}/gpufleet-report/report.json").read_text())["totals"]
    if not (totals["drifted"] and totals["exposed"]):
        raise BenchError(f"The timed report has no drift or no bulletin: {totals}")

    seconds = {name: statistics.median(times) for name, times in runs.items()}
    # The cost of one more host leaves out the time that any run takes. It stays the same where growth is linear.
    early, late = ((seconds[many] - seconds[few]) / (many - few) for few, many in zip(SIZES, SIZES[1:]))
    ratios = {"report_vs_before": seconds[SIZES[-1]] / seconds["before"], "report_growth": late / early}
    print("\nreport")
    for name, median in seconds.items():
        print(f"  {name!s:10}{median:8.2f} s of CPU, median of {len(runs[name])}.")
    for key, ratio in ratios.items():
        print(f"  {key} {ratio:.2f} ({'meets' if ratio <= TARGET else 'MISSES'} {TARGET})", flush=True)
    return {key: round(ratio, 2) for key, ratio in ratios.items()}


def measure_live(size, directory):
    stand_ins = StandIns(directory)
    stand_ins.set_hosts(large_fleet(size))
    print(f"{size:5} hosts: playbook reading stand-in hosts {timed(lambda: play(stand_ins))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live", type=int, metavar="HOSTS", help="read this many stand-in hosts instead of a cache")
    live = parser.parse_args().live
    print(f"ansible-core {core_version}, Python {sys.version.split()[0]}")
    if not live:
        measure()
        return
    with tempfile.TemporaryDirectory() as directory:
        measure_live(live, Path(directory))


if __name__ == "__main__":
    main()
