"""Which files of another package stop an install. Real dpkg, in a scratch root, says what is right."""

import os
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.packages import known_files
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._packages.apt.clashes import check_files, read_contents
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.machine import Machine
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.shell import Shell

from tests.integration.install.site_packages import package
from tests.lab.packaging import deb, spec

pytestmark = pytest.mark.skipif(not shutil.which("dpkg"), reason="needs dpkg")
FILE = "/usr/lib/libcudnn.so"


class Root:
    """A scratch system, and the part of a module that runs commands on it."""

    def __init__(self, folder):
        self.folder, self.path = folder, folder / "root"
        for name in ("var/lib/dpkg/info", "var/lib/dpkg/updates", "usr/lib"):
            (self.path / name).mkdir(parents=True)
        (self.path / "var/lib/dpkg/status").touch()
        (self.path / "lib").symlink_to("usr/lib")

    def run_command(self, command, **__):
        where = {"DPKG_ROOT": str(self.path), "DPKG_ADMINDIR": f"{self.path}/var/lib/dpkg"}
        environment = {**os.environ, **where, "PATH": f"{os.environ['PATH']}:/usr/sbin:/sbin"}
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        return done.returncode, done.stdout, done.stderr

    def build(self, row):
        row.arch = "all"
        row.files[f"/usr/share/{row.name}"] = spec.File(b"")  # or dpkg drops a package that has lost all its files
        deb.build(row, "Site", self.folder, "debs")
        return f"{self.folder}/debs/{row.name}_{row.version}_all.deb"

    def dpkg(self, *arguments):
        flags = (f"--root={self.path}", "--force-not-root", f"--log={self.folder}/log")
        return self.run_command(["dpkg", *flags, *arguments])[0] == 0

    def check(self, *arriving, going=()):
        shell = Shell(self, 0, 0)
        contents = read_contents(shell, [self.build(row) for row in arriving])
        return check_files(shell, Machine(str(self.path)), contents, going)


@pytest.fixture
def root(tmp_path):
    return Root(tmp_path)


def theirs(files=None, version="7.6", **relations):
    return package("theirs", version, {FILE: "theirs"} if files is None else files, **relations)


def ours(files=None, **relations):
    return package("ours", "9.1", files or {FILE: "-> libcudnn.so.9"}, **relations)


SHARED_LINK = {"/cuda/lib64": "-> targets/lib"}
SETTING = {"/etc/cudnn.conf": ""}
CASES = {
    "a link over a file": (theirs(), ours(), None, False),
    "another name": (theirs(), ours({f"{FILE}.9": ""}), None, True),
    "replaces": (theirs(), ours(replaces="other, theirs"), None, True),
    "replaces this version": (theirs(), ours(replaces="theirs (<< 8)"), None, True),
    "replaces older versions": (theirs(), ours(replaces="theirs (<< 7.6)"), None, False),
    "replaces a virtual name": (theirs(provides="cudnn"), ours(replaces="cudnn"), None, False),
    "is replaced": (theirs(replaces="ours"), ours(), None, True),
    "a link to a directory": (theirs({**SHARED_LINK, "/cuda/targets/lib/a": ""}), ours(SHARED_LINK), None, True),
    "diverted by the owner": (theirs(), ours(), ("divert", "--package=theirs"), True),
    "diverted by us": (theirs(), ours(), ("divert", "--package=ours"), True),
    "diverted for both": (theirs(), ours(), ("divert", "--local"), False),
    "a setting": (theirs(SETTING), ours(SETTING), None, False),
    "a setting of a removed package": (theirs(SETTING), ours(SETTING), ("remove",), True),
    "an obsolete setting": (theirs(SETTING), ours(SETTING), ("upgrade",), True),
}


@pytest.mark.parametrize("case", CASES)
def test_it_refuses_just_what_dpkg_would_stop_at(root, case):
    installed, arriving, step, fits = CASES[case]
    assert root.dpkg("--install", root.build(installed))
    if step and step[0] == "divert":
        command = ["dpkg-divert", f"--root={root.path}", step[1], "--no-rename", f"--divert={FILE}.other", FILE]
        assert root.run_command(command)[0] == 0
    elif step:
        assert root.dpkg(*(["-r", "theirs"] if step == ("remove",) else ["-i", root.build(theirs({}, "7.7"))]))
    if fits:
        assert root.check(arriving) is False
    else:
        with pytest.raises(Refusal, match=r"ours would overwrite /\S+, .* theirs 7.6\. Fix: .*`apt-get remove theirs`"):
            root.check(arriving)
    assert root.dpkg("--install", root.build(arriving)) == fits


def test_a_clash_through_merged_usr_is_refused_though_dpkg_overwrites_it(root):
    assert root.dpkg("--install", root.build(theirs({"/lib/libcudnn.so": "theirs"})))
    with pytest.raises(Refusal, match=r"overwrite /lib/libcudnn\.so"):
        root.check(ours())


def test_a_file_passes_from_a_package_that_goes_or_gives_it_up(root):
    assert root.dpkg("--install", root.build(theirs()))
    assert root.check(ours(), going={"theirs"}) is True
    assert root.check(ours(), theirs({}, "7.7")) is True
    assert root.check(theirs(version="7.7")) is False
    with pytest.raises(Refusal, match=r"theirs 7\.7"):
        root.check(ours(), theirs(version="7.7"))


def test_a_damaged_file_is_named(root):
    (root.folder / "bad.deb").write_text("<html>")
    with pytest.raises(Refusal, match=r"bad\.deb is cut short or damaged"):
        read_contents(Shell(root, 0, 0), [f"{root.folder}/bad.deb"])


def test_the_files_that_a_plan_expects_are_in_the_packages():
    repos = spec.repositories("")
    debs = spec.packages({name: repos[name] for name in ("noble", "ubuntu2404", "debian12", "container-deb")})
    whole = [row for rows in debs.values() for row in rows if "Transitional" not in row.description]
    expected = [(row, path) for row in whole for path in known_files(row.name, "x86_64")]
    assert len(expected) > 20
    assert [(row.name, path) for row, path in expected if path not in row.recipes] == []
