"""Bundles for many nodes, and with big files."""

import hashlib
import os
import re
import shutil
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from .bundles import BUNDLE, await_port, files, packages_asked_for, run

pytestmark = pytest.mark.slow
MEGABYTE = 10**6
# Stands in for a host's Python, and notes the most memory that a module or any of its children took.
MEASURED = """#!/usr/bin/python3
import resource, subprocess, sys
status = subprocess.call(["/usr/bin/python3", *sys.argv[1:]])
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss, file=open("/root/peaks", "a"))
sys.exit(status)
"""


def test_twenty_nodes_cost_the_mirror_each_package_once(fleet):
    with ThreadPoolExecutor(4) as pool:
        nodes = list(pool.map(lambda number: fleet.start(f"node{number}", gpus=["h100"]), range(20)))
    variables = {"cuda_toolkit_version": "13.0", "cuda_toolkit_components": "runtime", "cudnn_version": "none"}
    run(fleet, "all", playbook=BUNDLE, nvidia_driver_version="none", **variables).succeeded()
    built = fleet.mirror.requests()

    role = {"roles": ["gpufleet.nvidia.cuda_toolkit"]}
    fleet.play(role, gpufleet_bundle="gpufleet-bundle", nvidia_driver_version="none", **variables).succeeded()

    for node in nodes:
        node.run("dpkg --status cuda-libraries-13-0 | grep 'ok installed'")
    asked = Counter(packages_asked_for(fleet))
    assert set(asked.values()) == {1} and len(asked) == len(files(fleet.folder / "gpufleet-bundle", "package")) > 3
    assert fleet.mirror.requests() == built


def _descendants(pid):
    children = []
    with suppress(OSError):
        children = [
            child for path in Path(f"/proc/{pid}/task").glob("*/children") for child in path.read_text().split()
        ]
    return [*children, *(below for child in children for below in _descendants(child))]


@contextmanager
def peaks_of_our_children():
    peaks, done = [], threading.Event()

    def watch():
        while not done.wait(0.05):
            for pid in _descendants(os.getpid()):
                with suppress(OSError):
                    peaks.extend(map(int, re.findall(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())))

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def test_memory_does_not_grow_with_the_bundle(fleet):
    host, size = fleet.start("node", gpus=["h100"]), 600 * MEGABYTE
    host.write("/usr/local/bin/measured", MEASURED)
    host.run(f"chmod 755 /usr/local/bin/measured; truncate -s {size} /srv/cuda_12.4.1_linux.run")
    host.run("systemd-run --unit=www python3 -m http.server --bind 127.0.0.1 --directory /srv 8099")
    await_port(host, 8099)
    digest = hashlib.sha256()
    for _ in range(size // MEGABYTE):
        digest.update(bytes(MEGABYTE))
    toolkit = {"src": "http://127.0.0.1:8099/cuda_12.4.1_linux.run", "checksum": digest.hexdigest(), "cudnn": "none"}
    measured = {"ansible_python_interpreter": "/usr/local/bin/measured", "cuda_toolkit_version": [toolkit]}
    (fleet.folder / "receive.yml").write_text(
        "- {hosts: all, gather_facts: false, become: true, roles: [gpufleet.nvidia._stack]}"
    )

    with peaks_of_our_children() as controller:
        run(fleet, "node", playbook=BUNDLE, gpufleet_bundle_tar="big.tar", **measured).succeeded()
        run(fleet, "node", playbook="receive.yml", gpufleet_bundle="gpufleet-bundle", **measured).succeeded()

    assert (fleet.folder / "big.tar").stat().st_size > size
    assert host.run(f"stat -c %s /var/cache/gpufleet/bundle/*/{digest.hexdigest()}/*").stdout == f"{size}\n"
    peaks = {"controller": max(controller), "host": max(map(int, host.run("cat /root/peaks").stdout.split()))}
    print({where: f"{kibibytes * 1024 // MEGABYTE} MB" for where, kibibytes in peaks.items()})
    assert all(20 * MEGABYTE < kibibytes * 1024 < 200 * MEGABYTE for kibibytes in peaks.values()), peaks
    shutil.rmtree(fleet.folder)
