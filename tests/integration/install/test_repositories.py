"""Repository entries, keys, locks and a mirror that fails."""

import pytest

from .fleet import loaded

pytestmark = pytest.mark.slow
both = pytest.mark.parametrize("system", ["ubuntu", "rocky"])
UBUNTU = "compute/cuda/repos/ubuntu2404/x86_64"


def download(host, url, path):
    host.run(f"python3 -c \"import urllib.request as r; r.urlretrieve('{url}', '{path}')\"")


def entries(host):
    return host.run("grep -rlE 'cuda/repos' /etc/apt /etc/yum.repos.d", check=False).stdout.split()


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("sources.list.d/cuda.list", "deb [arch=amd64 signed-by=/etc/apt/nv.asc] {url}/{path}/ /\n"),
        ("sources.list.d/cuda.list", "# CUDA\r\ndeb\t[ signed-by=/etc/apt/nv.asc ]  {url}/{path} ./ # ours\r\n"),
        ("sources.list.d/nv.sources", "types: deb\nuris: {url}/{path}\nsuites: /\nsigned-by: /etc/apt/nv.asc\n"),
    ],
)
def test_an_existing_apt_entry_is_reused_and_outlives_us(fleet, path, text):
    """F13."""
    host = fleet.start("node", gpus=["h100"])
    download(host, f"{fleet.mirror.url}/{UBUNTU}/3bf863cc.pub", "/etc/apt/nv.asc")
    host.write(f"/etc/apt/{path}", text.format(url=fleet.mirror.url, path=UBUNTU))
    before = host.snapshot()
    assert fleet.ensure(host, "cuda_toolkit")["notes"] == []
    assert entries(host) == [f"/etc/apt/{path}"]
    host.run("apt-get update -o APT::Update::Error-Mode=any")
    fleet.ensure(host, "cuda_toolkit", state="absent")
    assert host.snapshot() == before


def test_cuda_keyring_installed_after_us_does_not_break_apt(fleet):
    """F13."""
    host = fleet.start("node", gpus=["h100"])
    fleet.ensure(host, "cuda_toolkit")
    host.run("apt-get install -y cuda-keyring && apt-get update -o APT::Update::Error-Mode=any")
    fleet.ensure(host, "cuda_toolkit", state="absent")
    host.run("apt-get update -o APT::Update::Error-Mode=any")
    assert len(entries(host)) == 1


@pytest.mark.parametrize("enabled", [1, 0])
def test_an_existing_dnf_entry_is_reused(fleet, enabled):
    host = fleet.start("node", os="rocky", gpus=["h100"])
    url = f"{fleet.mirror.url}/compute/cuda/repos/rhel$releasever/$basearch/"
    host.write(
        "/etc/yum.repos.d/site.repo",
        f"[site-cuda]\nname=c\nbaseurl = {url}\nenabled={enabled}\ngpgcheck=1\ngpgkey={url}gone.pub\n",
    )
    fleet.ensure(host, "nvidia_driver")
    assert entries(host) == ["/etc/yum.repos.d/site.repo"] and loaded(host)


@both
def test_no_repository_is_added_on_request(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    fleet.refused(host, "cuda_toolkit", "gpufleet_add_repository", add_repository=False)
    assert not [request for request in fleet.mirror.requests() if "/cuda/" in request]
    if system == "ubuntu":
        result = fleet.ensure(host, "nvidia_driver", add_repository=False)
        assert result["stack"]["driver"]["source"] == "distro" and entries(host) == []


@both
def test_a_mirror_that_fails_briefly_is_retried_and_one_that_stays_down_leaves_nothing(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"])
    for pattern in (r"/cuda/.*(Release|repomd)", r"/cuda/.*\.(deb|rpm)$"):
        fleet.mirror.fail(pattern)
        fleet.refused(host, "nvidia_driver", "Could not fetch", retries=1)
        fleet.mirror.heal()
    for pattern in (r"\.pub$", r"/cuda/.*(Release|repomd)", r"/cuda/.*\.(deb|rpm)$"):
        fleet.mirror.fail(pattern, times=2)
    fleet.ensure(host, "nvidia_driver", retries=3)
    assert loaded(host)


@pytest.mark.parametrize(
    ("system", "lock"), [("ubuntu", "/var/lib/dpkg/lock-frontend"), ("rocky", "/var/lib/rpm/.rpm.lock")]
)
def test_a_held_lock_is_waited_for_but_not_for_ever(fleet, system, lock):
    """F23."""
    host = fleet.start("node", os=system, gpus=["h100"])
    host.write(
        "/root/hold.py",
        f"import fcntl, time\nf = open('{lock}', 'a')\nfcntl.lockf(f, fcntl.LOCK_EX)\ntime.sleep(600)\n",
    )
    host.run(f"mkdir -p $(dirname {lock}); systemd-run --unit=holder python3 /root/hold.py; sleep 2")
    fleet.refused(host, "cuda_toolkit", "is held by python3", "gpufleet_lock_timeout", lock_timeout=1)
    host.run("systemd-run --on-active=8 --timer-property=AccuracySec=1 systemctl stop holder")
    assert fleet.ensure(host, "cuda_toolkit")["changed"]


def test_rhel_gets_epel_from_its_upstream_with_a_checked_key(fleet):
    host = fleet.start("node", os="rocky", gpus=["h100"])
    host.run("sed -i --follow-symlinks 's/^ID=.*/ID=rhel/' /etc/os-release")
    mirrors = {"nvidia": fleet.mirror.url, "epel": fleet.mirror.url}
    fleet.refused(host, "nvidia_driver", "RPM-GPG-KEY-EPEL-9", "fingerprint", mirror=mirrors)
    fingerprints = {"nvidia": fleet.mirror.fingerprint, "epel": fleet.mirror.epel_fingerprint}
    fleet.ensure(host, "nvidia_driver", mirror=mirrors, repo_key_fingerprint=fingerprints)
    assert loaded(host)


def test_el10_takes_no_other_key_than_the_pinned_file(fleet):
    host = fleet.start("node", os="rocky10", gpus=["h100"])
    words = ("rhel10", "sha256 afbea87d", "gpufleet_repo_key_fingerprint")
    fleet.refused(host, "nvidia_driver", *words, repo_key_fingerprint="")


@pytest.mark.parametrize("fault", ["stale key", "listed twice"])
def test_an_entry_that_already_breaks_apt_is_named_and_left_as_it_is(fleet, fault):
    """F13."""
    host = fleet.start("node", gpus=["h100"])
    url = f"{fleet.mirror.url}/{UBUNTU}"
    if fault == "stale key":
        download(host, f"{fleet.mirror.url}/libnvidia-container/gpgkey", "/etc/apt/nv.asc")
    else:
        download(host, f"{url}/3bf863cc.pub", "/etc/apt/nv.asc")
        host.write("/etc/apt/sources.list.d/cuda_old.list", f"deb {url}/ /\n")
    host.write("/etc/apt/sources.list.d/cuda.list", f"deb [signed-by=/etc/apt/nv.asc] {url}/ /\n")
    entries = host.run("tail /etc/apt/sources.list.d/*").stdout
    notes = " ".join(fleet.ensure(host, "nvidia_driver")["notes"])
    assert "/etc/apt/sources.list.d/cuda.list" in notes and ("cuda_old.list" in notes) == (fault == "listed twice")
    assert loaded(host) and host.run("tail /etc/apt/sources.list.d/*").stdout == entries
