"""With the real tools that are on PATH, and a channel of one tiny package."""

import base64
import json
import os
import shutil

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.context import RunContext
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.channel import check_channel
from ansible_collections.gpufleet.nvidia.plugins.module_utils._prefix.conda.install import ensure_conda

from tests.unit.prefix.conftest import sha256, tar_bytes

from .forms import WORD

CHANNEL = f"/t/{WORD}1/main"


def publish(server):
    index = {"name": "cudnn", "version": "9.10.2", "build": "0", "build_number": 0, "subdir": "noarch", "depends": []}
    path = {"_path": "include/cudnn.h", "path_type": "hardlink", "size_in_bytes": 1, "sha256": sha256(b"x")}
    info = {"index.json": index, "paths.json": {"paths_version": 1, "paths": [path]}}
    data = tar_bytes({path["_path"]: b"x", **{f"info/{name}": json.dumps(info[name]).encode() for name in info}}, "bz2")
    listed = {"cudnn-9.10.2-0.tar.bz2": {**index, "size": len(data), "sha256": sha256(data)}}
    server.files[f"{CHANNEL}/noarch/cudnn-9.10.2-0.tar.bz2"] = data
    server.files[f"{CHANNEL}/noarch/repodata.json"] = json.dumps({"packages": listed}).encode()


@pytest.mark.parametrize("login", [f"me:{WORD}2@$HOME", f"{WORD}3:x-token"])
@pytest.mark.parametrize("name", ["micromamba", "mamba", "conda"])
def test_credentials_reach_the_server_and_no_file_or_command_line(server, tmp_path, monkeypatch, name, login):
    if not (real := shutil.which(name)):
        pytest.skip(f"needs {name} on PATH")
    publish(server)
    for variable in ("HOME", "MAMBA_ROOT_PREFIX", "XDG_CACHE_HOME", "CONDA_PKGS_DIRS"):
        monkeypatch.setenv(variable, str(tmp_path))
    tool = tmp_path / name
    tool.write_text(f'#!/bin/sh\necho "$@" >>{tmp_path}/command-lines\nexec {real} "$@"\n')
    tool.chmod(0o755)
    options = {"owner": "cudnn", "version": "9.10", "cuda_major": None, "components": [], "executable": str(tool)}
    channel = server.url.replace("//", f"//{login}@") + CHANNEL
    for dry in (True, False):
        context = RunContext(dry, Location("file:///unused"), "x86_64")
        ensure_conda(context, environment=f"{tmp_path}/env", channel=channel, **options)
    assert (tmp_path / "env/include/cudnn.h").read_bytes() == b"x"
    assert server.requests[-1][1]["Authorization"] == "Basic " + base64.b64encode(login.encode()).decode()
    holders = [path for path in tmp_path.rglob("*") if path.is_file() and WORD.encode() in path.read_bytes()]
    assert (holders, os.path.getsize(tmp_path / "command-lines") > 0) == ([], True)


@pytest.mark.parametrize("channel", ["https://me:a/b@m.example/main", "me:a@m.example/main", "https://m.example/a?b=c"])
def test_a_channel_that_the_tool_would_misread_is_refused(channel):
    with pytest.raises(Refusal, match="neither a name nor a URL"):
        check_channel(channel)
