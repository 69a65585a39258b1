# Runs the collection's PowerShell modules without Ansible: a line of JSON in, and a line out.
param([string]$Ansible, [string]$Plugins)

$ErrorActionPreference = 'Stop'
[Console]::InputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false)
Import-Module "$Ansible/module_utils/powershell/Ansible.ModuleUtils.AddType.psm1"
Add-CSharpType -References (Get-Content -Raw "$Ansible/module_utils/csharp/Ansible.Basic.cs", "$Plugins/module_utils/_WindowsNative.cs")
$utilities = @(Get-Item "$Plugins/module_utils/*.psm1" | Where-Object Name -ne '_WindowsSystem.psm1') + "$PSScriptRoot/_WindowsSystem.psm1"
$utilities | ForEach-Object { Import-Module "$_" -WarningAction SilentlyContinue }
[Ansible.Basic.AnsibleModule]::Exit = { param([int]$Status) exit $Status }

while ($line = [Console]::In.ReadLine()) {
    $request = ConvertFrom-Json -AsHashtable -DateKind String $line
    $global:LabHost, $global:complex_args = $request.host, $request.arguments
    $env:LAB_ROOT, $env:LD_LIBRARY_PATH = $request.host, "$($request.host)/c/Windows/System32"
    try { $null = & "$Plugins/modules/$($request.module).ps1" }
    catch { [Console]::WriteLine((ConvertTo-Json -Compress @{ failed = $true; msg = "$_ $($_.ScriptStackTrace)" })) }
}
