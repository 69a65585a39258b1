"""Times the fleet report: python -m tests.bench.report [--live HOSTS]"""

import argparse
import resource
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path

from ansible.plugins.loader import cache_loader
from ansible.release import __version__ as core_version
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.files import RENDERERS, write_files
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._report.text import render_text

from tests.unit.report.sample import DOWN, fleet_of, sample_hosts
from tests.unit.report.stand_ins import StandIns

SIZES = (1250, 2500, 5000)


def large_fleet(size):
    samples = cycle(item for item in sample_hosts().items() if item[1] is not DOWN)
    return {f"{name}-{number}": facts for number, (name, facts) in zip(range(size), samples)}


def _processor_seconds():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def timed(work):
    wall, processor = time.perf_counter(), _processor_seconds()
    work()
    return f"{time.perf_counter() - wall:6.2f} s ({_processor_seconds() - processor:6.2f} s CPU)"


def render(hosts, directory):
    fleet = fleet_of(hosts)
    render_text(fleet)
    write_files(fleet, directory, list(RENDERERS))


def play(stand_ins, **variables):
    result = stand_ins.play("report", **variables)
    if result.returncode or "Not read" in result.stdout:
        sys.exit(result.stdout[-2000:])


def measure(size, directory):
    hosts, stand_ins = large_fleet(size), StandIns(directory)
    stand_ins.set_hosts(hosts)
    stand_ins.environment.update(ANSIBLE_CACHE_PLUGIN="jsonfile", ANSIBLE_CACHE_PLUGIN_CONNECTION="cache")
    cache = cache_loader.get("jsonfile", _uri=str(directory / "cache"))
    for name, facts in hosts.items():
        cache.set(name, {"nvidia_gpu": facts})
    rendering = timed(lambda: render(hosts, directory))
    playbook = timed(lambda: play(stand_ins, gpufleet_report_cached=True))
    page = (directory / "report.html").stat().st_size / 1e6
    print(f"{size:5} hosts: rendering {rendering}, playbook from the cache {playbook}, page {page:.1f} MB")


def measure_live(size, directory):
    stand_ins = StandIns(directory)
    stand_ins.set_hosts(large_fleet(size))
    print(f"{size:5} hosts: playbook reading stand-in hosts {timed(lambda: play(stand_ins))}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--live", type=int, metavar="HOSTS", help="read this many stand-in hosts instead of a cache")
    live = parser.parse_args().live
    print(f"ansible-core {core_version}, Python {sys.version.split()[0]}")
    for size in (live,) if live else SIZES:
        with tempfile.TemporaryDirectory() as directory:
            (measure_live if live else measure)(size, Path(directory))


if __name__ == "__main__":
    main()
