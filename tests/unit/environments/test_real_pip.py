"""This machine's Python and a real pip make environments of stand-in wheels. Each costs some seconds."""

import json
import os
import shutil
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from unittest import mock

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.gathered_files import GatheredFiles
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments import generations
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.component import EnvironmentsComponent
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.pip import Venv
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._formats.bundle_manifest import Section, dump_manifest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.placement import ANYHOW
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session import session
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.bundling import BundleContents, BundleRequest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.planning import plan_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._stack.request import requested_stack

from tests.lab.wheels import add_torch, add_wheel
from tests.unit.facts.hosts import bus
from tests.unit.installers.conftest import PLAN, UNINSTALL
from tests.unit.installers.scratch_host import ScratchHost
from tests.unit.trust.users import APPS, folder, needs_root

from .site import frameworks

pytestmark = pytest.mark.slow


def said(site, command):
    return subprocess.check_output(["sh", "-c", command], cwd=site.path, text=True).strip()


def settled(site, requirements, **options):
    site.requests.clear()
    return (site.run(requirements, **options).changes, site.requests) == ([], [])


def test_an_environments_life(site):
    first, second = ["torch==2.7", "tool==1.0"], ["torch", "tool==2.0"]
    add_wheel(site.pypi, "theirs", "1.0")
    add_wheel(site.served / "whl/cu126", "filelock", "99")  # of PyTorch's index, only its own projects count
    assert site.run(first, dry=True).changes == site.run(first).changes
    assert said(site, "bin/pip freeze").split() == ["filelock==3.16.1", "tool==1.0", "torch==2.7.1+cu126"]
    assert settled(site, first)

    said(site, f"bin/python -m pip install --isolated --no-index -f {site.pypi}/theirs theirs")
    said(site, "echo note >share/note; echo 'export A=1' >>bin/activate")
    assert settled(site, first)

    late_import = "import sys; print(flush=True); input(); import tool.late; print(tool.late.VERSION)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([site.path / "bin/python", "-c", late_import], **pipes) as job:
        job.stdout.readline()
        assert "bin/activate" in site.run(second).notes[0]
        assert job.communicate("\n")[0] == "1.0\n"
    assert said(site, ". bin/activate; tool; torch; theirs; cat share/note").split() == [
        "2.0",
        "2.7.1+cu126",
        "1.0",
        "note",
    ]

    add_wheel(site.pypi, "filelock", "3.20.0")
    said(site, "bin/pip uninstall -y filelock")
    assert site.run(second).changes[0].startswith("repair")
    assert said(site, "bin/filelock; bin/theirs").split() == ["3.16.1", "1.0"]
    assert len(os.listdir(site.path / ".gpufleet-venv")) == 3  # the link, its target and the one before

    assert "someone added or edited theirs, share/note" in site.run({"state": "absent"}).notes[0]
    said(site, "bin/pip uninstall -y theirs; rm share/note")
    site.run({"state": "absent"})
    assert not site.path.parent.exists() and not site.host.path("/var/lib/gpufleet").exists()


def test_what_users_did_inside_is_kept_or_named(site):
    add_wheel(site.pypi, "extension", "1.0", ["torch==2.7.1"])
    site.run(["torch==2.7", "tool"])
    said(site, "cd lib/python*/site-packages; echo 1 >torch/weights.bin; echo 1 >tool/data; echo '#' >>torch/late.py")
    (kept,) = site.run({"state": "absent"}).notes
    assert "torch/late.py" in kept and "torch/weights.bin" in kept and "__init__" not in kept
    said(site, f"bin/python -m pip install --isolated --no-index -f {site.pypi}/extension extension")

    left, unfit = site.run("torch==2.8").notes

    assert "torch/late.py" in left and "tool/data" in left and "weights" not in left
    assert "extension 1.0 has requirement torch==2.7.1" in unfit
    assert said(site, "cd lib/python*/site-packages; cat torch/weights.bin; ! test -e tool") == "1"


def test_a_failure_or_a_kill_leaves_the_old_one(site, monkeypatch):
    add_wheel(site.served / "whl/cu128", "torch", "2.9.0+cu128", code="raise ImportError('libcudnn is missing')")
    add_torch(site.served / "whl/cu128", "2.10.0+cu128", None)
    site.run("torch==2.7")
    before = os.listdir(site.path / ".gpufleet-venv")
    failures = {
        "torch==2.9": "libcudnn is missing",
        "torch==2.10": "without CUDA",
        "torch==2.8\nfilelock<1": "filelock",
    }
    for requirements, words in failures.items():
        with pytest.raises(Refusal, match=words):
            site.run(requirements)
        assert (said(site, "bin/torch"), os.listdir(site.path / ".gpufleet-venv")) == ("2.7.1+cu126", before)

    if not (child := os.fork()):
        monkeypatch.setattr(generations, "link", lambda path: os._exit(9))
        try:
            site.run("torch==2.8")
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert said(site, "bin/torch") == "2.7.1+cu126"
    site.run("torch==2.8")
    assert (said(site, "bin/torch"), len(os.listdir(site.path / ".gpufleet-venv"))) == ("2.8.0+cu128", 3)


@needs_root
def test_the_owner_runs_pip_and_a_password_stays_unseen(site, monkeypatch):
    spy = f"import os; open('{site.path}/ran', 'a').write(f\"{{os.getuid()}} {{os.environ.get('ROOTS')}}\\n\")"
    add_wheel(site.pypi, "spy", "1.0", more={"spy.pth": spy})
    folder(site.path, APPS)
    monkeypatch.setenv("ROOTS", "variable")
    site.server.login = "me:s3/cret"
    url = site.url.replace("//", "//me:s3%2Fcret@")
    mirror = {"pypi": f"{url}/simple", "pytorch": url}

    site.run(["torch==2.8", "spy", f"tool @ {url}/simple/tool/tool-1.0-py3-none-any.whl"], mirror=mirror)

    assert set((site.path / "ran").read_text().splitlines()) == {f"{APPS} None"}
    assert {path.lstat().st_uid for path in site.path.rglob("*")} == {APPS}
    assert subprocess.run(["grep", "-rE", "s3(/|%2F)cret", site.path, site.host.root], check=False).returncode == 1
    with pytest.raises(Refusal, match="404") as refusal:
        site.run(f"tool @ {url}/gone/tool-1.0-py3-none-any.whl", mirror=mirror)
    assert "cret" not in str(refusal.value)


@needs_root
def test_root_does_not_adopt_what_others_could_write(site):
    site.run("tool==1.0")
    said(site, "chmod a+w lib/python*/site-packages")
    with pytest.raises(Refusal, match="every user can change"):
        site.run("tool==2.0")


def test_hashes(site):
    page = (site.pypi / "tool/index.html").read_text()
    digest = page.partition("#sha256=")[2][:64]
    with pytest.raises(Refusal, match="HASHES"):
        site.run(f"tool==2.0 --hash=sha256:{digest}")
    site.run(f"tool==1.0 \\\n  --hash=sha256:{digest}")
    assert said(site, "bin/tool") == "1.0"


def test_hosts_that_share_a_path(site, monkeypatch):
    """Each host of the test signs with the name of its folder."""
    monkeypatch.setattr(session, "take_run_lock", lambda *_: None)
    context = session.Session.context.func

    def signed(self):
        found = context(self)
        found.installer = f"0@{os.path.basename(self.machine.root)}"
        return found

    own = cached_property(signed)
    own.__set_name__(session.Session, "context")
    monkeypatch.setattr(session.Session, "context", own)
    hosts = [ScratchHost(site.folder / name) for name in ("one", "two")]

    with ThreadPoolExecutor() as pool:
        results = list(pool.map(lambda host: site.run("torch==2.8", host=host), hosts))
    verbs = [result.changes[0].split()[0] for result in results]
    assert sorted(verbs) == ["make", "note"]
    maker, other = hosts if verbs[0] == "make" else hosts[::-1]
    assert settled(site, "torch==2.8", host=other) and settled(site, "torch==2.8", host=maker)

    pascal = ScratchHost(site.folder / "pascal")
    pascal.pci(bus(0), "15f8")  # P100, which the build for CUDA 12.8 lacks
    with pytest.raises(Refusal, match=r"the installed torch 2\.8 for CUDA 12\.8 has no build.*torch==2\.8\+cu126"):
        site.run("torch==2.8", host=pascal)
    with pytest.raises(Refusal, match="other requirements or versions"):
        site.run("torch==2.8+cu126", host=pascal)

    site.run(["torch==2.8", "numpy"], host=maker)
    with pytest.raises(Refusal, match=f"run provision on {maker.root.name} first"):
        site.run("torch==2.8", host=other)
    site.run(["torch==2.8", "numpy"], host=other)

    other.run(UNINSTALL)
    assert said(site, "bin/numpy") == "2.1.3"
    maker.run(UNINSTALL)
    assert not site.path.exists()


def test_uninstall_finds_what_a_killed_first_run_left(site, monkeypatch):
    if not (child := os.fork()):
        monkeypatch.setattr(Venv, "collect", lambda *_: os._exit(9))
        try:
            site.run("tool")
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9 and os.listdir(site.path / ".gpufleet-venv")
    site.host.run(UNINSTALL)
    assert not os.listdir(site.path)


def test_from_a_lockfile_through_a_bundle_to_a_host_without_a_network(site):
    asked = {str(site.path): ["torch==2.8", "tool"]}
    options = {"environments": {"environments": asked}, "framework": frameworks(asked), "mirror": site.mirror}
    options.update(driver_version="none", toolkit_version="none")
    entry = site.host.run(PLAN, dry=True, describe="entry", **options).entry
    add_wheel(site.pypi, "tool", "3.0")
    options["locked"] = {"file": "gpufleet.lock", "stacks": [entry], "variables": {}}
    bundle = site.folder / "bundle"

    def build(builder):
        requested = requested_stack(builder)
        gathered = builder.context.supply = GatheredFiles(builder.context, "ubuntu-24.04-x86_64", {}, {}, False)
        builder.params["work"] = {"looks_only": False}
        request = BundleRequest("node", builder.host, (), requested, {"gpufleet_environments": asked}, ANYHOW, False)
        stack = plan_stack(builder, requested)
        EnvironmentsComponent().bundle(BundleContents(builder, None), replace(request, locked=builder.locked), stack)
        for item in gathered.items.values():
            (bundle / item.path).parent.mkdir(parents=True)
            shutil.copy(f"{gathered.outbox}/{item.sha256}", bundle / item.path)
        section = Section((), (), (), tuple(gathered.items.values()))
        (bundle / "manifest.json").write_bytes(dump_manifest({gathered.system: section}))

    site.host.run((PLAN[0], build), dry=True, **options)
    site.requests.clear()
    folder(site.path, APPS if os.geteuid() == 0 else os.geteuid())
    (step,) = site.host.run(PLAN, dry=True, bundle=str(bundle), **options).steps["environments"]
    site.run(asked[str(site.path)], bundle=str(bundle), targets=json.loads(json.dumps(step["targets"])))

    assert (said(site, "bin/tool; bin/torch").split(), site.requests) == (["2.0", "2.8.0+cu128"], [])
    assert not site.host.run(PLAN, dry=True, **options).steps["environments"]
    assert not list(site.host.path("/var/cache/gpufleet/bundle").rglob("*.whl"))
    with pytest.raises(Refusal, match="The bundle lacks the wheels"):
        site.run("numpy", bundle=str(bundle))


def test_a_directory_that_was_deleted_is_made_again(site):
    site.run(None)
    shutil.rmtree(site.path)
    assert site.run(None).changes[0].startswith("make")
    assert said(site, "bin/python -c 'import sys; print(sys.prefix)'") == str(site.path)


def test_a_source_package_is_built_and_the_proxy_is_used(site):
    """The test's server is the proxy too: it serves the path of a whole URL."""
    wheel = add_wheel(site.folder / "built", "source", "1.0")
    backend = f"import shutil\ndef build_wheel(out, *a, **k): shutil.copy('{wheel}', out); return '{wheel.name}'\n"
    project = "[build-system]\nrequires = ['tool']\nbuild-backend = 'backend'\nbackend-path = ['.']\n"
    (site.pypi / "source").mkdir()
    with zipfile.ZipFile(site.pypi / "source/source-1.0.zip", "w") as archive:
        archive.writestr("source-1.0/backend.py", backend)
        archive.writestr("source-1.0/pyproject.toml", project)

    with mock.patch.dict(os.environ):
        site.run("source==1.0", proxy=site.url)

    assert said(site, "bin/source") == "1.0"
    assert site.requests and all(request.startswith(site.url) for request in site.requests)
