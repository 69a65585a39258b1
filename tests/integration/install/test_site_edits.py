"""What a site has edited or added outlasts a change of driver and the uninstall."""

import re

import pytest

pytestmark = pytest.mark.slow

FABRIC = "/usr/share/nvidia/nvswitch/fabricmanager.cfg"
RUNTIME = "/etc/nvidia-container-runtime/config.toml"
NEEDRESTART = "/etc/needrestart/conf.d/zz-gpufleet-nvidia.conf"


def kept(host, result, path):
    """The file that holds the edit, by what the run has said."""
    warning = next((text for text in result["notes"] if text.startswith(path)), None)
    assert warning, (path, result["notes"])
    return host.run(f"grep -l site-edit {re.findall(r'/[^ ,]*[^ ,.]', warning)[-1]}").stdout.strip()


@pytest.mark.parametrize("system", ["ubuntu", "rocky"])
def test_edits_outlast_a_new_driver_and_the_uninstall(fleet, system):
    host = fleet.start("node", os=system, gpus=["h100"], nvswitch=True)
    fleet.ensure(host, "nvidia_driver", version=570)
    fleet.ensure(host, "nvidia_container_toolkit", runtimes="podman")
    assert (NEEDRESTART in host.snapshot()["files"]) == (system == "ubuntu")
    entry = host.run(
        "ls /etc/apt/sources.list.d/gpufleet-nvidia* /etc/yum.repos.d/gpufleet-nvidia* || :"
    ).stdout.strip()
    key = re.search(r"(Signed-By: |gpgkey=file://)(\S+)", host.run(f"cat {entry}").stdout)[2]
    host.run("nvidia-ctk cdi generate --output=/etc/cdi/site.yaml")
    host.run(f"for file in {FABRIC} {RUNTIME} {entry} /etc/cdi/site.yaml; do echo '# site-edit' >>$file; done")
    host.run(f"chown ops {FABRIC}; chmod 640 {FABRIC}")

    replaced = fleet.ensure(host, "nvidia_driver", version=580, allow_replace=True)
    assert host.run(f"grep -c site-edit {FABRIC}; stat -c %U:%a {FABRIC}").stdout.split() == ["1", "ops:640"]
    assert kept(host, replaced, "/etc/cdi/site.yaml") != "/etc/cdi/site.yaml"
    fleet.settled(host, version=580)

    if system == "ubuntu":
        assert "gcc" in host.run("apt-mark showauto").stdout.split()
    host.run("apt-get install -y gcc" if system == "ubuntu" else "dnf -y --disablerepo='*' mark install gcc")
    planned = fleet.ensure(host, "nvidia_uninstall", "--check")
    assert all(path in " ".join(planned["notes"]) for path in (FABRIC, RUNTIME))
    removed = fleet.ensure(host, "nvidia_uninstall")
    assert all(kept(host, removed, path) for path in (FABRIC, RUNTIME, entry))
    after = host.snapshot()
    assert ("gcc" in after["packages"], NEEDRESTART in after["files"]) == (True, False)
    assert "dkms" not in after["packages"]
    host.run(f"test -f {key} && ! test -e /etc/needrestart")
