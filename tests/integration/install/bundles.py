"""What the tests of bundles share."""

import hashlib
import json

BUNDLE = "gpufleet.nvidia.bundle"
KERNELS = {"ubuntu": "6.8.0-51-generic", "rocky": "5.14.0-503.14.1.el9_5.x86_64"}


def keys(fleet):
    """A closed host gets no epel-release, so it checks EPEL's key by fingerprint too."""
    return {
        "gpufleet_mirror": {**fleet.mirror.urls, "epel": fleet.mirror.url},
        "gpufleet_repo_key_fingerprint": {**fleet.mirror.fingerprints, "epel": fleet.mirror.epel_fingerprint},
    }


def run(fleet, hosts, *flags, playbook="gpufleet.nvidia.provision", **variables):
    extra = json.dumps({"gpufleet_hosts": hosts, "gpufleet_retries": 0, **keys(fleet), **variables})
    return fleet.provision("-e", extra, *flags, playbook=playbook)


def await_port(host, port):
    host.run(f"for try in $(seq 300); do (: </dev/tcp/127.0.0.1/{port}) && exit; sleep 0.1; done; false")


def manifest(directory):
    return json.loads((directory / "manifest.json").read_text())


def files(directory, kind=None):
    listed = (item for system in manifest(directory)["systems"].values() for item in system["files"])
    return [item for item in listed if kind in (None, item["kind"])]


def packages_asked_for(fleet):
    return [request for request in fleet.mirror.requests() if request.endswith((".deb", ".rpm"))]


def rewrite(directory, path, data, bless=True):
    """With `bless`, the manifest is edited to match."""
    (directory / path).write_bytes(data)
    stored = manifest(directory)
    for item in (item for system in stored["systems"].values() for item in system["files"]):
        if bless and item["path"] == path:
            item.update(sha256=hashlib.sha256(data).hexdigest(), size=len(data))
    (directory / "manifest.json").write_text(json.dumps(stored))
