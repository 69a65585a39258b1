"""How a site saves its files and sets up its logins makes no difference."""

import json
import re

import pytest
import yaml

from tests.integration.upgrade.rollout import OLD, Rollout
from tests.lab.by_hand import add_apt_repository

from .fleet import cuda_status, runfile, tool

BOM = "\ufeff"
PLAN = "gpufleet.nvidia.plan"
CLEAN = {
    "nvidia_driver_version": "570",
    "nvidia_driver_compute_only": True,
    "nvidia_driver_persistence": False,
    "nvidia_driver_module_parameters": {"NVreg_EnableGpuFirmware": 0},
    "cuda_toolkit_version": ["12.8", "12.6"],
    "cuda_toolkit_components": ["compiler", "runtime"],
    "cudnn_version": "9.3",
    "gpufleet_container_toolkit": True,
    "gpufleet_allow_reboot": False,
    "gpufleet_retries": 1,
}
UNQUOTED = {**CLEAN, "nvidia_driver_version": 570, "cuda_toolkit_version": [12.8, 12.6], "cudnn_version": 9.3}
WORDS = {
    "nvidia_driver_version": "570",
    "nvidia_driver_compute_only": "yes",
    "nvidia_driver_persistence": "false",
    "nvidia_driver_module_parameters": '"{NVreg_EnableGpuFirmware: 0}"',
    "cuda_toolkit_version": "12.8,12.6",
    "cuda_toolkit_components": "compiler,runtime",
    "cudnn_version": "9.3",
    "gpufleet_container_toolkit": "true",
    "gpufleet_allow_reboot": "no",
    "gpufleet_retries": "1",
}
BRACKETS = {
    **WORDS,
    "nvidia_driver_compute_only": "True",
    "nvidia_driver_persistence": "False",
    "cuda_toolkit_version": "[12.8, 12.6]",
    "cuda_toolkit_components": "[compiler, runtime]",
    "gpufleet_container_toolkit": "1",
    "gpufleet_allow_reboot": "0",
}
KEEP_PLANS = {
    "hosts": "all",
    "gather_facts": False,
    "tasks": [
        {
            "ansible.builtin.copy": {
                "dest": "{{ playbook_dir }}/{{ inventory_hostname }}.plan",
                "content": "{{ [__stack_plan.stack, __stack_plan.after, __stack_plan.changes] | to_json }}",
            },
            "delegate_to": "localhost",
        }
    ],
}


def pairs(variables):
    return [f"{name}={value}" for name, value in variables.items()]


def test_inventories_as_people_save_them_give_the_same_plan(fleet):
    fleet.start("node", gpus=["h100"])
    lab = yaml.safe_load(fleet.lab.inventory.read_text())["all"]
    in_yaml = {
        "clean": yaml.safe_dump(CLEAN),
        "unquoted": yaml.safe_dump(UNQUOTED),
        "notepad": BOM + yaml.safe_dump(CLEAN).replace("\n", "\r\n"),
    }
    ini = ["[line]", " ".join(["line1", *pairs(WORDS)])]
    for group, variables in {"words": WORDS, "brackets": BRACKETS}.items():
        ini += [f"[{group}]", f"{group}1", f"[{group}:vars]", *pairs(variables)]
    ini += [line for group in (*in_yaml, "extra") for line in (f"[{group}]", f"{group}1")]
    files = {
        "hosts": "\r\n".join(ini),
        "site.yml": yaml.safe_dump([{"import_playbook": PLAN}, KEEP_PLANS]),
        "group_vars/all.yml": yaml.safe_dump({**lab["vars"], **lab["hosts"]["node"]}),
        **{f"group_vars/{group}.yml": text for group, text in in_yaml.items()},
    }
    (fleet.folder / "group_vars").mkdir()
    for name, text in files.items():
        (fleet.folder / name).write_bytes(text.encode())

    for flags in (["--limit=!extra"], ["--limit=extra", *(f"-e{pair}" for pair in pairs(WORDS))]):
        run = tool("ansible-playbook", "-i", "hosts", "site.yml", *flags, cwd=fleet.folder)
        assert run.returncode == 0, run.stdout

    plans = {path.stem: json.loads(path.read_text()) for path in fleet.folder.glob("*.plan")}
    stack = plans["clean1"][0]
    assert (stack["driver"]["branch"], [toolkit["cuda"] for toolkit in stack["toolkits"]]) == ("570", ["12.8", "12.6"])
    assert plans == {f"{group}1": plans["clean1"] for group in (*in_yaml, "line", "words", "brackets", "extra")}


def harden(host, locale):
    """For logins and sudo alike, as on a hardened host. With su, too, PATH has no sbin."""
    host.write("/etc/sudoers.d/umask", "Defaults umask=0077, umask_override, secure_path=/usr/bin:/bin\n")
    host.write("/etc/ssh/sshd_config.d/locale.conf", f"SetEnv LANG={locale} LC_ALL={locale} LANGUAGE={locale[:5]}\n")
    host.run("sed -i '1i umask 077' /home/ops/.bashrc; chmod 700 /home/ops; systemctl restart ssh")
    host.wait()


def differences(host, before):
    """What was added or changed since, with modes and owners. Records hold times, so only their modes count."""
    now = host.snapshot()
    files = {path: found for path, found in now["files"].items() if before["files"].get(path) != found}
    listing = host.run("xargs -rd '\\n' stat -c '%n\t%a %U:%G'", input="\n".join(files)).stdout
    modes = dict(line.split("\t") for line in listing.splitlines())
    files = {path: (modes[path], "gpufleet/" in path or found) for path, found in files.items()}
    return {**dict(now["packages"].items() - before["packages"].items()), **files, "holds": now["holds"]}


@pytest.mark.slow
@pytest.mark.parametrize(("system", "locale"), [("ubuntu", "zh_CN.GBK"), ("rocky", "de_DE.UTF-8")])
def test_a_locale_a_strict_umask_and_sudo_give_the_same_host(fleet, system, locale):
    plain, odd = (fleet.start(name, os=f"{system}-translated", gpus=["a100"]) for name in ("plain", "odd"))
    harden(odd, locale)
    before = {host: host.snapshot() for host in (plain, odd)}
    login = {"ansible_user": "{{ 'ops' if inventory_hostname == 'odd' else 'root' }}"}
    as_ops = ("-e", json.dumps(login))
    manager = "dnf -h" if odd.uses_rpm else "apt-get -h"
    probe = f'umask; [ "$({manager})" = "$(LC_ALL=C LANGUAGE= {manager})" ] || echo translated'
    seen = tool("ansible", "-i", fleet.lab.inventory, "odd", *as_ops, "-b", "-m", "shell", "-a", probe).stdout
    assert re.search(r"^0077\ntranslated$", seen, re.MULTILINE), seen
    toolkits = ["12.8", {"version": "12.4", "prefix": "/public/cuda-12.4", "cudnn": "9.1"}]
    settings = {"cuda_toolkit_version": toolkits, "nvidia_driver_version": OLD, "gpufleet_container_toolkit": True}
    settings["cuda_toolkit_modulefiles"] = "/usr/local/modulefiles"

    assert "2 hosts: " in fleet.provision(*as_ops, playbook=PLAN, **settings).succeeded().output
    run = fleet.provision(*as_ops, **settings).succeeded()

    assert (run.rows["odd"], run.checks["odd"]) == (run.rows["plain"], run.checks["plain"])
    assert differences(odd, before[odd]) == differences(plain, before[plain])
    assert odd.run("find /public /usr/local ! -perm -o=r; find /public /usr/local -type d ! -perm -o=x").stdout == ""
    assert set(fleet.provision(*as_ops, **settings).succeeded().changed.values()) == {0}
    read = {"tasks": [{"gpufleet.nvidia.nvidia_gpu_facts": None}, {"gpufleet.nvidia.cuda_verify": None}]}
    read["tasks"] += [{"ansible.builtin.assert": {"that": "not ansible_facts.nvidia_gpu.problems"}}]
    fleet.play(read, *as_ops).succeeded()

    Rollout(fleet, "all", *as_ops, "-egpufleet_serial=0", nvidia_driver_version=590).ends(
        odd="upgraded", plain="upgraded"
    )
    assert differences(odd, before[odd]) == differences(plain, before[plain])
    fleet.provision(*as_ops, "-egpufleet_hosts=all", playbook="gpufleet.nvidia.uninstall").succeeded()
    assert differences(odd, before[odd]) == differences(plain, before[plain])
    assert not [name for name in odd.snapshot()["packages"] if re.search("nvidia|cuda", name)]


@pytest.mark.slow
def test_a_runfile_installs_where_var_tmp_runs_no_programs(fleet):
    host = fleet.start("node", gpus=["a100"])
    host.run("mount --bind /var/tmp /var/tmp && mount -o remount,bind,noexec /var/tmp")
    fleet.converge(host, **fleet.download(runfile(OLD)))
    assert (cuda_status(host), host.run("ls -d /var/lib/gpufleet*").stdout) == (0, "/var/lib/gpufleet\n")


@pytest.mark.slow
def test_a_key_that_apt_cannot_read_is_not_relied_on(fleet):
    host = fleet.start("node", gpus=["a100"])
    add_apt_repository(fleet.lab, host, "ubuntu2404")
    host.run("chmod 600 /usr/share/keyrings/cuda-*; rm /etc/apt/sources.list.d/cuda*")
    fleet.converge(host)
    host.run("rm /var/lib/apt/lists/*Release; apt-get -o APT::Update::Error-Mode=any update")


@pytest.mark.slow
def test_debians_non_free_gets_the_options_of_the_hosts_own_entry(fleet):
    host = fleet.start("node", os="debian", gpus=["a100"])
    host.run("echo 'Check-Valid-Until: no' >>/etc/apt/sources.list.d/debian.sources")
    fleet.converge(host, source="distro")
    host.run("apt-get update")
