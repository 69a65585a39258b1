"""Keeps compiled Python under a hash of its source, for the controller and the hosts of a test run.

Python keeps no bytecode for a collection or for a module's payload, so each call would compile the same files again.
"""

import _imp
import builtins
import gc
import marshal
import os
import sys
from importlib._bootstrap_external import MAGIC_NUMBER  # importlib.util would slow down each start of Python


def keep_in(folder):
    compile_anew = builtins.compile

    def compile(source, filename, mode, flags=0, dont_inherit=False, optimize=-1, **more):
        is_import = isinstance(source, bytes) and isinstance(filename, str) and mode == "exec" and dont_inherit
        if not is_import or flags or optimize != -1 or sys.flags.optimize:
            return compile_anew(source, filename, mode, flags, dont_inherit, optimize, **more)
        path = f"{folder}/{_imp.source_hash(0, MAGIC_NUMBER + source).hex()}"
        try:
            with open(path, "rb") as file:
                code = marshal.loads(file.read())
        except OSError:
            code = compile_anew(source, filename, mode, dont_inherit=True, **more)
            if os.access(folder, os.W_OK):
                _save(path, code)
        _imp._fix_co_filename(code, filename)
        return code

    builtins.compile = compile
    gc.set_threshold(200_000)  # Imports make many objects and little garbage.


def _save(path, code):
    draft = f"{path}.{os.urandom(8).hex()}"
    with open(draft, "wb") as file:
        marshal.dump(code, file)
    os.chmod(draft, 0o644)
    os.replace(draft, path)
