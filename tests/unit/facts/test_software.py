import os
import shutil
import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda.loader import parse_cache
from ansible_collections.gpufleet.nvidia.plugins.module_utils._probe.cuda.login import read_login

from .hosts import LIB, loader_cache


def toolkits(host, **options):
    return [(row["version"], row["path"], row["method"], row["default"]) for row in host.facts(**options)["toolkits"]]


def cudnn(host, **options):
    return [tuple(copy.values()) for copy in host.facts(**options)["cudnn"]]


def header(version):
    return "".join(f"#define CUDNN_{k} {v}\n" for k, v in zip(("MAJOR", "MINOR", "PATCHLEVEL"), version.split(".")))


def test_every_way_that_a_toolkit_comes(host):
    host.toolkit("13.0.0", default=True)
    host.package("cuda-toolkit-13-0", "13.0.2-1")
    host.package("cuda-nvcc-13-0", "13.0.88-1")
    host.write(host.toolkit("11.8.20220929") + "/bin/cuda-uninstaller")
    host.write("/usr/bin/nvcc", "#!/bin/sh\nexec /usr/lib/nvidia-cuda-toolkit/bin/nvcc\n")
    host.write("/usr/lib/nvidia-cuda-toolkit/bin/nvcc")
    host.package("nvidia-cuda-toolkit", "12.0.140~12.0.1-4build4")
    for name in ("conda-meta/history", "envs/a/bin/nvcc", "envs/a/conda-meta/cuda-nvcc-12.9.86-h1_0.json"):
        host.write(f"/opt/miniconda3/{name}")
    host.write("/home/ops/.conda/environments.txt", "/data/old\n/gone\n")
    host.write("/data/old/conda-meta/cudatoolkit-11.3.1-h2bc3f7f_2.json")
    host.write("/data/old/lib/libcudart.so.11.0")
    host.toolkit("12.4.1", "/public/software/compilers/cuda/12.4")
    host.write("/public/software/cuda-10.0/bin/uninstall_cuda_10.0.pl")
    host.write("/public/software/cuda-10.0/bin/nvcc")
    host.write("/public/software/cuda-10.0/version.txt", "CUDA Version 10.0.130\r\n")
    assert toolkits(host, search_paths=["/public/software/", "/missing"]) == [
        ("10.0.130", "/public/software/cuda-10.0", "runfile", False),
        ("11.3.1", "/data/old", "conda", False),
        ("11.8", "/usr/local/cuda-11.8", "runfile", False),
        ("12.0.1", "/usr", "distro", False),
        ("12.4.1", "/public/software/compilers/cuda/12.4", "archive", False),
        ("12.9", "/opt/miniconda3/envs/a", "conda", False),
        ("13.0.2", "/usr/local/cuda-13.0", "package", True),
    ]


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("include/cuda.h", "#define CUDA_VERSION 12040\n"),
        ("lib64/libcudart.so.12.4.127", ""),
        ("bin/nvcc", b"\x7fELF" + bytes((1 << 20) - 40) + b"Cuda compilation tools, release 12.4, V12.4.131\0"),
    ],
    ids=["header", "runtime", "compiler"],
)
def test_version_without_a_version_file(host, file, content):
    host.write("/site/[gpu] kit/bin/nvcc")
    host.write("/site/[gpu] kit/version.json", '{"cuda": {"version": null}}')
    host.write(f"/site/[gpu] kit/{file}", content)
    assert toolkits(host, search_paths=["/site"]) == [("12.4", "/site/[gpu] kit", "archive", False)]


def test_what_is_no_toolkit(host):
    host.write("/usr/local/cuda-13.0/targets/x86_64-linux/lib/libOpenCL.so.1")
    host.write("/usr/local/cuda-12.8/compat/libcuda.so.1")
    host.write("/usr/local/lib/libcudart.so.12")
    host.link("/usr/local/cuda", "/usr/local/cuda-11.0")
    host.link("/opt/cuda-loop", "cuda-loop")
    assert toolkits(host) == []


@pytest.mark.parametrize("wrapper", [True, False])
def test_way_to_an_nvcc_is_no_second_toolkit(host, wrapper):
    host.toolkit("13.0.2", "/srv/kit")
    if wrapper:
        host.write("/usr/local/bin/nvcc", '#!/bin/sh\nexec /srv/kit/bin/nvcc "$@"\n')
    else:
        host.link("/usr/local/bin/nvcc", "/srv/kit/bin/nvcc")
    assert (toolkits(host), host.problems()) == ([("13.0.2", "/srv/kit", "archive", True)], {})


def test_pipe_in_place_of_a_file_does_not_block(host):
    host.write("/opt/cuda-12.1/bin/nvcc")
    os.mkfifo(host.path("/opt/cuda-12.1/version.json"))
    assert toolkits(host) == [("12.1", "/opt/cuda-12.1", "archive", False)]


def test_every_cudnn_and_the_loaders_choice(host):
    host.library(LIB, "libcudnn", "9.14.0", 9)
    host.package("libcudnn9-cuda-13", "9.14.0.64-1")
    host.write("/usr/include/x86_64-linux-gnu/cudnn_version_v9.h", header("9.14.0"))
    host.library(LIB, "libcudnn", "8.9.7", 8)
    host.package("libcudnn8", "8.9.7.29-1+cuda11.8")
    old = host.toolkit("10.2.89")
    for name in ("libcudnn.so.7", "libcudnn.so.7.6.5"):  # copied by hand, so no link
        host.write(f"{old}/lib64/{name}", "same")
    host.write(f"{old}/include/cudnn.h", header("7.6.5"))
    archive = "/site/cudnn-linux-x86_64-9.3.0.75_cuda12-archive"
    host.library(f"{archive}/lib", "libcudnn", "9.3.0", 9)
    host.library("/opt/conda/lib", "libcudnn", "9.10.2", 9)
    for record in ("libcudnn-9.10.2.21-h1_0", "cuda-version-12.9-h1_3"):
        host.write(f"/opt/conda/conda-meta/{record}.json")
    site = "/opt/conda/lib/python3.12/site-packages"
    host.write(f"{site}/nvidia/cudnn/lib/libcudnn.so.9")
    host.write(f"{site}/nvidia_cudnn_cu12-9.1.0.70.dist-info/METADATA")
    host.write("/etc/ld.so.cache", loader_cache([f"{archive}/lib/libcudnn.so.9", f"{LIB}/libcudnn.so.9"]))
    assert cudnn(host) == [
        ("9.10.2", "/opt/conda/lib", 12, "conda", False, False),
        ("9.1.0", f"{site}/nvidia/cudnn/lib", 12, "pip", False, False),
        ("9.3.0", f"{archive}/lib", 12, "archive", False, True),
        ("8.9.7", LIB, 11, "package", False, True),
        ("9.14.0", LIB, 13, "package", True, False),
        ("7.6.5", f"{old}/lib64", 10, "archive", True, False),
    ]
    host.write("/etc/profile.d/site.sh", f"export LD_LIBRARY_PATH={old}/lib64:/opt/conda/lib\n")
    assert [copy[0] for copy in cudnn(host, search_paths=["/site"]) if copy[-1]] == ["9.10.2", "8.9.7", "7.6.5"]


def test_cudnn_behind_a_toolkits_links_counts_once(host):
    home = host.toolkit("12.4.1", default=True)
    host.library(f"{home}/targets/x86_64-linux/lib", "libcudnn", "9.3.0", 9)
    host.link(f"{home}/lib64", "targets/x86_64-linux/lib")
    host.write("/etc/ld.so.cache", loader_cache(["/usr/local/cuda/targets/x86_64-linux/lib/libcudnn.so.9"]))
    assert cudnn(host) == [("9.3.0", f"{home}/lib64", 12, "archive", False, True)]


@pytest.mark.parametrize(
    ("script", "wanted"),
    [
        ("export LD_LIBRARY_PATH=/a:$LD_LIBRARY_PATH", ["/a"]),
        ('H="/a b"\nLD_LIBRARY_PATH="${H}/lib/"${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}} # note', ["/a b/lib"]),
        ("[ -d /a ] && export LD_LIBRARY_PATH=${H:-/a}; LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/b", ["/a", "/b"]),
        ('case ":$X:" in\n  *:/a:*) ;;\n  *) LD_LIBRARY_PATH=/a ;;\nesac', ["/a"]),
        ("# export LD_LIBRARY_PATH=/a", []),
        ("use_cuda() {\n  export LD_LIBRARY_PATH=/a\n}\nalias c='export LD_LIBRARY_PATH=/b'", []),
    ],
)
def test_start_up_files(host, script, wanted):
    host.write("/etc/profile.d/site.sh", script)
    assert [entry.directory for entry in read_login(host.machine()).library_path] == wanted


def test_loader_cache_agrees_with_ldconfig():
    ldconfig = shutil.which("ldconfig", path="/usr/sbin:/sbin")
    if not ldconfig:
        pytest.skip("no ldconfig")
    lines = subprocess.run([ldconfig, "-p"], capture_output=True, text=True, check=True).stdout.splitlines()
    wanted = [line.split(" => ")[1] for line in lines if line.startswith("\tlibc") and "64" in line.split()[1]]
    with open("/etc/ld.so.cache", "rb") as cache:
        assert parse_cache(cache.read(), b"libc") == wanted != []
