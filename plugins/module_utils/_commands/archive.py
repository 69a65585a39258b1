"""Packs a command's code, as this run has it, into a zip file that Python imports from."""

from __future__ import annotations

import hashlib
import inspect
import io
import marshal
import re
from collections.abc import Mapping
from importlib import import_module
from importlib.util import MAGIC_NUMBER, resolve_name, source_hash
from pathlib import PurePath
from types import ModuleType
from zipfile import ZipFile, ZipInfo

from . import methods

PACKAGE = "gpufleet"  # the name of module_utils in the archive
_MODULE_UTILS = __name__.rsplit(".", 2)[0]
_IMPORT = re.compile(r"^ *from (\.[\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
_UNCHECKED = b"\1\0\0\0"  # in the header of compiled code: do not compare it with its source
_METHODS = f"{PACKAGE}/methods.bin"
# The package's own file, which runs before any other.
_START = f"""\
import gc
from {PACKAGE}._commands.methods import use_methods

gc.disable()  # the process lives for a moment
use_methods(__loader__.get_data("{_METHODS}"))
"""


def sources_of(start: ModuleType) -> dict[str, str]:
    """The module and all of ours that it may import, by their paths in the archive."""
    sources: dict[str, str] = {}
    waiting = [start, methods]
    while waiting:
        module = waiting.pop()
        stem = PurePath(module.__name__.replace(_MODULE_UTILS, PACKAGE).replace(".", "/"))
        if f"{stem}.py" in sources or hasattr(module, "__path__"):
            continue
        sources.update({f"{folder}/__init__.py": "" for folder in stem.parents if folder.name})
        sources[f"{stem}.py"] = source = inspect.getsource(module)
        for origin, names in _IMPORT.findall(source):
            imported = import_module(resolve_name(origin, module.__package__))
            is_package = hasattr(imported, "__path__")
            children = re.findall(r"(\w+)(?: as \w+)?", names) if is_package else ()
            waiting += [imported, *(import_module(f"{imported.__name__}.{name}") for name in children)]
    return dict(sorted({**sources, f"{PACKAGE}/__init__.py": _START}.items()))


def fingerprint(sources: Mapping[str, str]) -> bytes:
    """An archive ends with it. Its other bytes cannot be compared, as compiled code differs from run to run."""
    return hashlib.sha256(MAGIC_NUMBER + repr(sources).encode()).hexdigest().encode()


def pack(sources: Mapping[str, str]) -> bytes:
    """Compiling would take longer than the check. Another release of Python falls back on the sources."""
    content = io.BytesIO()
    names = (path.removesuffix(".py").replace("/", ".").replace(PACKAGE, _MODULE_UTILS, 1) for path in sources)
    with ZipFile(content, "w") as archive:
        archive.comment = fingerprint(sources)
        archive.writestr(ZipInfo(_METHODS), methods.compile_methods(zip(names, sources.values())))
        for path, source in sources.items():
            code = marshal.dumps(compile(source, path, "exec", dont_inherit=True))
            archive.writestr(ZipInfo(path), source)
            archive.writestr(ZipInfo(f"{path}c"), MAGIC_NUMBER + _UNCHECKED + source_hash(source.encode()) + code)
    return content.getvalue()
