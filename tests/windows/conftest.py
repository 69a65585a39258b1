import importlib
import shutil
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
from ansible.plugins.action import ActionBase

from tests.lab.system import install_tools
from tests.lab.windows import downloads
from tests.lab.windows.simulated import PowerShell, SimulatedHost

ROOT = r"C:\Program Files\NVIDIA GPU Computing Toolkit\CUDA"


class Desktop(SimulatedHost):
    """Runs the real actions, whose calls of modules go to PowerShell for Linux."""

    mirror = None

    def run(self, module, check_mode=False, variables=None, **options):
        plugin = importlib.import_module(f"ansible_collections.gpufleet.nvidia.plugins.action.{module}")
        task = MagicMock(args=options, async_val=0, check_mode=check_mode, diff=True, tags=[])
        shell = SimpleNamespace(tmpdir=None, _IS_WINDOWS=True, join_path=lambda *parts: "\\".join(parts))
        connection = MagicMock(transport="winrm", _shell=shell, become=None)
        action = plugin.ActionModule(task, connection, None, None, SimpleNamespace(template=lambda value: value), None)
        action.desktop, action._display = self, MagicMock()
        action._make_tmp_path, action._find_needle = lambda: r"C:\Windows", lambda folder, path: path
        action._transfer_file = lambda path, target: shutil.copy(path, self.file(target)) and target
        shared = {"inventory_hostname": "desktop", "gpufleet_mirror": self.mirror.url, "gpufleet_windows": True}
        return action.run(task_vars={**shared, **(variables or {})})

    def ok(self, module, **options):
        result = self.run(module, **options)
        assert not result.get("failed"), result["msg"]
        return result

    def refused(self, module, **options):
        """The message, after seeing that nothing has changed."""
        before, result = self.snapshot(), self.run(module, **options)
        assert result.get("failed") and not result["changed"] and " Fix: " in result["msg"], result
        assert self.snapshot() == before
        return result["msg"]

    def facts(self, **options):
        return self.ok("nvidia_gpu_facts", **options)["ansible_facts"]["nvidia_gpu"]

    def plan(self, **variables):
        return self.ok("nvidia_stack_info", from_variables=True, variables=variables)

    def provision(self, **variables):
        """As the roles do it."""
        plan = self.plan(**variables)
        for part, module in (("toolkit", "cuda_toolkit"), ("cudnn", "cudnn_install")):
            for step in plan["steps"][part]:
                assert self.ok(module, planned=step, variables=variables)["changed"]
        return plan

    def files(self, home):
        found = (path.relative_to(self.file(home)) for path in self.file(home).rglob("*") if path.is_file())
        return sorted(str(path) for path in found if path.parts[0] != ".gpufleet")

    def run_installer(self, series):
        """What NVIDIA's installer leaves."""
        home = rf"{ROOT}\v{series}"
        for files in downloads.toolkit_parts(f"{series}.0").values():
            for name, content in files.items():
                self.put(rf"{home}\{name}", content)
        path = rf"{home}\bin;{home}\libnvvp;{self.variables['Path']}"
        self.set_variables(Path=path, CUDA_PATH=home, **{f"CUDA_PATH_V{series.replace('.', '_')}": home})
        return home


@pytest.fixture(scope="session")
def powershell():
    install_tools({"gcc": "gcc"})
    process = PowerShell()
    yield process
    process.close()


@pytest.fixture
def mirror(tmp_path):
    server = downloads.Server(tmp_path / "mirror")
    for release in ("11.8.0", "12.4.0", "12.4.1", "12.9.1", "13.0.2"):
        downloads.publish_toolkit(server.root, release)
    for version, majors in (("8.9.7.29", [11, 12]), ("9.10.2.21", [11, 12]), ("9.28.1.4", [12, 13])):
        downloads.publish_cudnn(server.root, version, majors)
    yield server
    server.close()


@pytest.fixture
def desktop(powershell, mirror, tmp_path, monkeypatch):
    def execute(action, module_name, module_args, task_vars):
        return action.desktop.call(module_name.rpartition(".")[2], module_args, action._task.check_mode)

    monkeypatch.setattr(ActionBase, "_execute_module", execute)
    host = Desktop(powershell, tmp_path / "host")
    host.mirror = mirror
    host.plug(["RTX 4090"], "581.57")
    return host
