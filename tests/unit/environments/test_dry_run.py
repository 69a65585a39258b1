"""What is decided and refused before pip runs."""

import shutil
from dataclasses import replace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.systems import find_system
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments import install, pythons, supply
from ansible_collections.gpufleet.nvidia.plugins.module_utils._environments.pythons import Python
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session.session import Session

from tests.lab.wheels import add_torch, add_wheel
from tests.unit.facts.hosts import bus
from tests.unit.installers import manager, repository
from tests.unit.installers.conftest import PLAN
from tests.unit.installers.repository import Deb
from tests.unit.trust.users import MALLORY, folder, give, needs_root

from .site import frameworks


@pytest.fixture(autouse=True)
def _two_pythons(monkeypatch):
    found = [Python("/usr/bin/python3.9", "3.9"), Python("/usr/bin/python3.12", "3.12")]
    monkeypatch.setattr(pythons, "_installed", lambda first: found)


@pytest.fixture
def recipe(site, monkeypatch):
    made = []

    def noted(*arguments):
        made.append(supply.recipe_for(*arguments))
        return made[-1]

    def of(requirements, **options):
        assert site.run(requirements, dry=True, **options).changes[0].startswith("make the environment")
        assert not site.path.parent.exists() and not [path for path in site.requests if ".whl" in path]
        return made[-1]

    monkeypatch.setattr(install, "recipe_for", noted)
    monkeypatch.setattr(supply.FromIndex, "fill", None)
    return of


def test_only_pytorchs_own_projects_come_from_its_index(site, recipe):
    found = recipe(["torch==2.8", "numpy"])
    assert found.lines == ("numpy", "torch==2.8.*")
    assert [page.url for page in found.pages] == [
        f"{site.url}/whl/cu128/{name}/" for name in ("torch", "torchvision", "torchaudio")
    ]


def test_a_patch_release_that_the_build_lacks_is_ruled_out(site, recipe):
    add_torch(site.pypi, "2.8.1", "12.8")
    assert recipe("torch==2.8+cu126").constraints == ("torch!=2.8.1",)


def test_the_sites_index_serves_torch_if_it_has_the_build(site, recipe):
    own = site.served / "own"
    for version, cuda in (("2.8.0", "12.8"), ("2.8.0+cu129", "12.9")):
        add_torch(own, version, cuda)
    mirror = {"pypi": f"{site.url}/own"}

    default = recipe("torch==2.8", mirror=mirror)
    assert (default.pages, default.constraints) == ((), ("torch!=2.8.0+cu129",))
    assert recipe("torch==2.8+cu129", mirror=mirror).pages == ()
    assert all(path.startswith("/own/") for path in site.requests)
    assert "/whl/cu126/" in recipe("torch==2.8+cu126", mirror=mirror).pages[0].url


def test_a_build_with_pypis_version_is_named_by_its_url(site, recipe):
    add_torch(site.served / "whl/cu124", "2.5.1", "12.4")
    assert recipe("torch==2.5").lines[-1].startswith(f"torch @ {site.url}/whl/cu124/torch/torch-2.5.1-py3")


def test_jax_gets_its_extra_and_the_cudnn_of_an_older_gpu(site, recipe):
    add_wheel(site.pypi, "jaxlib", "0.8.1")
    assert recipe("jax==0.8").lines == ("jax[cuda13]==0.8.*",)
    site.host.pci(bus(0), "1db4")  # V100
    assert recipe("jax==0.8").lines == ("jax[cuda12]==0.8.*", "nvidia-cudnn-cu12==9.10.2.21")


def test_the_hosts_own_settings_of_pip(site, recipe):
    add_wheel(site.served / "own", "numpy", "2.0")
    settings = f"[global]\nindex_url = {site.url}/own\ntrusted-host = example.com\nuser = true\n"
    (site.folder / "pip.conf").write_text(settings)
    found = recipe("numpy", mirror=None).index
    assert (found.location.url, found.settings) == (f"{site.url}/own", {})

    (site.folder / "pip.conf").write_text(f"{settings}extra-index-url = {site.url}/simple\n")
    assert "several indexes" in site.run("numpy", dry=True, mirror=None).notes[0]
    assert recipe("numpy").index.settings == {}


def test_the_python_that_has_wheels_is_taken(site, recipe):
    for python in ("310", "312"):
        add_torch(site.served / "whl/cu128", "2.9.0+cu128", "12.8", f"cp{python}-cp{python}-manylinux_2_28_x86_64")
    add_torch(site.served / "whl/cu128", "2.9.0+cu128", "12.8", "cp39-cp39-win_amd64")

    assert (recipe("torch==2.8").python.version, recipe("torch==2.9").python.version) == ("3.9", "3.12")
    with pytest.raises(Refusal, match=r"for Python 3\.10, 3\.12\."):
        site.run({"requirements": "torch==2.9", "python": "3.9"}, dry=True)


def test_a_distributions_newer_python_is_installed_where_its_own_is_too_old(site, monkeypatch):
    monkeypatch.setattr(pythons, "_installed", lambda first: [Python("/usr/bin/python3.9", "3.9")])
    monkeypatch.setattr(repository, "DEBS", [*repository.DEBS, Deb("python3.12", "3.12.8", origin="distro")])
    monkeypatch.setattr(manager, "DEBS", repository.DEBS)
    add_torch(site.served / "whl/cu128", "2.9.0+cu128", "12.8", "cp312-cp312-manylinux_2_28_x86_64")
    with pytest.raises(Refusal, match="has none of them"):
        site.run("torch==2.9", dry=True)

    monkeypatch.setattr(Session, "system", replace(find_system("ubuntu", "24.04"), newer_python="3.12"))

    install_python, make = site.run("torch==2.9", dry=True).changes
    assert install_python == "install 1 package" and "with Python 3.12" in make
    assert len(site.run("torch==2.8", dry=True).changes) == 1


@pytest.mark.parametrize(
    ("requirements", "words"),
    [
        ("nunpy", "needs nunpy, which"),
        ("numpy==1.0", "needs numpy==1.0, which"),
        ("tool>=99", "needs tool>=99, which"),
        ("tool>0.1,<0.9", "needs tool>0.1,<0.9, which"),
        ("tool==3.*", "needs tool==3.*, which"),
        ("torch==2.9", "needs torch 2.9 for CUDA 12.8, and"),
        ("torch==2.8.5", "needs torch 2.8.5"),
        ("torch==1.2", "Name torch==2."),
        ({"python": "/opt/none/python"}, "not a working Python"),
        ({"python": "3.10"}, "lacks the Python"),
    ],
)
def test_what_cannot_be_had_is_refused(site, requirements, words):
    for dry in (True, False):
        with pytest.raises(Refusal) as refusal:
            site.run(requirements, dry=dry)
        assert words in str(refusal.value)
        assert not site.path.parent.exists()


@pytest.mark.parametrize(
    "bounds",
    ["==2024.01", "==2024.1.0", "== 1.0rc1", "==2024.*", "~=2024.0", ">2024.1.dev1", "<1.0.0.post1", "!=2024.*"],
)
def test_no_bound_that_pip_would_meet_is_refused(site, bounds):
    for version in ("2024.1", "1.0.0rc1"):
        add_wheel(site.pypi, "dated", version)
    assert site.run(f"dated{bounds}", dry=True).changes


def test_a_python_without_ensurepip_needs_pip_on_the_index(site, monkeypatch):
    monkeypatch.setattr(pythons, "_installed", lambda first: [Python("/usr/bin/python3.12", "3.12", has_pip=False)])
    with pytest.raises(Refusal, match=r"python3\.12-venv"):
        site.run("numpy", dry=True)


@pytest.mark.parametrize("name", ["pyvenv.cfg", "conda-meta/history", ".gpufleet-venv"])
def test_a_directory_of_someone_elses_is_not_changed(site, name):
    (site.path / name).parent.mkdir(parents=True)
    (site.path / name).write_text("theirs")

    with pytest.raises(Refusal, match="did not make"):
        site.run("numpy")
    assert "so it stays" in site.run({"state": "absent"}).notes[0]
    assert [path for path in site.path.rglob("*") if path.is_file()] == [site.path / name]
    assert not site.requests


@needs_root
def test_root_takes_nothing_from_what_another_user_can_change(site):
    local = {"pypi": f"file://{site.pypi}"}
    assert site.run("numpy", dry=True, mirror=local).changes
    (site.pypi / "filelock").chmod(0o777)
    with pytest.raises(Refusal, match="Root does not install from"):
        site.run("numpy", mirror=local)

    (site.folder / "pip.conf").write_text("[global]\n")
    give(site.folder / "pip.conf", MALLORY)
    with pytest.raises(Refusal, match="Root does not use"):
        site.run("numpy")

    (folder(site.folder / "bundle", MALLORY) / "manifest.json").write_text("{}")
    with pytest.raises(Refusal, match="Root does not trust the checksums"):
        site.run("numpy", bundle=str(site.folder / "bundle"))

    python = folder(site.folder / "theirs", MALLORY) / "python"
    python.write_text(f"#!/bin/sh\ntouch {site.folder}/ran\n")
    python.chmod(0o755)
    (site.folder / "pip.conf").unlink()
    with pytest.raises(Refusal, match="Root does not use"):
        site.run({"python": str(python)})
    assert not (site.folder / "ran").exists() and not site.path.exists()


def test_a_host_without_a_gpu_is_left_out(site):
    shutil.rmtree(site.host.path("/sys/bus/pci"))
    result = site.run("torch==2.8", dry=True)
    assert (result.changes, site.requests) == ([], []) and "no GPU" in result.notes[0]
    assert site.run("torch==2.8", dry=True, assume_gpus="H100").changes


def test_a_step_has_the_build_and_no_password(site):
    site.server.login = "me:s3cret"
    url = site.url.replace("//", "//me:s3cret@")
    asked = {str(site.path): ["torch==2.8", f"-i {url}/simple", f"tool @ {url}/tool.zip"]}
    options = {"environments": {"environments": asked}, "framework": frameworks(asked), "manage": []}

    result = site.host.run(PLAN, dry=True, mirror={"pytorch": url}, **options)

    (step,) = result.steps["environments"]
    assert step["summary"] == f"make the environment {site.path} with Python 3.9, torch 2.8 for CUDA 12.8"
    assert "s3cret" not in repr(result) and result.stack["pip_install"] == []
