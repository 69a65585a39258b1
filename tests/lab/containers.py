"""Podman containers whose root is an overlay of cached folders, so nothing is imported or copied at start."""

from __future__ import annotations

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .system import HERE, run

# crun refuses hybrid cgroups, and Podman's default limits can exceed the hard ones.
PODMAN = ("podman", "--runtime=runc", "--cgroup-manager=cgroupfs", "--events-backend=none")
RUN_OPTIONS = (
    "--ulimit=nofile=4096:4096",
    "--ulimit=nproc=4096:4096",
    "--security-opt=apparmor=unconfined",
    "--no-hosts",
)
# The mounts over /sys and /proc, the device nodes, and finding out who has them open.
CAPABILITIES = "SYS_ADMIN,MKNOD,SYS_PTRACE,AUDIT_WRITE"
PODMAN_CAPABILITIES = "CHOWN,DAC_OVERRIDE,FOWNER,FSETID,KILL,NET_BIND_SERVICE,SETFCAP,SETGID,SETPCAP,SETUID,SYS_CHROOT"
ENVIRONMENT = {
    "PATH": "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin",
    "HOME": "/root",
    "DEBIAN_FRONTEND": "noninteractive",
}


def podman(*argv: str | Path, **options: Any) -> subprocess.CompletedProcess[str]:
    return run(*PODMAN, *argv, **options)


def _first_process(folder: Path) -> str | None:
    """Its pid, unless the container is down. The pid in the file may belong to another process by now."""
    try:
        pid = (folder / "pid").read_text().strip()
        return pid if Path(f"/proc/{pid}/root").samefile(folder / "merged") else None
    except OSError:
        return None


def enter(container: str, folder: Path, *argv: str, **options: Any) -> subprocess.CompletedProcess[str]:
    """Run a program in a container, with its namespaces and capabilities. `podman exec` takes ten times as long."""
    if not (pid := _first_process(folder)):
        return podman("exec", "-i", *(f"--env={k}={v}" for k, v in ENVIRONMENT.items()), container, *argv, **options)
    kept = f"{PODMAN_CAPABILITIES},{CAPABILITIES}".lower().replace(",", ",+")
    inside = ("nsenter", f"--target={pid}", "--all", "setpriv", f"--bounding-set=-all,+{kept}", "--inh-caps=-all")
    return run(
        "prlimit", "--nofile=4096", *inside, *argv, env=ENVIRONMENT, umask=0o022, start_new_session=True, **options
    )


def mount_root(folder: Path, layers: Sequence[Path]) -> Path:
    """Stack the `root/` of each layer, lowest first. Changes go to `folder/root`, which makes `folder` a layer."""
    for name in ("root", "work", "merged"):
        (folder / name).mkdir(parents=True)
    (folder / "root").chmod(0o755)
    lower = ":".join(str(layer / "root") for layer in reversed(layers))
    # volatile: a sync in the container does not wait for this machine's disk.
    options = f"lowerdir={lower},upperdir={folder}/root,workdir={folder}/work,volatile"
    run("mount", "-t", "overlay", "-o", options, "gpufleet-lab", folder / "merged")
    return folder / "merged"


def unmount_root(folder: Path) -> None:
    if (folder / "merged").is_mount():
        run("umount", "--lazy", folder / "merged")


def add_guest(root: Path) -> None:
    shutil.copytree(HERE / "guest", root / "usr/lib/lab/guest", dirs_exist_ok=True, ignore=lambda *_: ["__pycache__"])
    run("chmod", "-R", "a+rX", root / "usr/lib/lab")


def share_name_service(root: Path) -> None:
    """For a root that uses this machine's network: find the package registries as this machine does."""
    for name in ("etc/hosts", "etc/resolv.conf"):
        (root / name).unlink(missing_ok=True)
        shutil.copyfile(f"/{name}", root / name)
