"""Questions to dnf's library, which can try a module stream without enabling it, and answers in data.

This file's text runs under dnf's own interpreter, which is Python 3.6 on EL8: it imports nothing of ours, and
uses no newer syntax. It reads a question from standard input, and writes the answer where that says.
"""

import io
import json
import logging
import os
import re
import shutil
import sys
from typing import Any, Dict, List

# All that any dnf 4 may ask a repository for.
_METADATA = ("primary", "filelists", "modules", "updateinfo", "prestodelta", "group", "group_gz")


def _identity(package: Any) -> str:
    # Headers of several kernels coexist under one name.
    if re.fullmatch(r"kernel.*-devel", package.name):
        return f"{package.name}-{package.evr}"
    return str(package.name)


def _open(question: Dict[str, Any]) -> Any:
    import dnf

    base = dnf.Base()
    base.conf.read()
    base.conf.substitutions.update_from_etc("/")
    base.conf.install_weak_deps = False
    base.conf.clean_requirements_on_remove = False
    base.conf.best = False
    base.conf.installonly_limit = 0  # or a new kernel would push out the oldest
    base.conf.exit_on_lock = True
    if "reposdir" not in question:
        base.fill_sack(load_system_repo=True, load_available_repos=False)
        return base
    base.conf.reposdir = question["reposdir"]
    root = question.get("empty_root")
    if root:
        base.conf.installroot, base.conf.cachedir, base.conf.persistdir = root, f"{root}/cache", f"{root}/lib"
        base.conf.module_platform_id = question["platform"]
    base.conf.zchunk = question.get("zchunk", base.conf.zchunk)
    base.init_plugins(disabled_glob=question["without_plugins"])
    base.pre_configure_plugins()
    base.read_all_repos()
    for pattern, option, value in question["repo_options"]:
        for repo in base.repos.get_matching(pattern):
            if option == "enabled":
                repo.enable() if value == "1" else repo.disable()
            else:
                setattr(repo, option, value)
    for repo in base.repos.iter_enabled() if root else ():
        for kind in _METADATA:
            repo.add_metadata_type_to_download(kind)
    base.configure_plugins()
    base.fill_sack(load_system_repo=not root)
    return base


def _index(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    from dnf.module.module_base import ModuleBase

    names = re.compile(question["names"])
    packages = sorted((row for row in base.sack.query().available() if names.search(row.name)), reverse=True)
    return {
        "packages": [[package.name, package.evr, package.reponame] for package in packages if package.arch != "src"],
        "streams": sorted({module.getStream() for module in ModuleBase(base).get_modules(question["module"])[0]}),
    }


def _builds(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    builds = []
    for package in sorted(base.sack.query().available().filter(name__glob="*" + question["suffix"]), reverse=True):
        needs = (re.fullmatch(r"([^\s(]+)\S* >?= (\S+)", str(wanted)) for wanted in package.requires)
        if package.arch != "src":
            builds.append([package.name, package.evr, {found.group(1): found.group(2) for found in needs if found}])
    return {"builds": builds}


def _download(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    package = max(base.sack.query().available().filter(name=question["name"]))
    package.repo.pkgdir = question["directory"]
    base.download_packages([package])
    return {"path": package.localPkg(), "version": package.evr}


def _fetch(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    wanted, folder = question["versions"], question["directory"]
    available = base.sack.query().available().filter(arch=[base.conf.basearch, "noarch"])
    packages = {
        name: package
        for package in available.filter(evr=list(wanted.values()))
        for name in (package.name, _identity(package))
        if wanted.get(name) == package.evr
    }
    for package in packages.values():
        package.repo.pkgdir = folder
    base.download_packages(list(packages.values()))
    files = []
    for name, package in packages.items():
        path = package.localPkg()  # a repository on a file system is used in place
        path = path if path.startswith(folder) else shutil.copy(path, folder)
        files.append([name, path, package.repo.repo_gpgcheck])
    return {"files": files}


def _row(package: Any) -> List[Any]:
    algorithm, checksum = package.returnIdSum()
    place = [package.reponame, package.location, package.remote_location() or ""]
    metadata = os.path.dirname(package.repo.get_metadata_path("primary"))
    return [str(package), package.name, *place, algorithm, checksum, package.downloadsize, metadata]


def _locate(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    names = set(question["names"])
    native = (base.conf.basearch, "noarch")
    available = base.sack.query().available()
    found = {
        package
        for package in available
        if str(package) in names or (f"{package.name}-{package.evr}" in names and package.arch in native)
    }
    builds = {(package.sourcerpm, package.evr) for package in found}
    along = available.filter(name=question["along"], arch=list(native))
    found.update(package for package in along if (package.sourcerpm, package.evr) in builds)
    return {"packages": sorted(map(_row, found))}


def _enable(base: Any, stream: str) -> None:
    import dnf
    from dnf.module.module_base import ModuleBase
    from libdnf.module import ModulePackageContainer

    try:
        ModuleBase(base).enable([stream])
    except dnf.exceptions.MarkingErrors as error:
        # `dnf module enable` too goes on where only the default streams of other modules clash.
        kind = error.module_depsolv_errors and error.module_depsolv_errors[1]
        is_harmless = kind == ModulePackageContainer.ModuleErrorType_ERROR_IN_DEFAULTS
        if error.no_match_group_specs or error.error_group_specs or not is_harmless:
            raise


def _simulate(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    if question["stream"]:
        _enable(base, question["stream"])
    pins = question["pins"]
    pinned = base.sack.query().available().filter(name=list(pins))
    base.sack.add_excludes(pinned.filter(pkg=[package for package in pinned if package.evr != pins[package.name]]))
    for name, version in question["install"].items():
        base.install(f"{name}-{version}" if version else name, strict=True)
    for name in question["remove"]:
        base.remove(name)
    for package in base.sack.query().installed().filter(name=question["upgrade"]):
        base.upgrade(package.name)
    base.resolve(allow_erasing=True)
    arriving, leaving = base.transaction.install_set, base.transaction.remove_set
    going = {_identity(package): package.evr for package in leaving}
    changes = [[_identity(package), going.pop(_identity(package), None), package.evr] for package in sorted(arriving)]
    return {
        "changes": changes + [[name, version, None] for name, version in sorted(going.items())],
        "arriving": sorted(map(_row, arriving)),
        "growth": sum(package.installsize for package in arriving) - sum(package.installsize for package in leaving),
    }


def _requirements(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    installed = base.sack.query().installed()
    providers: Dict[str, List[str]] = {}
    requirements: Dict[str, List[List[str]]] = {}
    for package in installed:
        needs = requirements.setdefault(_identity(package), [])
        for wanted in package.requires:
            if str(wanted) not in providers:
                found = installed.filter(file=str(wanted)) if str(wanted).startswith("/") else []
                providers[str(wanted)] = [_identity(other) for other in (*found, *installed.filter(provides=wanted))]
            needs.append(providers[str(wanted)])
        # Taking EPEL away would end the updates of whatever else came from it.
        found_in = re.fullmatch(r"epel|ol([0-9]+)\w*_developer_EPEL", base.history.repo(package) or "")
        if found_in:
            needs.append([f"oracle-epel-release-el{found_in.group(1)}" if found_in.group(1) else "epel-release"])
    return {"requirements": requirements}


def _asked_for(base: Any, question: Dict[str, Any]) -> Dict[str, Any]:
    installed = base.sack.query().installed().filter(name=question["names"])
    return {"names": [package.name for package in installed if base.history.user_installed(package)]}


def main() -> None:
    import dnf

    question = json.load(sys.stdin)
    handlers = {
        "index": _index,
        "builds": _builds,
        "download": _download,
        "fetch": _fetch,
        "locate": _locate,
        "simulate": _simulate,
        "requirements": _requirements,
        "asked_for": _asked_for,
    }
    # Why a download failed, such as its HTTP status, is only logged.
    log = io.StringIO()
    listener = logging.StreamHandler(log)
    listener.setLevel(logging.WARNING)
    logging.getLogger("dnf").addHandler(listener)
    try:
        answer = handlers[question["ask"]](_open(question), question)
    except dnf.exceptions.LockError as error:
        answer = {"failure": "lock", "message": str(error)}
    except (dnf.exceptions.RepoError, dnf.exceptions.DownloadError) as error:
        answer = {"failure": "network", "message": log.getvalue()[-1000:] + str(error)}
    except dnf.exceptions.Error as error:
        answer = {"failure": "other", "message": str(error)}
    with open(question["answer"], "w") as file:
        json.dump(answer, file)


if __name__ == "__main__":
    main()
