import base64
import os
import shutil
import ssl
import subprocess
import threading
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download import download
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.confirm import require_listed
from ansible_collections.gpufleet.nvidia.plugins.module_utils._download.download import (
    Download,
    announce_downloads,
    as_download,
    fetch,
    fetch_json,
    obtain,
)
from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._options.upstreams import Location

from .conftest import LOGIN_PAGE, sha256, snapshot

DATA = bytes(range(256)) * 40


@pytest.fixture
def file(server):
    server.files["/a.tar.xz"] = DATA
    return Download(Location(f"{server.url}/a.tar.xz"), sha256(DATA), len(DATA))


def fetched(context, file):
    return Path(fetch(context, [file])[0]).read_bytes()


def ranges(server):
    return [headers["Range"] for _, headers in server.requests]


def test_a_file_is_cached_by_checksum(context, server, file):
    paths = fetch(context, [file, file])
    assert paths == [f"{context.cache}/{file.sha256}/a.tar.xz"] * 2
    assert fetch(context, [Download(Location(f"{server.url}/elsewhere"), file.sha256)]) == paths[:1]
    assert len(server.requests) == 1


def test_a_damaged_cache_is_repaired(context, file):
    Path(fetch(context, [file])[0]).write_bytes(b"rot")
    assert fetched(context, file) == DATA


def test_downloads_run_together_and_keep_their_order(context, server):
    server.files.update({f"/{number}": bytes([number]) for number in range(3)})
    server.on_request = threading.Barrier(3, timeout=20).wait
    paths = fetch(context, [Download(Location(server.url + name), sha256(data)) for name, data in server.files.items()])
    assert [Path(path).read_bytes() for path in paths] == list(server.files.values())


def test_a_cut_download_resumes(context, server, file):
    server.faults += ["cut", 503, "cut"]
    assert fetched(context, file) == DATA
    assert ranges(server) == [None, "bytes=5120-", "bytes=5120-", "bytes=7680-"]


def test_a_server_without_ranges_starts_again(context, server, file):
    server.faults += ["cut", "no ranges"]
    assert fetched(context, file) == DATA


def test_retries_end_and_the_next_run_resumes(context, server, file):
    server.faults += ["cut", 503, 503, 503]
    with pytest.raises(Refusal, match="HTTP 503"):
        fetch(context, [file])
    assert fetched(context, file) == DATA
    assert ranges(server) == [None] + ["bytes=5120-"] * 4


@pytest.mark.parametrize("left", [b"wrong", DATA + b"more", DATA])
def test_whatever_an_earlier_run_left(context, file, left):
    os.makedirs(f"{context.cache}/{file.sha256}")
    Path(context.cache, file.sha256, ".partial").write_bytes(left)
    assert fetched(context, file) == DATA


@pytest.mark.parametrize(
    ("body", "message"),
    [(DATA[:-1], "has the checksum"), (DATA * 99, "has the checksum"), (LOGIN_PAGE, "HTML page"), (None, "HTTP 404")],
    ids=["short", "long", "login", "absent"],
)
def test_a_wrong_file_is_refused_and_not_kept(context, server, file, tmp_path, body, message):
    server.files["/a.tar.xz"] = body
    with pytest.raises(Refusal, match=message):
        fetch(context, [file])
    assert (snapshot(tmp_path), len(server.requests)) == ({}, 1)


def test_a_download_of_unknown_size_is_bounded(context, file, monkeypatch):
    monkeypatch.setattr(download, "MAX_DOWNLOAD_BYTES", 100)
    with pytest.raises(Refusal, match="over the limit"):
        obtain(context, file.location.url, file.sha256)


@pytest.mark.parametrize("call", [fetch, announce_downloads])
def test_free_space_comes_first(context, server, file, monkeypatch, call):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10))
    with pytest.raises(Refusal, match="free space"):
        call(context, [file])
    assert not server.requests


@pytest.mark.parametrize("faults", [[], ["no ranges"], [503]])
def test_a_dry_run_confirms_a_file_where_head_is_refused_and_writes_nothing(context, server, file, faults):
    server.faults += faults
    announce_downloads(context, [replace(file, size=None)])
    assert (context.downloads, os.path.exists(context.cache)) == ({"a.tar.xz": len(DATA)}, False)
    assert {headers["Range"] for _, headers in server.requests} == {"bytes=0-511"}


def test_a_dry_run_trusts_the_cache_only_while_it_is_sound(context, server, file):
    (path,) = fetch(context, [file])
    server.files.clear()
    server.requests.clear()
    announce_downloads(context, [file])
    assert (context.downloads, server.requests) == ({}, [])
    with open(path, "r+b") as cached:
        cached.write(b"rot")
    with pytest.raises(Refusal, match="HTTP 404"):
        announce_downloads(context, [file])


@pytest.mark.parametrize(("body", "message"), [(None, "HTTP 404"), (LOGIN_PAGE, "HTML page"), (b"cut", "has 3 bytes")])
def test_a_dry_run_refuses_what_the_download_would(context, server, file, body, message):
    server.files["/a.tar.xz"] = body
    with pytest.raises(Refusal, match=message):
        announce_downloads(context, [file])


@pytest.mark.parametrize("fault", [None, 401, 503])
def test_a_package_that_apt_will_fetch_is_missing_only_by_a_plain_404(context, server, file, fault):
    absent = Location(f"{server.url}/b.deb")
    require_listed(context, [file.location], "Synchronise.")
    server.faults += [fault] * bool(fault)
    with nullcontext() if fault else pytest.raises(Refusal, match=r"lists .*/b\.deb, which is not there"):
        require_listed(context, [absent], "Synchronise.")


def test_a_403_means_missing_only_where_other_files_are_served(context, server, serve, file):
    bucket = serve()
    bucket.faults += [403] * 4
    absent = Location(f"{bucket.url}/b.deb")
    require_listed(context, [absent], "Synchronise.")
    with pytest.raises(Refusal, match=r"b\.deb, which is not there"):
        require_listed(context, [file.location, absent], "Synchronise.")


def test_credentials_stay_with_their_host(context, serve):
    first, second = serve(), serve()
    first.files["/a"], second.files["/b"] = f"{second.url}/b", DATA
    obtain(context, first.url.replace("//", "//me:p%40ss@") + "/a", f"sha256:{sha256(DATA).upper()}")
    assert first.requests[0][1]["Authorization"] == "Basic " + base64.b64encode(b"me:p@ss").decode()
    assert second.requests[0][1]["Authorization"] is None


def test_a_redirect_keeps_the_login_on_its_server_and_ends(context, server):
    server.files.update({"/a": "/b", "/b": DATA, "/loop": "/loop", "/file": "file:///etc/passwd"})
    base = server.url.replace("//", "//me:secret@")
    obtain(context, f"{base}/a", sha256(DATA))
    assert [headers["Authorization"] is not None for __, headers in server.requests] == [True, True]
    for path in ("loop", "file"):
        with pytest.raises(Refusal, match="HTTP 302"):
            obtain(context, f"{base}/{path}", sha256(b"other"))


def test_a_proxys_login_does_not_follow_a_redirect_past_the_proxy(context, serve, monkeypatch):
    proxy, inside = serve(), serve()
    proxy.files["http://mirror.invalid/a"], inside.files["/b"] = f"{inside.url}/b", DATA
    monkeypatch.setenv("http_proxy", proxy.url.replace("//", "//me:secret@"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    obtain(context, "http://mirror.invalid/a", sha256(DATA))
    assert proxy.requests[0][1]["Proxy-Authorization"]
    assert inside.requests[0][1]["Proxy-Authorization"] is None


@pytest.mark.parametrize("login", ["me:80/secret", "tok/en", "me:p@ss/word"])
def test_the_start_of_a_login_is_not_taken_for_a_host(login):
    with pytest.raises(Refusal, match="percent-encode"):
        as_download(f"https://{login}@mirror.example/a", sha256(DATA))
    assert as_download("https://mirror/cuda@12.4/a", sha256(DATA))


@pytest.mark.parametrize("path", ["/t/secret", "/a.tgz;jsessionid=secret", "/a.tgz%3Fsig%3Dsecret", "/a?n=/secret"])
def test_the_name_in_the_cache_has_no_secret(context, server, path):
    server.files[path] = DATA
    assert "secret" not in obtain(context, server.url + path, sha256(DATA)).removeprefix(context.cache)


@pytest.mark.parametrize("login", ["me:secret@", "me:secret@x@", "me:secret/x@", "me:secret x@", "me:secret#x@"])
@pytest.mark.parametrize("fault", [401, 503])
def test_credentials_are_in_no_message(context, server, login, fault):
    server.faults += [fault] * 9
    with pytest.raises(Refusal) as refusal:
        obtain(context, server.url.replace("//", f"//{login}") + "/a?token=secret", sha256(DATA))
    assert "secret" not in str(refusal.value)


def test_a_proxy_from_the_environment(context, serve, file, monkeypatch):
    proxy = serve()
    proxy.files[file.location.url] = DATA
    monkeypatch.setenv("http_proxy", proxy.url)
    assert fetched(context, file) == DATA
    assert len(proxy.requests) == 1


def test_a_private_ca(context, serve, tmp_path):
    pem, key = tmp_path / "ca.pem", tmp_path / "key.pem"
    options = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=t -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", "req", *options.split(), "-out", pem, "-keyout", key], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(pem, key)
    secure, plain = serve(tls), serve()
    secure.files.update({"/a": DATA, "/m.json": f"{plain.url}/m.json"})
    plain.files["/m.json"] = b"{}"
    with pytest.raises(Refusal, match=r"not trusted.*ca_path"):
        obtain(context, f"{secure.url}/a", sha256(DATA))
    context.ca_path = str(pem)
    assert Path(obtain(context, f"{secure.url}/a", sha256(DATA))).read_bytes() == DATA
    with pytest.raises(Refusal, match="without TLS"):
        fetch_json(context, Location(f"{secure.url}/m.json"))


def test_manifests(context, server, monkeypatch):
    monkeypatch.setattr(download, "MAX_MANIFEST_BYTES", 100)
    server.files.update({"/good": b'{"a": 1}', "/login": LOGIN_PAGE, "/big": b" " * 101 + b"1", "/cut": b'{"a'})
    server.faults.append("cut")
    assert fetch_json(context, Location(f"{server.url}/good")) == {"a": 1}
    assert fetch_json(context, Location(f"{server.url}/absent")) is None
    assert fetch_json(context, context.nvidia.below("absent")) is None
    for name, message in {"login": "HTML page", "big": "is over", "cut": "not JSON"}.items():
        with pytest.raises(Refusal, match=message):
            fetch_json(context, Location(f"{server.url}/{name}"))


def test_sources_with_spaces_and_chinese_characters(context, server, tmp_path):
    path = tmp_path / "下 载.tgz"
    path.write_bytes(DATA)
    assert obtain(context, str(path), None) == obtain(context, str(path), sha256(DATA)) == str(path)
    assert obtain(context, f"file://{path}", sha256(DATA)).endswith(f"{sha256(DATA)}/下 载.tgz")
    server.files["/%E4%B8%8B%20a?k=1"] = b"x"
    assert obtain(context, f"{server.url}/下 a?k=1", sha256(b"x")).endswith("/下 a")


def test_bad_sources(context, server, tmp_path):
    (tmp_path / "a").write_bytes(DATA)
    for src, checksum, message in [
        (f"{server.url}/a", None, "has no checksum"),
        (f"{server.url}/a", "md5:abc", "not a SHA-256"),
        (tmp_path / "absent", None, "not on this host"),
        (tmp_path / "a", sha256(b""), "has the checksum"),
        (tmp_path, sha256(b""), "is a folder"),
    ]:
        with pytest.raises(Refusal, match=message):
            obtain(context, str(src), checksum)
    assert not server.requests
