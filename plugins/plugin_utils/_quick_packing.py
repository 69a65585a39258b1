"""Spares Ansible work in vain when it packs a module. The payload stays the same, file for file.

It looks up every imported name on disk as if it were a module, and collects garbage while it parses each file.
"""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from ansible.executor import module_common
from ansible.plugins.action import ActionBase

_PLUGINS = tuple(__name__.split(".")[:4])


@cache
def _is_our_file(name: tuple[str, ...]) -> bool:
    return name[:4] == _PLUGINS and Path(__file__).parents[1].joinpath(*name[4:]).with_suffix(".py").is_file()


@contextmanager
def quick_packing() -> Iterator[None]:
    # Not Ansible's public interface: where it has changed, packing goes on at its usual speed.
    finder: Any = getattr(module_common, "ModuleDepFinder", type("Unused", (), {}))
    find_imports, collected = finder.__init__, gc.isenabled()

    def find_files(self: Any, *args: Any, **kwargs: Any) -> None:
        find_imports(self, *args, **kwargs)
        if isinstance(names := getattr(self, "submodules", None), set):
            self.submodules = {name[:-1] if _is_our_file(name[:-1]) else name for name in names}

    finder.__init__ = find_files
    gc.disable()
    try:
        yield
    finally:
        finder.__init__ = find_imports
        if collected:
            gc.enable()


class QuickPacking(ActionBase):
    def _execute_module(self, *args: Any, **kwargs: Any) -> Any:
        with quick_packing():
            return super()._execute_module(*args, **kwargs)
