"""A program that loads Ansible once and forks for each command, as loading takes most of a short command's time.

Each line of its input is a command, in JSON. It answers with a line that holds the exit status.
"""

import gc
import json
import os
import shutil
import signal
import sys
import tempfile

from ansible import cli, constants
from ansible.cli import adhoc, playbook
from ansible.plugins import loader

PROGRAMS = {"ansible": adhoc.main, "ansible-playbook": playbook.main}
USUAL_PLUGINS = {
    loader.inventory_loader: ("host_list", "script", "auto", "yaml"),
    loader.connection_loader: ("ssh", "local"),
    loader.shell_loader: ("sh",),
    loader.become_loader: ("sudo",),
    loader.callback_loader: ("default", "minimal"),
    loader.strategy_loader: ("linear",),
}


def load():
    loader.init_plugin_loader()
    cli.init_plugin_loader = lambda *paths: None  # A second call would warn.
    for kind, names in USUAL_PLUGINS.items():
        for name in names:
            kind.get(name, class_only=True)
    gc.freeze()


def become(argv, cwd, log, timeout):
    os.chdir(cwd)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(log, os.O_WRONLY | os.O_APPEND), 1)
    os.dup2(1, 2)
    signal.alarm(timeout)
    sys.argv[:] = argv
    try:
        PROGRAMS[os.path.basename(argv[0])]()
    except SystemExit as end:
        sys.stdout.flush()
        sys.stderr.flush()
        os._exit(end.code or 0)


def serve():
    for line in sys.stdin:
        constants.DEFAULT_LOCAL_TMP = tempfile.mkdtemp(prefix="ansible-local-")  # Each command has its own.
        if not (child := os.fork()):
            become(**json.loads(line))
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        shutil.rmtree(constants.DEFAULT_LOCAL_TMP)
        print(status, flush=True)


if __name__ == "__main__":
    load()
    serve()
