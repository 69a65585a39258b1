"""A stand-in package manager that follows the `Manager` protocol, for the packages of repository.py."""

from pathlib import Path

from ansible_collections.gpufleet.nvidia.plugins.module_utils._errors import Refusal
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.requests import Build
from ansible_collections.gpufleet.nvidia.plugins.module_utils._plan.transaction import Available, Change
from ansible_collections.gpufleet.nvidia.plugins.module_utils._system.ledger_files import text_file

from .repository import DEBS, find


class StandInManager:
    program, hold_plugin, shield_hides_packages, resumes_by_name = "apt-get", None, False, True

    def __init__(self, host, staged):
        self._host, self._staged, self._origins = host, staged, {"distro"}

    def index(self, source):
        self._host.requests += 1
        if source in ("nvidia", "container"):
            self._origins.add(source)
            self._staged.files[f"/etc/apt/sources.list.d/gpufleet-{source}.sources"] = text_file("Types: deb\n")
        return self.versions(deb.name for deb in DEBS)

    def versions(self, names):
        names = set(names) - self._host.withdrawn
        offered = (deb for deb in DEBS if deb.name in names and deb.origin in self._origins)
        return [Available(deb.name, deb.version, deb.origin) for deb in offered]

    def builds(self, suffix):
        """A release's packages follow each other in the repository, and depend on each other with >=."""
        return [
            Build(deb.name, deb.version, {name: _next(name, DEBS[place:]).version for name in deb.depends.split()})
            for place, deb in enumerate(DEBS)
            if deb.name.endswith(suffix)
        ]

    def simulate(self, request):
        have, new = self._host.read("packages"), {}
        waiting = list(request.install)
        for name in waiting:
            version = request.install.get(name) or have.get(name) or request.pins.get(name)
            if (deb := find(name, version)) is None or (name in self._host.withdrawn and name not in have):
                raise Refusal(f"apt finds no {name}.", "Correct that.")
            new[name] = deb.version
            waiting += [other for other in deb.depends.split() if other not in waiting]
        going = [name for name in request.remove if name in have]
        for name in going:
            going += [user for user in have if name in find(user).depends.split() and user not in going]
        changes = [Change(name, have.get(name), version) for name, version in new.items() if have.get(name) != version]
        return [*changes, *(Change(name, have[name], None) for name in going)]

    def download_sizes(self, request, changes):
        return {change.name: 1000 for change in changes if change.new}

    def download(self, request, changes):
        if self._host.mirror_is_down:
            raise Refusal("Could not fetch the packages.", "Run again later.")

    def execute(self, request, changes):
        assert self.held().isdisjoint(change.name for change in changes if change.old), "apt keeps held packages"
        for change in reversed(changes):
            self._host.step()
            self._host.unpack(change.name, change.new)
        self._host.build_modules()

    def fetch(self, versions, directory):
        Path(directory).mkdir(exist_ok=True)
        paths = {row.name: Path(directory, f"{row.name}.deb") for row in self.versions(versions)}
        for name, path in paths.items():
            path.write_text(f"{name} {versions[name]}")
        return {name: str(path) for name, path in paths.items()}

    def requirements(self):
        return {name: [{other} for other in find(name).depends.split()] for name in self._host.read("packages")}

    def mark_dependencies(self, names):
        self._host.update("automatic", dict.fromkeys(names, True))
        return set(names)

    def asked_for(self, names):
        return set(names) - set(self._host.read("automatic"))

    def mark_asked_for(self, names):
        self._host.update("automatic", dict.fromkeys(names))

    def held(self):
        return set(self._host.read("holds"))

    def hold(self, versions):
        self._host.step()
        self._host.update("holds", versions)

    def release(self, names):
        self._host.step()
        self._host.update("holds", dict.fromkeys(names))

    def with_dkms(self, request):
        return request

    def driver_files(self, request):
        return {}

    def new_keys(self):
        return []

    def keep_index(self):
        return False

    def _nothing(self, *_):
        """It has no locks, no keys and no packages that share a file."""

    wait_for_locks = prepare = check_files = forget_keys = _nothing


def _next(name, debs):
    return next(deb for deb in debs if deb.name == name)
