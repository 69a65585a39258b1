"""Whether other hosts may use a prefix, from the formats of exports(5) and proc_pid_mountinfo(5)."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.sharing import sharing

from .conftest import write_tree

HOME = "/opt/my apps/cuda"
ROOT = "22 1 8:1 / / rw,relatime shared:1 - ext4 /dev/sda1 rw\n"
BOUND = "30 22 8:1 /opt/my\\040apps /export/apps rw - ext4 /dev/sda1 rw\n"
MOUNTED = "31 22 0:50 / /opt/my\\040apps rw - nfs4 server:/apps rw\n"


@pytest.mark.parametrize(
    ("files", "mounts", "shared"),
    [
        ({}, "", False),
        ({}, MOUNTED, True),
        ({}, "29 22 0:49 / /opt/my\\040apps rw - autofs auto.master rw\n" + MOUNTED, True),
        ({}, "31 22 0:50 / /opt/my rw - nfs4 server:/apps rw\n", False),
        ({}, MOUNTED + "32 31 8:2 / /opt/my\\040apps/cuda rw - xfs /dev/sda2 rw\n", False),
        ({"etc/exports": b"/opt *(ro)"}, "", True),
        ({"etc/exports": b"# /opt *(ro)\n/op *(ro)\n/opt/my a(ro) \\\n b(ro)"}, "", False),
        ({"etc/exports.d/a.exports": b' "/opt/my apps" *(ro)'}, "", True),
        ({"etc/exports.d/a.exports.bak": b"/opt *(ro)"}, "", False),
        ({"var/lib/nfs/etab": b"/opt/my\\040apps/cuda/lib64\t*(ro)"}, "", True),
        ({"etc/exports": b"/apps *(ro)", "apps": "opt/my apps"}, "", True),
        ({"etc/exports": b"/export *(fsid=0,crossmnt)"}, BOUND, True),
        ({"etc/exports": b"/export *(fsid=0,crossmnt)"}, "", False),
        ({"etc/ganesha/ganesha.conf": b"EXPORT {\n Path = /opt;\n}"}, "", True),
    ],
)
def test_sharing(tmp_path, files, mounts, shared):
    write_tree(tmp_path, {**files, f"{HOME[1:]}/file": b"", "proc/self/mountinfo": (ROOT + mounts).encode()})
    assert bool(sharing(Machine(str(tmp_path)), HOME)) == shared
