"""On hosts: what the roles find and keep, and what the plan leaves out because it would not work there."""

import pytest

pytestmark = pytest.mark.slow

SDK = "/opt/nvidia/hpc_sdk/Linux_x86_64/24.5/cuda/12.4"
PUBLIC = "/public/software/cuda-11.8"


def cuda_packages(host):
    return host.run("dpkg-query -W -f '${Package}\\n' | grep -E '^(cuda-|libcudnn)' || true").stdout.split()


def test_the_hpc_sdk_is_kept_and_a_prefix_of_ours_is_in_the_facts(fleet):
    host = fleet.start("node", os="ubuntu", gpus=["h100"])
    host.run(f"mkdir -p {SDK}/bin && touch {SDK}/bin/nvcc && echo 'CUDA Version 12.4.1' >{SDK}/version.txt")
    host.run(f"echo 'export PATH={SDK}/bin:$PATH' >/etc/profile.d/nvhpc.sh")
    result = fleet.ensure(host, "cuda_toolkit")
    assert (result["changes"], result["stack"]["toolkits"][0]["cuda"]) == ([], "12.4")
    fleet.ensure(host, "cudnn_install", components=["runtime"])
    assert cuda_packages(host) == ["libcudnn9-cuda-12"]
    assert host.run(f"ls -A {SDK}").stdout.split() == ["bin", "version.txt"]

    host.run(f"ln -s {SDK} /usr/local/cuda")  # so that no link leads to the prefix
    fleet.ensure(host, "cuda_toolkit", version="11.8", prefix=PUBLIC)
    host.run(f"rm {PUBLIC}/bin/nvcc")
    found = [(row["path"], row["nvcc"], row["managed"], row["system_wide"]) for row in fleet.facts(host)["toolkits"]]
    assert found == [(PUBLIC, None, True, False), (SDK, f"{SDK}/bin/nvcc", False, True)]
    assert fleet.ensure(host, "cuda_toolkit", version="11.8", prefix=PUBLIC)["changed"]
    host.run(f"test -x {PUBLIC}/bin/nvcc")


def test_debian_13_gets_no_nvcc_for_a_v100_but_the_libraries_on_request(fleet):
    host = fleet.start("node", os="debian13", gpus=["v100"])
    assert fleet.facts(host)["host"]["glibc"] == "2.41"
    result = fleet.ensure(host, "cuda_toolkit")
    assert not result["changed"] and any("glibc 2.41" in note for note in result["notes"])
    fleet.refused(host, "cuda_toolkit", "glibc 2.41", version="12.4")
    fleet.play({"roles": ["gpufleet.nvidia.cuda_toolkit"]}, cuda_toolkit_components=["runtime"]).succeeded()
    assert not fleet.ensure(host, "cuda_toolkit", components=["runtime"])["changed"]
    host.run("test -e /usr/local/cuda-12.4/lib64/libcudart.so.12 && ! test -e /usr/local/cuda-12.4/bin/nvcc")


def test_cudnn_8_with_headers_goes_into_its_toolkit_beside_the_packages_of_9(fleet):
    host = fleet.start("node", os="rocky", gpus=["a100"])
    entries = [{"version": "13.0", "cudnn": "9.14"}, {"version": "12.9", "cudnn": "8.9"}]
    fleet.play(
        {"roles": ["gpufleet.nvidia.cuda_toolkit", "gpufleet.nvidia.cudnn"]}, cuda_toolkit_version=entries
    ).succeeded()
    facts = fleet.facts(host)
    assert facts["host"]["glibc"] == "2.34"
    assert [(copy["version"], copy["method"], copy["headers"]) for copy in facts["cudnn"]] == [
        ("9.14.0", "package", True),
        ("8.9.7", "archive", True),
    ]


def test_a_vgpu_guest_is_refused_an_ordinary_driver(fleet):
    host = fleet.start("node", os="ubuntu", gpus=["a10-4q"])
    fleet.refused(host, "nvidia_driver", "vGPU guest driver")
    [problem] = fleet.facts(host)["problems"]
    assert "vGPU guest driver" in problem["fix"]
