"""A Windows host on PowerShell for Linux. The modules are the real ones, and drive C: is a folder."""

from __future__ import annotations

import json
import os
import re
import subprocess
from pathlib import Path
from typing import Any

import ansible

from ..system import HERE, LabError, run, write
from . import hardware, parts

PLUGINS = HERE.parents[1] / "plugins"
VARIABLES = r"SYSTEM\CurrentControlSet\Control\Session Manager\Environment"
PATH = r"%SystemRoot%\system32;%SystemRoot%;C:\工具\my tools;"
_PATHS = ("prefix", "prefixes", "search_paths", "sources", "path", "folders", "before", "after")


class PowerShell:
    """One process for many tests, since its start takes seconds."""

    def __init__(self) -> None:
        script = [HERE / "windows/on_linux/serve.ps1", Path(ansible.__file__).parent, PLUGINS]
        command = [parts.linux_powershell() / "bin/pwsh", "-NoProfile", "-NonInteractive", "-File", *script]
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        pipes: Any = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen(command, encoding="utf-8", env={**environment, **parts.ENVIRONMENT}, **pipes)

    def call(self, request: dict[str, Any]) -> Any:
        assert self._process.stdin and self._process.stdout
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise LabError("PowerShell has ended.")
        return json.loads(line)

    def close(self) -> None:
        self._process.communicate()


class SimulatedHost:
    def __init__(self, powershell: PowerShell, folder: Path) -> None:
        self._powershell, self.folder, self.drive = powershell, folder, folder / "c"
        self.calls: list[dict[str, Any]] = []
        if folder.exists():  # another process has made it
            return
        for name in ("Program Files", "Windows/System32"):
            (self.drive / name).mkdir(parents=True)
        product = {"ProductName": "Windows 10 Pro", "CurrentBuildNumber": "26100"}
        write(folder / "registry.json", json.dumps({r"SOFTWARE\Microsoft\Windows NT\CurrentVersion": product}))
        self.set_variables(Path=PATH, PROCESSOR_ARCHITECTURE="AMD64")
        self.plug([], None)

    def file(self, path: str) -> Path:
        return Path(self._to_linux(path))

    def put(self, path: str, content: str | bytes) -> None:
        write(self.file(path), content, 0o755)

    def plug(self, names: list[str], driver: str | None, percent: int = 0) -> None:
        cards, key = [hardware.CARDS[name] for name in names], rf"{hardware.DISPLAY_CLASS}\0000"
        bound = {"service": "nvlddmkm", "driver_key": key} if driver else {}
        devices = [
            {"ids": " ".join(card.hardware_ids()), "bus": bus, "address": 0, **bound}
            | {"description": card.name if driver else "3D Video Controller"}
            for bus, card in enumerate(cards, 1)
        ]
        audio = {"ids": r"PCI\VEN_10DE&DEV_22BA&CC_040300", "bus": 1, "address": 1, "service": "HDAudBus"}
        write(self.folder / "devices.json", json.dumps([*devices, audio]))
        if driver:
            self.set_values(
                rf"SYSTEM\CurrentControlSet\Control\Class\{key}", DriverVersion=hardware.file_version(driver)
            )
            write(self.folder / "smi.xml", hardware.smi_xml(cards, driver, percent))
            write(self.folder / "run/lab/cuda", hardware.cuda_state(cards, driver))
            self.put(r"C:\Windows\System32\nvidia-smi.exe", '#!/bin/sh\ncat "$LAB_ROOT/smi.xml"\n')

    def add_libcuda(self, driver: str) -> None:
        library = self.drive / f"Windows/System32/libcuda.so.{driver}"  # it checks its own name
        run("gcc", "-shared", "-fPIC", "-o", library, HERE / "packaging/libcuda.c")
        library.with_name("nvcuda.dll").symlink_to(library)

    @property
    def registry(self) -> dict[str, dict[str, str]]:
        return dict(self._converted(json.loads((self.folder / "registry.json").read_text()), self._to_windows))

    @property
    def variables(self) -> dict[str, str]:
        return self.registry[VARIABLES]

    def set_values(self, key: str, **values: str) -> None:
        registry = json.loads((self.folder / "registry.json").read_text())
        registry.setdefault(key, {}).update(self._converted(values, self._to_linux))
        write(self.folder / "registry.json", json.dumps(registry))

    def set_variables(self, **values: str) -> None:
        self.set_values(VARIABLES, **values)

    def snapshot(self) -> dict[str, Any]:
        files = {
            str(path.relative_to(self.drive)): path.is_file() and path.read_bytes() for path in self.drive.rglob("*")
        }
        return {**files, "registry": self.registry}

    def call(self, module: str, arguments: dict[str, Any], check_mode: bool) -> Any:
        self.calls.append({"module": module, **arguments})
        given = {**self._with_linux_paths(arguments), "_ansible_check_mode": check_mode, "_ansible_no_log": True}
        result = self._powershell.call({"host": str(self.folder), "module": module, "arguments": given})
        return self._converted(result, self._to_windows)

    def _with_linux_paths(self, value: Any, is_path: bool = False) -> Any:
        if isinstance(value, dict):
            is_ours = value.get("key") == "ours"  # JSON that only the controller reads
            return {key: self._with_linux_paths(item, key in _PATHS and not is_ours) for key, item in value.items()}
        if isinstance(value, list):
            return [self._with_linux_paths(item, is_path) for item in value]
        return self._to_linux(value) if is_path and isinstance(value, str) else value

    def _converted(self, value: Any, convert: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._converted(item, convert) for key, item in value.items()}
        if isinstance(value, list):
            return [self._converted(item, convert) for item in value]
        return convert(value) if isinstance(value, str) else value

    def _to_linux(self, text: str) -> str:
        return re.sub(r"(?i)\bC:(\\[^;]*)", lambda found: f"{self.drive}{found[1]}".replace("\\", "/"), text)

    def _to_windows(self, text: str) -> str:
        """In a message, a path ends with its sentence."""
        pattern = re.escape(str(self.drive)) + r"((?:(?!\. )[^;\"])*)"
        return re.sub(pattern, lambda found: "C:" + found[1].replace("/", "\\"), text)
