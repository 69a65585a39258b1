"""Credentials in every place at once, and then a search for them in all that a run prints or leaves."""

import hashlib
import shutil

import pytest

from tests.integration.faults.sources import MICROMAMBA, conda_channel
from tests.lab import downloads

from .bundles import BUNDLE, KERNELS, await_port

pytestmark = pytest.mark.slow
WORD = "qzx7"
CUDNN = "compute/cudnn/redist/cudnn/linux-x86_64/cudnn-linux-x86_64-{}_cuda12-archive.tar.xz"
# As a download portal does, it tells the file by the query alone.
PORTAL = """
import http.server, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(302)
        self.send_header("Location", sys.argv[1] + "/" + self.path.rpartition("=")[2])
        self.end_headers()
    def log_message(self, *_):
        pass
http.server.HTTPServer(("127.0.0.1", 8123), Handler).serve_forever()
"""


def signed_cudnn(fleet, version):
    file = shutil.copy(downloads.folder() / CUDNN.format(version), fleet.mirror.own_files / version)
    src = f"http://me:{WORD}#1@127.0.0.1:8123/get?sig={WORD}&file={version}"
    return {"version": version, "src": src, "checksum": hashlib.sha256(file.read_bytes()).hexdigest()}


def test_no_secret_is_printed_logged_or_left_for_others_to_read(fleet):
    host = fleet.start("node", gpus=["h100"])
    conda_channel(fleet.mirror, host)
    shutil.copytree(fleet.mirror.own_files / "channel", fleet.mirror.own_files / f"t/{WORD}/channel")
    host.write("/usr/local/sbin/micromamba", f'#!/bin/sh\necho "$@" >>/var/log/command-lines\nexec {MICROMAMBA} "$@"\n')
    host.write("/root/portal.py", PORTAL)
    host.run(f"chmod +x /usr/local/sbin/micromamba; systemd-run python3 /root/portal.py {fleet.mirror.url}")
    await_port(host, 8123)
    fleet.mirror.require_auth("me", f"{WORD}/2")
    archives = [
        {"version": "12.4", "prefix": f"/opt/{version}", "cudnn": signed_cudnn(fleet, version)}
        for version in ("9.1.0.70", "9.10.2.21")
    ]
    in_conda = {"version": "12.9", "method": "conda", "prefix": "/opt/env", "components": ["compiler"], "cudnn": "none"}
    site = {  # in the inventory, since -vvvv prints Ansible's own command line
        "gpufleet_mirror": fleet.mirror.url.replace("//", f"//me:{WORD}%2F2@"),
        "gpufleet_conda_channel": fleet.mirror.url.replace("//", f"//{WORD}:x@") + f"/t/{WORD}/channel",
        "gpufleet_conda_executable": "/usr/local/sbin/micromamba",
    }

    texts = []
    for src in (f"http://me:{WORD}/3@127.0.0.1:8123/a.run", f"me:{WORD}@127.0.0.1:8080/a.run"):
        refused = fleet.provision("-vvvv", **site, nvidia_driver_src=src)
        assert refused.status and "Fix:" in refused.output
        texts.append(refused.output)
    done = fleet.provision("-vvvv", "--diff", **site, cuda_toolkit_version=[*archives, in_conda]).succeeded()
    host.run("cd /opt && test -e 9.1.0.70/lib64/libcudnn.so.9.1.0 -a -e 9.10.2.21/lib64/libcudnn.so.9.10.2")
    host.run("test -x /opt/env/bin/nvcc -a -s /var/log/command-lines")
    entry = {"os": "ubuntu 24.04", "kernel": KERNELS["ubuntu"], "gpus": "H100", "cuda_toolkit_version": archives}
    built = fleet.provision("-vvvv", playbook=BUNDLE, gpufleet_bundle_for=[entry], **site).succeeded()

    texts += [done.output, built.output, (fleet.folder / "gpufleet-bundle/manifest.json").read_text()]
    texts.append(host.run("journalctl -a --no-pager -o export").stdout)
    assert "ansible-gpufleet.nvidia.cuda_toolkit" in texts[-1]
    assert [line[:300] for text in texts for line in text.splitlines() if WORD in line] == []
    places = "/etc /var /opt /tmp /run /root /usr/local -xdev"
    holders = host.run(f"find {places} -name '*{WORD}*'; find {places} -type f -exec grep -l {WORD} {{}} +").stdout
    assert holders.split() == ["/etc/apt/auth.conf.d/gpufleet-nvidia.conf"]
    assert host.run(f"stat -c %a {holders}").stdout.strip() == "600"
