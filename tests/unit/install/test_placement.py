"""Which method and which directory each toolkit and cuDNN gets."""

import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.filter.resolve_stack import resolve_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._catalog.catalog import Catalog
from ansible_collections.gpufleet.nvidia.plugins.module_utils._cuda.toolkit.environment import script
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.requested_stack import read_requested_stack
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.stack import resolve
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.from_facts import host_from_facts

from .hosts import host, running, toolkit

SHA = "ab" * 32
LOCAL = "/usr/local/cuda-"


def places(facts, **options):
    stack = resolve(host_from_facts(facts), read_requested_stack(Catalog(), **options), Catalog())
    assert stack.conflict is None
    return [
        f"{cuda.version} {cuda.method} {cuda.path}"
        + (f"; {cudnn.version} {cudnn.method} {cudnn.home}" if cudnn else "")
        for cuda, cudnn in stack.toolkits
    ]


@pytest.mark.parametrize(
    ("facts", "cuda", "cudnn", "expected"),
    [
        (host(), "12.8", "9.10", [f"12.8 package {LOCAL}12.8; 9.10.2.21 package None"]),
        (host(), "12.4", "9.1", [f"12.4 archive {LOCAL}12.4; 9.1 archive {LOCAL}12.4"]),
        (host(), "11.2", "none", [f"11.2 runfile {LOCAL}11.2"]),
        (host(), "12.8", 8, [f"12.8 package {LOCAL}12.8; 8.9 archive {LOCAL}12.8"]),
        (host(), ["12.8", "12.9"], 9, [f"12.{n} package {LOCAL}12.{n}; 9.29.0.40 package None" for n in (8, 9)]),
        (
            host(),
            ["12.8", "12.9"],
            {"12.8": "9.3", "12.9": "9.10"},
            [f"12.8 package {LOCAL}12.8; 9.3.0.75 package None", f"12.9 package {LOCAL}12.9; 9.10 archive {LOCAL}12.9"],
        ),
        (
            host(),
            ["12.8", {"version": 12.8, "prefix": "/p/a b/"}],
            "none",
            [f"12.8 package {LOCAL}12.8", "12.8 archive /p/a b"],
        ),
        (host("V100"), {"prefix": "/p"}, "auto", ["12.9 archive /p; 9.10 archive /p"]),
        (host("V100"), {"method": "Conda", "prefix": "ml"}, "auto", ["12.9 conda ml; 9.10 conda ml"]),
        (
            host(),
            {
                "src": "/d/cuda_10.0.130_410.48_linux.run",
                "prefix": "/p",
                "cudnn": {"src": "/d/cudnn-10.0-linux-x64-v7.6.5.32.tgz"},
            },
            "auto",
            ["10.0.130 runfile /p; 7.6.5.32 archive /p"],
        ),
        (
            host(system="rocky 9"),
            {
                "src": "https://m/cuda-repo-rhel9-13-0-local-13.0.2_580.95.05-1.x86_64.rpm?x=1",
                "checksum": f"SHA256: {SHA.upper()}",
            },
            {"src": "/d/cudnn-local-repo-rhel9-9.14.0-1.0-1.x86_64.rpm"},
            [f"13.0.2 package {LOCAL}13.0; 9.14.0 package None"],
        ),
        (
            host(),
            "12.8",
            {"src": "/d/nvidia_cudnn_cu12-9.10.2.21-py3-none-any.whl"},
            [f"12.8 package {LOCAL}12.8; 9.10.2.21 archive {LOCAL}12.8"],
        ),
        (host(), "12.8", {"src": "/d/unpacked"}, [f"12.8 package {LOCAL}12.8; auto archive {LOCAL}12.8"]),
        (
            running("580.95.05", "H100", toolkits=[toolkit("12.8.0", method="runfile")]),
            "auto",
            "9.10",
            [f"12.8.0 runfile {LOCAL}12.8; 9.10 archive {LOCAL}12.8"],
        ),
    ],
)
def test_methods_and_places(facts, cuda, cudnn, expected):
    assert places(facts, cuda=cuda, cudnn=cudnn) == expected


@pytest.mark.parametrize(
    ("facts", "options", "reason"),
    [
        (
            host("H100"),
            {"cuda": "12.4"},
            "ubuntu 24.04 lacks it, so CUDA 12.4 comes from NVIDIA's redistributable archives",
        ),
        (host("H100"), {"framework": "torch==2.6"}, "CUDA 12.4 comes from NVIDIA's redistributable archives"),
        (host("H100"), {"cuda": "12.1"}, "gcc 13 of ubuntu 24.04 is too new for CUDA 12.1, which gets gcc 12"),
        (host("A100", system="rocky 9"), {"cuda": "11.0"}, "from NVIDIA's runfile"),
    ],
)
def test_the_plan_names_the_method_and_the_compiler(facts, options, reason):
    assert any(reason in text for text in resolve_stack(facts, **options)["reasons"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cuda": {"version": "12.4", "method": "package"}}, "has no CUDA 12.4"),
        ({"cuda": {"version": "12.8", "method": "package", "prefix": "/p"}}, "take no prefix"),
        ({"cuda": {"version": "12.8", "prefix": "cuda"}}, "not absolute"),
        ({"cuda": {"version": "12.8", "prefix": "/a\nb"}}, "printable"),
        ({"cuda": {"version": "12.8", "path": "/p"}}, "has the key 'path'"),
        ({"cuda": {"version": "12.8", "components": ["nsight"]}}, "nsight"),
        ({"cuda": {"method": "conda"}}, "needs an environment"),
        ({"cuda": [{"version": 12.8, "prefix": "/p"}, {"version": 12.9, "prefix": "/p/"}]}, "twice"),
        ({"cuda": {"version": "12.8", "src": "/d/cuda_12.4.1_550.54.15_linux.run"}}, "src is CUDA 12.4.1"),
        ({"cuda": {"src": "/d/installer.run"}}, "does not tell"),
        ({"cuda": {"src": "/d/cuda_12.4.1_550.54.15_linux.run", "method": "archive"}}, "for the method runfile"),
        ({"cuda": {"src": "/d/cuda_12.4.1_550.54.15_linux.run", "checksum": "md5:00"}}, "not a SHA-256"),
        ({"cuda": {"version": "13.5", "method": "runfile"}}, "no checksum for a runfile"),
        (
            {"cuda": "13.0", "cudnn": {"src": "/d/cudnn-linux-x86_64-9.10.2.21_cuda12-archive.tar.xz"}},
            "built for CUDA 12",
        ),
        ({"cuda": ["12.8", "13.0"], "cudnn": {"version": 9, "method": "package"}}, "one cuDNN 9"),
        ({"cuda": "11.2", "cudnn": "8.1"}, "no public archive"),
        ({"cuda": "none", "cudnn": {"version": 9, "method": "archive"}}, "needs a place"),
        ({"cudnn": {"src": "cudnn.tgz"}}, "neither a URL nor an absolute path"),
    ],
)
def test_refusals(options, cause):
    (conflict,) = resolve_stack(host("A100"), **options)["conflicts"]
    assert cause in conflict.partition("Fix:")[0]


def test_a_working_package_is_neither_shadowed_nor_moved():
    package = {"version": "9.10.2", "path": "/usr/lib64", "cuda_major": 12, "method": "package"}
    facts = running("580.95.05", "H100", toolkits=[toolkit("12.4.1", method="runfile")], cudnn=[package])
    for cudnn in ("auto", "9.10", {"replace": True}):
        assert places(facts, cudnn=cudnn) == [f"12.4.1 runfile {LOCAL}12.4; 9.10.2 package None"]


def test_a_cudnn_fits_the_toolkit_in_its_own_prefix():
    facts = running("580.95.05", "A100", toolkits=[toolkit("11.8.0"), toolkit("12.8.1", default=True)])
    assert places(facts, cudnn={"prefix": f"{LOCAL}11.8"}) == [f"12.8.1 package {LOCAL}12.8; 9.10 archive {LOCAL}11.8"]


def test_the_script_keeps_a_path_as_text(tmp_path):
    home = '/opt/it\'s $(x) "\u8f6f\u4ef6" `y`'
    (tmp_path / "env.sh").write_text(script(home, [f"{home}/lib64"]), encoding="utf-8")
    command = ["/bin/sh", "-c", '. ./env.sh; printf "%s\\n" "$CUDA_HOME" "$PATH" "$LD_LIBRARY_PATH"']
    output = subprocess.run(command, cwd=tmp_path, env={"PATH": "/bin"}, capture_output=True, check=True).stdout
    assert output.decode().splitlines() == [home, f"{home}/bin:/bin", f"{home}/lib64"]
