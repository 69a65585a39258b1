"""Hosts on which other people have toolkits, links and files too."""

import pytest

from .released import as_released

pytestmark = pytest.mark.slow


def listing(host, *paths):
    files = f"find {' '.join(paths)} ! -type d ! -path '*/.gpufleet/*'"
    return host.run(f"{files} -printf '%p %l\\n' | sort; {files} -type f -exec sha256sum {{}} + | sort").stdout


def install(fleet, host, prefix, *flags, **options):
    return fleet.ensure(host, "cuda_toolkit", *flags, version="12.4.1", method="archive", prefix=prefix, **options)


def test_uninstall_takes_only_what_this_hosts_runs_installed(fleet):
    host, cache = fleet.start("node"), {"cache_dir": "/srv/cache"}
    host.run("mkdir -p /opt/ours /srv/cache/upgrade /srv/cache/$(printf %064d 1); install -d -o ops /opt/ops")
    host.run("echo 'module load x' >/opt/ours/env.sh; cd /srv/cache; for d in *; do echo mine >$d/notes; done")
    untouched = listing(host, "/opt/ours", "/srv/cache")
    predicted, done = (install(fleet, host, "/opt/ours", *flags, **cache) for flags in (["--check"], []))
    assert predicted["notes"] == done["notes"] and "env.sh" in str(done["notes"])
    fleet.ensure(host, "cudnn_install", version="9.10", cuda_home="/opt/ours", **cache)
    install(fleet, host, "/opt/exported/cuda", **cache)
    install(fleet, host, "/opt/ops/cuda-12.4", "--become", "--become-user=ops")
    host.run("cp -a /opt/ours /opt/cuda-copy; cp -a /opt/ours /usr/local/cuda-12.4.bak")
    host.write("/etc/exports", "/opt/exported *(ro)\n")
    install(fleet, host, "/opt/cuda-copy", **cache)  # using it does not make it ours
    others = ("/opt/cuda-copy", "/usr/local/cuda-12.4.bak", "/opt/exported/cuda", "/opt/ops/cuda-12.4")
    before = listing(host, *others)

    predicted, done = (fleet.ensure(host, "nvidia_uninstall", *flags, **cache) for flags in (["--check"], []))
    assert (listing(host, *others), listing(host, "/opt/ours", "/srv/cache")) == (before, untouched)
    assert predicted["notes"] == done["notes"]
    assert all(f"{{prefix: {home}}}" in str(done["notes"]) for home in others[:3]), done["notes"]
    host.run("test ! -e /var/lib/gpufleet")
    fleet.provision(cuda_toolkit_state="absent", cuda_toolkit_version={"prefix": others[2]}).succeeded()
    host.run(f"test ! -e {others[2]}")


def test_links_and_an_install_that_ends_half_way(fleet):
    host = fleet.start("node")
    host.run("mkdir -p /data/apps /data/site/bin /srv/modules; touch /data/site/bin/nvcc; ln -s /data/apps /opt/apps")
    host.run("ln -s site /data/current; ln -s ../../data/current /usr/local/cuda")
    install(fleet, host, "/opt/apps/cuda", default=True)
    host.run("ln -s /data/apps/cuda /usr/local/cuda-11.8")
    before = listing(host, "/data")
    for flags in (["--check"], []):
        for place in ({"prefix": "/usr/local/cuda"}, {}):
            result = fleet.module(host, "cuda_toolkit", *flags, version="11.8", method="archive", **place)
            assert result["failed"] and "is a link to /data/apps/cuda" in result["msg"]
    assert listing(host, "/data") == before
    assert not install(fleet, host, "/usr/local/cuda")["changed"]

    host.run("rm /usr/local/cuda-11.8; rm -f /etc/profile.d/gpufleet-cuda.sh")
    host.run("mkdir /etc/profile.d/gpufleet-cuda.sh")
    assert fleet.module(host, "cuda_toolkit", version="12.4.1", method="archive", prefix="/srv/half")["failed"]
    host.run("test -e /srv/half/bin/nvcc; rmdir /etc/profile.d/gpufleet-cuda.sh")
    fleet.ensure(host, "nvidia_uninstall")
    assert host.run("ls -A /srv /data/apps; readlink /usr/local/cuda").stdout.split() == [
        *("/data/apps:", "/srv:", "modules", "../../data/current")
    ]


def test_an_earlier_releases_prefixes_after_chown_a_restore_and_a_copy(fleet):
    host = fleet.start("node")
    released = {"nvidia_driver_version": "none", **as_released(fleet)}
    variables = [
        {"version": "11.8", "prefix": "/opt/given", "cudnn": "8.9"},
        {"version": "12.4.1", "prefix": "/opt/restored", "method": "archive"},
    ]
    fleet.provision(cuda_toolkit_version=variables, **released).succeeded()
    host.run("cp -r /opt/given /opt/cuda-copy; chown -R ops /opt/given; chmod -R o-w /opt/given/*")
    host.run("cd /opt; tar -cf /root/backup restored; rm -r restored; tar -xf /root/backup")
    before = listing(host, "/opt/cuda-copy")
    assert "Changed since" not in str(fleet.ensure(host, "nvidia_uninstall")["notes"])
    assert listing(host, "/opt") == before


def test_an_earlier_releases_prefixes_go_and_exported_packages_stay(fleet):
    host = fleet.start("node")
    released = as_released(fleet)
    variables = ["12.9", {"version": "11.8", "prefix": "/opt/old", "cudnn": "8.9"}]
    fleet.provision(cuda_toolkit_version=variables, nvidia_driver_version="none", **released).succeeded()
    host.run("cp -a /opt/old /opt/cuda-copy; sed -i s/CUDA_PATH/CUDA_ROOT/ /opt/old/env.sh")
    host.write("/etc/exports", "/usr/local *(ro)\n")
    before = listing(host, "/opt/cuda-copy", "/usr/local/cuda-12.9", "/opt/old/env.sh")
    assert "its packages stay" in str(fleet.ensure(host, "nvidia_uninstall")["notes"])
    assert listing(host, "/opt/cuda-copy", "/usr/local/cuda-12.9", "/opt/old") == before
    assert not fleet.ensure(host, "nvidia_uninstall")["changed"]
    fleet.ensure(host, "cuda_toolkit", version="12.9", state="absent")
    host.run("test ! -e /usr/local/cuda-12.9/bin/nvcc && test ! -e /var/lib/gpufleet")
