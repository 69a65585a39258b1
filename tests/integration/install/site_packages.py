"""Packages that someone else has put on a host."""

import tempfile
from pathlib import Path

from tests.lab.packaging import deb, spec

SITE = "/srv/site"


def package(name, version="1.0-1", files=None, **relations):
    """A file's text that starts with -> makes a link."""
    made = spec.Package(name, version, scripts=dict.fromkeys(spec.SCRIPTS, ""))
    made.relations = {key: [text] for key, text in relations.items()}
    for path, text in (files or {}).items():
        made.files[path] = spec.Link(text[3:]) if text.startswith("-> ") else spec.File(text.encode())
    return made


def publish(host, *packages):
    """Adds them to a repository on the host's own disk."""
    with tempfile.TemporaryDirectory() as folder:
        index = "".join(deb.build(row, "Site <site@lab.invalid>", Path(folder), ".") for row in packages)
        host.run(f"mkdir -p {SITE} && cat >>{SITE}/Packages", input=index)
        for file in Path(folder).glob("*.deb"):
            host.copy_in(file, f"{SITE}/{file.name}")
    host.write("/etc/apt/sources.list.d/site.list", f"deb [trusted=yes] file:{SITE} ./\n")
    host.run("apt-get update")


def unneeded(host):
    """What the next autoremove would take."""
    if host.uses_rpm:
        return set(host.run("dnf -q repoquery --unneeded --qf '%{name} '").stdout.split())
    return set(host.run("apt-get --simulate autoremove | sed -n 's/^Remv \\([^ ]*\\).*/\\1/p'").stdout.split())
