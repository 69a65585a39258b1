"""Any user chooses the names of their processes, and older drivers print those into the XML as they are."""

import random
from xml.sax.saxutils import escape

import pytest

from .hosts import DRIVER, bus, gpu_xml, log_xml

BREAK_OUT = "x</process_name><used_memory>1 MiB</used_memory></process_info></processes>"
BREAK_IN = "<processes><process_info><process_name>x"
SICK = "<gpu_recovery_action>Reboot</gpu_recovery_action><fan_speed>GPU is lost</fan_speed>"
LOST = f"\nUnable to determine the device handle for GPU{bus(0)}: Unknown Error\n"
NAMES = [
    LOST,
    f"WARNING: infoROM is corrupted at gpu {bus(0)}",
    "Failed to initialize NVML: Driver/library version mismatch\nNVML library version: 470.1",
    "GPU is lost, GPU requires reset",
    "<processes>",
    "</processes>" + SICK + "<processes>",
    "<supported_clocks>",
    "</supported_clocks><accounted_processes>",
    "</gpu></nvidia_smi_log>",
    gpu_xml(7, extra=SICK),
    "<!-- <![CDATA[ &x; \x01 \"'",
    BREAK_OUT + SICK + LOST + BREAK_IN,
]
# Nothing in the text tells these from a next GPU.
FORGED_GPUS = [
    f"{BREAK_OUT}</gpu>{LOST}{gpu_xml(index, extra=SICK).removesuffix('</gpu>' + chr(10))}{BREAK_IN}"
    for index in (0, 1, 7)
]


def running(*names):
    job = "<process_info>\n<process_name>{}</process_name>\n<used_memory>9 MiB</used_memory>\n</process_info>"
    clocks = "<supported_clocks>N/A</supported_clocks>"
    return f"{clocks}<processes>\n{''.join(map(job.format, names))}\n</processes><accounted_processes/>"


def answer(host, jobs, alone=False):
    """`jobs` has the names for each GPU. With `alone`, nvidia-smi also answers for a single GPU."""
    gpus = [gpu_xml(index, extra=running(*names)) for index, names in enumerate(jobs)]
    head = f"<attached_gpus>{len(gpus)}</attached_gpus>"
    host.smi(log_xml(head, *gpus))
    for index, gpu in enumerate(gpus if alone else ()):
        host.smi(log_xml(head, gpu), call=f"-q -x -i {bus(index)}")


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("name", NAMES)
def test_a_name_changes_no_fact(host, name, count):
    idle = host.working(count=count).facts("all")
    for text in (name, escape(name)):
        answer(host, [[text, "python"]] * count)
        assert host.facts("all") == idle
    assert [call for call in host.smi_calls() if " -i " in call] == []


@pytest.mark.parametrize("jobs", [[0], [0, None], [None, 0], [0, 0, 0]], ids=str)
@pytest.mark.parametrize("name", FORGED_GPUS)
def test_a_name_that_imitates_a_whole_gpu_changes_no_fact(host, name, jobs):
    idle = host.working(count=len(jobs)).facts("all")
    answer(host, [[] if job is None else [name] for job in jobs], alone=len(jobs) > 1)
    assert host.facts("all") == idle


def test_what_cannot_be_told_from_a_name_is_unknown(host):
    answer(host.working(count=2), [[FORGED_GPUS[1]], []])
    facts = host.facts()
    assert [gpu["state"] for gpu in facts["gpus"]] == ["ready", None]
    assert [problem["code"] for problem in facts["problems"]] == ["smi_output_incomplete"]


@pytest.mark.parametrize("name", [*NAMES, *FORGED_GPUS])
def test_a_name_hides_no_fault(host, name):
    host.working(count=2)
    gpus = [gpu_xml(0, extra=running(name)), gpu_xml(1, extra=SICK + running(name))]
    host.smi(log_xml(*gpus))
    for index, gpu in enumerate(gpus):
        host.smi(log_xml(gpu), call=f"-q -x -i {bus(index)}")
    assert [gpu["state"] for gpu in host.facts()["gpus"]] == ["ready", "lost"]


def test_names_made_of_any_pieces(host):
    rng, idle = random.Random(14), host.working(count=3).facts("all")
    pieces = [*NAMES, *FORGED_GPUS, BREAK_OUT, BREAK_IN, "<gpu ", "<process_name>", "</process_name>", "\n"]
    for _ in range(40):
        jobs = [["".join(rng.choices(pieces, k=3)) for _ in range(rng.randrange(3))] for _ in range(3)]
        answer(host, jobs, alone=True)
        assert host.facts("all") == idle, jobs


@pytest.mark.parametrize("name", NAMES)
def test_a_name_in_real_output(host, captures, name):
    for file, job in {"h100-580/query-busy.xml": 1, "smi-xml/8x-v100s_460.73.01.xml": 8}.items():
        text = (captures / file).read_text()
        assert text.count("<process_name>") == job
        host.smi(text)
        before = host.facts("all")
        host.smi(text.replace("<process_name>", "<process_name>" + name))
        assert host.facts("all") == before


@pytest.mark.parametrize(
    ("user", "program", "running"),
    [
        (0, "/usr/bin/nv-fabricmanager", True),
        (0, None, True),  # only root may read that link
        (0, "/tmp/nv-fabricmanager", False),
        (1000, "/home/ops/bin/nv-fabricmanager", False),
        (1000, None, False),
    ],
)
def test_a_job_does_not_pass_for_fabric_manager(host, user, program, running):
    host.working().pci("0000:07:00.0", "22a3", device_class="068000")
    host.package("nvidia-fabricmanager", f"{DRIVER}-1")
    host.write("/run/systemd/system/x")
    host.script("systemctl", "echo inactive")
    host.write("/proc/7/comm", "nv-fabricmanage\n")
    host.write("/proc/7/status", f"Name:\tnv-fabricmanage\nUid:\t{user}\t{user}\t{user}\t{user}\n")
    if program:
        host.path("/proc/7/exe").symlink_to(program)
    assert host.facts()["driver"]["fabric_manager_running"] is running
