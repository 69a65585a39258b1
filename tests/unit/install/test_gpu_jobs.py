"""Which of the processes that have a GPU open are jobs."""

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._driver.services import DAEMONS, gpu_jobs
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine

SESSION = "/user.slice/user-1000.slice"


@pytest.mark.parametrize(
    ("name", "program", "uid", "cgroup", "is_job"),
    [
        ("nvidia-persiste", "/usr/bin/nvidia-persistenced", 115, "/system.slice/nvidia-persistenced.service", False),
        ("nv-hostengine", "/usr/bin/nv-hostengine (deleted)", 0, "/system.slice/rc-local.service", False),
        ("nvidia-ctk", "/usr/bin/nvidia-ctk", 0, "/system.slice/nvidia-cdi-refresh.service", False),
        ("nvidia-persiste", "/usr/bin/python3", 1000, f"{SESSION}/session-1.scope", True),
        ("nv-hostengine", "/tmp/nv-hostengine", 0, "/system.slice/job.service", True),
        ("nvidia-imex-job", "/usr/bin/python3", 0, "/system.slice/job.service", True),
        ("python3", "/usr/bin/python3", 1000, f"{SESSION}/user@1000.service/app.slice/dcgm.service", True),
    ],
)
def test_a_name_does_not_make_a_daemon(tmp_path, name, program, uid, cgroup, is_job):
    process = tmp_path / "proc/7"
    (process / "fd").mkdir(parents=True)
    (process / "fd/3").symlink_to("/dev/nvidia0")
    (process / "exe").symlink_to(program)
    for file, text in {"comm": name, "status": f"Uid:\t{uid}\t{uid}", "cgroup": f"0::{cgroup}"}.items():
        (process / file).write_text(text)
    assert gpu_jobs(Machine(str(tmp_path)), DAEMONS) == ({7: name} if is_job else {})
