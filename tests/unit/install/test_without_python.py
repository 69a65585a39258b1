"""What is decided of a host from its shell's answers."""

import subprocess

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._host_python import unserved
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._python_package import PythonPackage
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._raw_host import SCRIPT, read_raw_host
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._raw_plan import expected_stack, read_options
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._selection import where_query, why_left_out
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._skips import OLD_PYTHON
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary import verify
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._summary.outcomes import outcome_of

V100 = "gpu=0000:17:00.0 0x1db5 0x10de:0x1249 "
ABSENT = dict.fromkeys(("driver_state", "toolkit_state", "cudnn_state"), "absent")


def raw(*lines, system="almalinux"):
    text = [f'ID="{system}"', 'VERSION_ID="8.10"', "architecture=x86_64", *lines, "end=reached", ""]
    return read_raw_host("\r\n".join(text))


def test_the_script_counts_nvidias_display_controllers(tmp_path):
    devices = {
        "0000:01:00.0": ("0x10de", "0x030200"),
        "0000:01:00.1": ("0x10de", "0x040300"),  # its audio
        "0000:01:00.4": ("0x10de", "0x030200"),
        "0000:02:00.0": ("0x1a03", "0x030000"),
        "0000:03:00.0": ("0x10de", "0x030000"),
    }
    for address, (vendor, kind) in devices.items():
        (tmp_path / address).mkdir()
        for name, text in (("vendor", vendor), ("class", kind), ("device", "0x2330")):
            (tmp_path / address / name).write_text(f"{text}\n")
    (tmp_path / "0000:01:00.4/physfn").symlink_to("../0000:01:00.0")
    (tmp_path / "0000:03:00.0/driver").symlink_to("../../drivers/vfio-pci")
    output = subprocess.check_output(["sh", "-c", SCRIPT.replace("/sys/bus/pci/devices", str(tmp_path))], text=True)
    found = [(gpu.pci_bus_id, gpu.architecture, gpu.kernel_driver) for gpu in read_raw_host(output).host.gpus]
    assert found == [("0000:01:00.0", "hopper", None), ("0000:03:00.0", "hopper", "vfio-pci")]
    assert read_raw_host(output.partition("end=")[0]) is None


def test_a_vgpu_guest_is_not_offered_the_ordinary_driver():
    guest, board = (raw(f"gpu=0002:00:00.0 0x2236 0x10de:{subsystem} ") for subsystem in ("0x14bb", "0x1482"))
    assert expected_stack(board, read_options({})).driver
    with pytest.raises(Refusal, match="vGPU"):
        expected_stack(guest, read_options({}))


def test_a_host_cannot_name_any_program_as_its_python():
    assert raw("python=/usr/bin/python3.9").python == "/usr/bin/python3.9"
    assert raw("python={{ lookup('env', 'HOME') }}").python is None


@pytest.mark.parametrize(
    ("host", "options", "gets_something"),
    [
        (raw(V100), {}, True),
        (raw(), {}, False),
        (raw(f"{V100}vfio-pci"), {}, False),
        (raw(), {"toolkit_version": "12.9"}, True),
        (raw(), {"assume_gpus": "H100"}, True),
        (raw(), {"container_toolkit": {}}, False),
        (raw(), {"container_toolkit": {"version": "1.18"}}, True),
        (raw(V100), ABSENT, False),
        (raw(V100, "record=present"), ABSENT, True),
        (raw(V100, "platform=jetson"), {}, False),
    ],
)
def test_who_gets_a_python(host, options, gets_something):
    assert (expected_stack(host, read_options(options)).skipped is None) == gets_something


@pytest.mark.parametrize(
    ("host", "options", "words"),
    [
        (raw(V100), {"driver_version": "590"}, "V100"),
        (raw(V100), {"toolkit_version": "twelve"}, "cuda_toolkit_version"),
        (raw(V100), {"mirror": "ftp://site"}, "gpufleet_mirror"),
        (raw(V100), {"retries": "often"}, "retries"),
        (raw(V100, system="centos"), {}, "centos 8.10 is not supported"),
    ],
)
def test_what_is_sure_to_be_refused_is_refused_first(host, options, words):
    with pytest.raises(Refusal, match=words):
        expected_stack(host, read_options(options))


@pytest.mark.parametrize(
    ("where", "selected", "is_unread"),
    [
        ("count == `1`", True, False),
        ("gpus[?architecture == 'hopper']", False, False),
        ("driver.state != 'ready'", False, True),
        ("!toolkits", False, True),
    ],
)
def test_gpufleet_where_decides_only_on_what_is_known(where, selected, is_unread):
    why = why_left_out(unserved(raw(V100), OLD_PYTHON), where_query(where)) or {}
    assert (not why, why.get("status") == "failed") == (selected, is_unread)


def test_verify_fails_a_gpu_host():
    fault = verify.table([outcome_of("node", unserved(raw(V100), OLD_PYTHON))]).errors["node"]
    assert "older than 3.9" in fault and "dnf install python3.12" in fault


@pytest.fixture
def dnf(tmp_path):
    """Makes a PythonPackage whose dnf is this script."""

    def make(script, **options):
        (tmp_path / "dnf").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "dnf").chmod(0o755)

        def run(command, stdin):
            assert "secret" not in command
            path = {"PATH": f"{tmp_path}:/usr/bin:/bin"}
            done = subprocess.run(command, shell=True, input=stdin or b"", capture_output=True, env=path)
            return {"rc": done.returncode, "stdout": done.stdout.decode(), "stderr": done.stderr.decode()}

        return PythonPackage(run, read_options({"retries": 0, "lock_timeout": 0, **options}))

    return make


def test_the_newest_python_that_the_repositories_have(dnf):
    assert dnf("echo python39; echo python3.11").find() == "python3.11"


def test_dnf_gets_the_proxy_and_the_ca(dnf, tmp_path):
    (tmp_path / "site ca.pem").write_text("python39")
    script = 'for last; do :; done; [ "$https_proxy" = http://me:secret@proxy:3128 ] && cat "${last#*cert=}"'
    assert dnf(script, proxy="me:secret@proxy:3128", ca_path=str(tmp_path / "site ca.pem")).find() == "python39"


@pytest.mark.parametrize(
    ("script", "options", "words"),
    [
        ("true", {}, "Enable AppStream"),
        ("echo 'Failed: http://me:hidden@site/' >&2; exit 1", {}, r"Failed: http://\*+@site"),
        ("echo 'locked by 42' >&2; exit 200", {}, "locked by 42"),
        ("echo python39", {"bundle": "/srv/bundle"}, "before it can read a bundle"),
    ],
)
def test_no_python_to_be_had(dnf, script, options, words):
    with pytest.raises(Refusal, match=words):
        dnf(script, **options).find()
