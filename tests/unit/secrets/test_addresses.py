import pytest
from ansible_collections.gpufleet.nvidia.plugins.action import cuda_toolkit, cudnn_install
from ansible_collections.gpufleet.nvidia.plugins.module_utils._bundle.gathered_files import slug
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.network import proxy_environment
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._secrets import masked, public_url, redact

from tests.unit.actions import sent


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("https://me:a/b@m.example:8443/x.run", "https://********@m.example:8443/x.run"),
        ("https://m.example/api/t/abc/main", "https://m.example/api/t/********/main"),
        ("https://m.example/x.run?id=me@corp&sig=1", "https://m.example/x.run?********"),
        ("https://me:cut-at-a-space", "https://********"),
        ("me:a@m.example/x.run", "********"),
    ],
)
def test_what_is_no_secret_is_still_shown(given, shown):
    assert masked(given) == shown
    assert redact(f"Could not use {given!r}.", {"src": [given]}).startswith(f"Could not use '{shown}'")


@pytest.mark.parametrize(
    "text",
    [
        "/home/me@corp.example/t/cuda.run",
        "file:///home/me@corp.example/t/cuda.run",
        "http://[fe80::1]:8080/x.run",
        "http://deb.example/debian/pool/main/t/tar/tar_1.34_amd64.deb",
        "https://el.example/os/Packages/t/tar-1.34.rpm",
    ],
)
def test_an_address_without_a_secret_stays(text):
    assert masked(text) == redact(text, [text]) == text


def test_what_is_stored_has_no_secret():
    url = "https://me:secret@m.example/t/secret/cuda/x.run?sig=secret"
    assert public_url(url) == "https://m.example/cuda/x.run"
    assert slug(url) == "m.example-cuda-x.run"
    assert "secret" not in Refusal(f"apt cannot fetch {url}", "Check it.").cause


def test_a_proxys_login_is_encoded_for_other_programs():
    assert proxy_environment("me:a#b@c%2F@proxy:3128", None)["https_proxy"] == "http://me:a%23b%40c%2F@proxy:3128"


def test_an_encoded_login_is_not_taken_for_a_host():
    with pytest.raises(Refusal, match="not a usable URL"):
        proxy_environment("me%3Asecret%40proxy%3A3128", None)


def test_urls_that_are_shown_alike_lead_each_to_its_own_src(call, server, tmp_path):
    urls = [f"{server.url}/get?file={number}" for number in range(4)]
    server.files.update({url.removeprefix(server.url): b"#!/bin/sh\n" for url in urls})
    sources = [{"src": url, "checksum": str(number) * 64} for number, url in enumerate(urls)]
    toolkits = [
        {"version": "12.4", "prefix": f"{tmp_path}/a", **sources[0], "cudnn": {"version": "9.1", **sources[2]}},
        {"version": "12.6", "prefix": f"{tmp_path}/b", **sources[1]},
    ]
    cudnn = str({"12.6": {"version": "9.5", **sources[3]}})
    plan = call("nvidia_stack_info", toolkit_version=toolkits, cudnn_version=cudnn, manage=["toolkit", "cudnn"]).result
    assert "steps" in plan, plan["msg"]
    steps = plan["steps"]
    assert len({step["src"] for step in steps["toolkit"] + steps["cudnn"]}) == 1
    variables = {"cuda_toolkit_version": toolkits, "cudnn_version": cudnn}
    assert [sent(cuda_toolkit, {"planned": step}, **variables)["src"] for step in steps["toolkit"]] == urls[:2]
    assert [sent(cudnn_install, {"planned": step}, **variables)["src"] for step in steps["cudnn"]] == urls[2:]
