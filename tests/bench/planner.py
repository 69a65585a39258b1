"""How long resolve_stack takes for 1,000 mixed hosts: `python -m tests.bench.planner`."""

import itertools
import statistics
import time

from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack

from tests.unit.install.hosts import host

MODELS = ("H100", "V100", "A100", "L4", "B200")
SYSTEMS = ("ubuntu 24.04", "rocky 9", "debian 12")


def seconds(fleet, **options):
    start = time.perf_counter()
    for facts in fleet:
        resolve_stack(facts, **options)
    return time.perf_counter() - start


if __name__ == "__main__":
    kinds = itertools.cycle(itertools.product(MODELS, SYSTEMS))
    fleet = [host(*[model] * 8, system=system) for model, system in itertools.islice(kinds, 1000)]
    for options in ({}, {"framework": "torch==2.8"}, {"framework": ["torch", "jax"]}, {"cuda": "13.0"}):
        print(
            f"1,000 hosts, {options or 'auto'}: {statistics.median(seconds(fleet, **options) for _ in range(5)):.2f} s"
        )
