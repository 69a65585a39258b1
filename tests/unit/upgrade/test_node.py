"""The journal, the lease, and what a node reads before it is switched."""

import json
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import (
    RequestedFramework,
    read_catalog,
    read_requested_stack,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.tables.upgrade import UPGRADE
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.gpu import mig
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.model import Package
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade import holders, lease, switch
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.digests import request_digest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.journal import load_journal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.package_cache import PackageCache, require_intact
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.packages import differences
from ansible_collections.gpufleet.nvidia.plugins.module_utils._upgrade.policy import Policy, read_policy

STORED = Path(__file__).with_name("journal-format-1.json").read_text()
RUN = {"id": "1", "controller": "here", "host": "here", "pid": 1}


def test_a_journal_of_format_1_opens_whole():
    stored, opened = json.loads(STORED), json.loads(load_journal(STORED).dumps())
    assert stored.pop("baseline").items() <= opened["baseline"].items()
    assert stored.items() <= opened.items()


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({"driver": "590"}, "749780f16c7c8960"),
        ({"cuda": ["12.8", {"version": "11.8", "prefix": "/opt/c"}], "cudnn": {"12.8": "9.10"}}, "f0cc4d2063ef972e"),
        ({"frameworks": (RequestedFramework("torch==2.8", "torch", ("2.8",)),)}, "e5208baf822f1248"),
    ],
)
def test_the_first_release_s_journal_knows_the_same_request_again(options, stored):
    assert request_digest(read_requested_stack(read_catalog(None), **options)).startswith(stored)


@pytest.mark.parametrize(
    ("change", "words"),
    [({"format": 2}, "newer release"), ({"phase": "dancing"}, "damaged"), ({"before": []}, "damaged")],
)
def test_a_journal_that_cannot_be_trusted_is_refused(change, words):
    with pytest.raises(Refusal, match=words):
        load_journal(json.dumps({**json.loads(STORED), **change}))


@pytest.mark.parametrize(
    ("phase", "owner", "policy", "free"),
    [
        ("switching", {}, {}, False),
        ("switching", {"controller": "there"}, {}, False),
        ("prepared", {}, {}, False),
        ("prepared", {"controller": "there"}, {}, True),
        ("switching", {"until": 0}, {}, True),
        ("switching", {}, {"unlock": True}, True),
        ("switching", {}, {"run": {**RUN, "follows": "0"}}, True),
        ("switching", {}, {"run": {**RUN, "follows": "7"}}, False),
    ],
)
def test_a_node_is_taken_only_from_a_run_that_is_gone(phase, owner, policy, free):
    journal = replace(load_journal(STORED), phase=phase, owner={**RUN, "id": "0", "until": time.time() + 99, **owner})
    policy = Policy(**{"run": RUN, **policy})
    if not free:
        with pytest.raises(lease.Held):
            lease.require_free(journal, policy)
        return
    lease.require_free(journal, policy)
    lease.take(journal, policy)
    with pytest.raises(Refusal, match="taken it over"):
        lease.renew(journal, Policy({**RUN, "id": "0"}))


def test_the_mig_layout_in_an_earlier_release_s_journal_is_still_restored(monkeypatch):
    stored, layout = json.loads(STORED), [[9, 4, [2]]]
    stored["baseline"]["mig"] = {"00000000:3b:00.0": layout}
    journal = load_journal(json.dumps(stored))
    monkeypatch.setattr(type(journal), "save", lambda _: None)
    for name, answer in {"read": [], "to_keep": [], "take_in_later_changes": None}.items():
        monkeypatch.setattr(switch.gpu_settings, name, lambda *_, answer=answer: answer)
    (gpu,) = switch.settings_of(SimpleNamespace(machine=None), journal)
    assert gpu.layout == layout
    assert gpu.among([SimpleNamespace(uuid="GPU-a", bus_id="0000:3b:00.0")])
    assert load_journal(journal.dumps()) == journal


def policy_of(**given):
    defaults = {name: option.default for name, option in UPGRADE.items()}
    return read_policy({**defaults, "platform": None, **given}, "")


def test_the_policy_is_read_as_people_type_it():
    policy = policy_of(
        scheduler=" Slurm", accept="no_way_back, unverified", services="['a', 'b@1.service']", verify={"skip": "kernel"}
    )
    assert (policy.scheduler, policy.accept) == ("slurm", ("no_way_back", "unverified"))
    assert (policy.services, policy.verify.skip) == (("a", "b@1.service"), ["kernel"])


@pytest.mark.parametrize(
    "given",
    [
        {"scheduler": "pbs"},
        {"accept": True},
        {"services": "--all"},
        {"services": "ssh*"},
        {"drain_timeout": -1},
        {"always_reboot": True},
        {"verify": {"checks": ["all"]}},
    ],
)
def test_a_bad_policy_is_refused(given):
    with pytest.raises(Refusal, match="Fix: "):
        policy_of(**given)


def test_half_installed_packages_arrive_again():
    have = [
        Package("whole", "2"),
        Package("unpacked", "2", configured=False),
        Package("twice", "1"),
        Package("twice", "2"),
        Package("kernel-devel", "5-1"),
        Package("kernel-devel", "6-1"),
    ]
    wanted = {"whole": "2", "unpacked": "2", "twice": "2", "gone": None, "kernel-devel-6-1": None}
    assert differences(have, wanted) == ({"unpacked": "2", "twice": "2"}, ["kernel-devel-6-1"])


def test_the_package_cache_keeps_what_the_repository_has_dropped_and_prunes_the_rest(tmp_path):
    def repository(*offered):
        def fetch(versions, directory):
            Path(directory).mkdir(exist_ok=True)
            paths = {name: Path(directory, version) for name, version in versions.items() if version in offered}
            return {name: str(path) for name, path in paths.items() if path.write_text(path.name)}

        return SimpleNamespace(fetch=fetch)

    first = PackageCache(str(tmp_path), {})
    assert [first.fill(repository("1", "2"), {"lab-driver": version}, dry=False) for version in "12"] == [[], []]
    second = PackageCache(str(tmp_path), first.files)
    assert [second.fill(repository("3"), {"lab-driver": version}, dry=False) for version in "23"] == [[], []]
    second.prune(second.files)
    assert sorted(path.name for path in (tmp_path / "upgrade").iterdir()) == [".gpufleet-2", ".gpufleet-3", "2", "3"]

    (tmp_path / "upgrade/2").write_text("damaged")
    with pytest.raises(Refusal, match="missing or damaged"):
        require_intact(second.files)
    assert PackageCache(str(tmp_path), second.files).fill(repository(), {"lab-driver": "2"}, dry=False) == [
        "lab-driver 2"
    ]


@pytest.mark.parametrize("placement", ["", "0:1"])  # older drivers list none for compute instances
def test_mig_instances_are_read_with_their_compute_instances(placement):
    instances = (
        "|   0  MIG 3g.20gb    9     2     4:4  |\n|   0  MIG 1g.5gb+me  20  11  0:1 |\n|   1  MIG 7g.40gb 0 0 0:8 |"
    )
    computes = f"|   0   2   MIG 1c.3g.20gb  0   1  {placement} |\n|   0   2   MIG 2c.3g.20gb  1   0  {placement} |"
    assert mig.parse_instances(instances, computes, "0") == {"2": [9, 4, [1, 0]], "11": [20, 0, []]}


@pytest.mark.parametrize(
    ("lsmod", "files", "cause"),
    [
        ("nvidia_uvm 1 0\nnvidia 9 40 nvidia_uvm\next4 1 1 other", {"sys/class/graphics/fb0/name": "astdrmfb"}, None),
        ("nvidia 9 2 nvidia_uvm,gdrdrv", {}, "the kernel module gdrdrv uses the driver"),
        ("nvidia 9 1", {"sys/class/graphics/fb0/name": "nvidia-drmdrmfb"}, "the console is on nvidia_drm"),
        ("", {"sys/module/nouveau/refcnt": "1"}, "nouveau is in use and holds the GPUs"),
    ],
)
def test_a_reboot_is_predicted(tmp_path, lsmod, files, cause):
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True)
        (tmp_path / path).write_text(text)
    shell = SimpleNamespace(run=lambda _: SimpleNamespace(stdout=lsmod))
    assert holders.reboot_cause(Machine(str(tmp_path)), shell) == cause
