"""No Windows PowerShell runs here. So the parser and the compiler hold our code to its syntax and its .NET."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.lab.system import run
from tests.lab.windows import parts
from tests.lab.windows.simulated import PLUGINS

OURS = [path for pattern in ("*.ps1", "*.psm1", "*.cs") for path in sorted(PLUGINS.rglob(pattern))]
TOO_NEW = {
    "ternary.ps1": "$a ? 1 : 2",
    "coalesce.ps1": "$a ?? 1",
    "chain.ps1": "Start-Sleep -Seconds 1 && Start-Sleep -Seconds 1",
    "escape.ps1": '"`u{263A}"',
    "variable.ps1": "$IsWindows",
    "parameter.ps1": "ConvertFrom-Json -InputObject $a -AsHashtable",
    "command.ps1": "Join-String",
    "type.ps1": "New-Object -TypeName System.Text.Json.JsonSerializerOptions",
    "static.ps1": "[IO.Path]::GetRelativePath($a, $b)",
    "overload.ps1": "[IO.File]::Move($a, $b, $true)",
    "method.ps1": "$process.Kill($true)",
    "letters.ps1": "'张'",
    "inline.ps1": "'using System; class A { int B => 1; }'",
    "interpolation.cs": 'class A { public string B = $"{1}"; }',
    "span.cs": "class A { public string B = System.Convert.ToHexString(new byte[1]); }",
}


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scripts")
    for path in OURS:
        shutil.copy(path, folder)
    for name, text in TOO_NEW.items():
        (folder / name).write_text(text)
    script = [Path(__file__).with_name("check_for_5_1.ps1"), parts.dotnet_framework(), folder]
    pwsh = parts.linux_powershell() / "bin/pwsh"
    return json.loads(run(pwsh, "-NoProfile", "-File", *script, env={**os.environ, **parts.ENVIRONMENT}).stdout)


@pytest.mark.parametrize("name", [path.name for path in OURS])
def test_ours_need_nothing_newer(found, name):
    assert found[name] == []


@pytest.mark.parametrize("name", TOO_NEW)
def test_what_is_newer_is_seen(found, name):
    assert found[name]
