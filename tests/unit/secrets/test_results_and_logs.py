import random

import pytest
from ansible.module_utils.common.parameters import PASS_VARS
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._session import session
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._bundle.nodes import read_nodes, read_stacks
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._frameworks import read_frameworks
from ansible_collections.gpufleet.nvidia.plugins.plugin_utils._legacy_variables import HONOURED, translated

from .forms import WORD, address, maybe_inline, of_any_type

CHECKSUM = "sha256:" + "0" * 64
RUNFILE = "/cuda_12.4.1_550.54.15_linux.run"
CUDNN = "/cudnn-linux-x86_64-9.1.0.70_cuda12-archive.tar.xz"


def places(rng, value, home):
    """Each module's options, with the value in one place that may get an address."""
    archive = {"version": "12.4", "method": "archive", "prefix": home}
    toolkit = {"version": "12.4", "src": value, "checksum": CHECKSUM, "prefix": home}
    cudnn = {"version": "9.1", "src": value, "checksum": CHECKSUM}
    return [
        ("cuda_toolkit", toolkit),
        ("cuda_toolkit", {**toolkit, "method": "archive"}),
        ("cudnn_install", {**cudnn, "cuda_home": home}),
        ("nvidia_driver", {"version": "580.95.05", "src": value, "checksum": CHECKSUM}),
        ("nvidia_stack_info", {"toolkit_version": maybe_inline(rng, [toolkit]), "cudnn_version": "none"}),
        ("nvidia_stack_info", {"toolkit_version": archive, "cudnn_version": maybe_inline(rng, {"12": cudnn})}),
        ("nvidia_stack_info", {rng.choice(["toolkit_version", "cudnn_version", "driver_version"]): value}),
        ("cuda_toolkit", {**archive, "mirror": maybe_inline(rng, {"nvidia": value})}),
        *(("cuda_toolkit", {**archive, name: value}) for name in ("mirror", "proxy", "bundle")),
        ("cuda_toolkit", {**archive, "conda_channel": value}),
        ("cuda_toolkit", {**archive, "method": "conda", "conda_channel": value}),
    ]


def test_no_form_of_a_secret_is_returned_or_logged(call, server, tmp_path):
    rng = random.Random(7)
    for _ in range(400):
        text = address(rng, server.url.removeprefix("http://"), rng.choice([RUNFILE, CUDNN, "/main", ""]))
        name, options = rng.choice(places(rng, of_any_type(rng, text), f"{tmp_path}/cuda"))
        assert WORD not in call(name, **options).told.lower(), (name, options)
    assert len(server.requests) > 12  # so the sound ones came as far as a download


def test_no_form_of_a_secret_is_quoted_on_the_controller():
    rng = random.Random(8)
    readers = [
        read_frameworks,
        lambda text: read_frameworks(f"torch @ {text}"),
        lambda text: read_nodes(text, []),
        lambda text: read_stacks([{text: None}]),
        lambda text: translated({}, {rng.choice(HONOURED[:5]): text}),
    ]
    for _ in range(500):
        text = address(rng, "mirror.example", RUNFILE)
        if "@" in text or ":/" in text:
            with pytest.raises(Refusal) as refusal:
                rng.choice(readers)(text)
            assert WORD not in str(refusal.value), text


@pytest.mark.parametrize("password", ["12.4", "cuda", "runfile", "0", "present"])
def test_a_password_that_is_also_a_version_or_in_a_path_changes_no_result(call, server, tmp_path, password):
    server.files[RUNFILE] = b"#!/bin/sh\n"
    results = []
    for login in ("other:other", f"{password}:{password}"):
        src = server.url.replace("//", f"//{login}@") + RUNFILE
        entry = {"src": src, "checksum": CHECKSUM, "prefix": f"{tmp_path}/me@corp/t/cuda-12.4"}
        results.append(
            call("nvidia_stack_info", toolkit_version=entry, cudnn_version="none", manage=["toolkit"]).result
        )
    assert results[0] == results[1]
    assert results[1]["steps"]["toolkit"][0]["prefix"] == entry["prefix"]


def test_a_traceback_is_redacted_too(call, monkeypatch):
    def fail(_):
        raise ValueError(f"cannot parse {src!r}")

    src = f"me:{WORD}/x@mirror.example/a"
    monkeypatch.setattr(session, "read_host", fail)
    # Before ansible-core 2.19, a module returns its traceback unasked.
    ask = {"_ansible_tracebacks_for": ["error"]} if "tracebacks_for" in PASS_VARS else {}
    answer = call("cuda_toolkit", src=src, **ask)
    assert "ValueError: cannot parse" in answer.result["msg"]
    assert WORD not in answer.told


def test_plain_arguments_are_still_logged(call, tmp_path):
    assert "Invoked with " in call("cuda_toolkit", version="12.4", prefix=f"{tmp_path}/cuda", mirror="").told[-2000:]


@pytest.mark.parametrize("more", [{}, {"state": "no state"}])
@pytest.mark.parametrize("command", [[f"/nowhere/kubectl --token={WORD}"], f"KEY={WORD} /nowhere/kubectl"])
def test_a_schedulers_command_is_not_shown(run_module, command, more):
    answer = run_module(
        "scheduler_node", {"scheduler": "kubernetes", "name": "a", "state": "known", "command": command, **more}
    )
    assert answer.result["failed"]
    assert WORD not in answer.told


@pytest.mark.parametrize("name", ["cuda_toolkit", "cudnn_install", "nvidia_driver", "nvidia_stack_info"])
def test_ansibles_own_check_of_the_arguments_quotes_no_secret(call, server, name):
    rng = random.Random(9)
    options = ["retries", "add_repository", "state", "manage", "components", "by_family", "no_such_option"]
    for _ in range(150):
        text = address(rng, server.url.removeprefix("http://"), RUNFILE).replace(",", "%2C")  # or it is a list
        given = {rng.choice(options): rng.choice([text, text, [text], {"url": text}])}
        answer = call(name, **given)
        assert WORD not in answer.told.lower(), (given, answer.result["msg"])
