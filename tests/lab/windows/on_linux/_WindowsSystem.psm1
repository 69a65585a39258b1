# Stands in for the product's file of this name. The registry and the devices are JSON files in the folder $global:LabHost.

Function Read-Lab([string]$Name) { ConvertFrom-Json -AsHashtable ([IO.File]::ReadAllText("$global:LabHost/$Name.json")) }

Function Get-MachineValue([string]$Key) {
    $values, $found = @{}, (Read-Lab registry)[$Key]
    foreach ($name in $found.Keys) { $values[$name] = $found[$name] }
    $values
}

Function Set-MachineValue([string]$Key, [string]$Name, $Text) {
    $registry, $values = (Read-Lab registry), (Get-MachineValue $Key)
    if ($null -eq $Text) { $values.Remove($Name) } else { $values[$Name] = $Text }
    if ($values.Count) { $registry[$Key] = $values } else { $registry.Remove($Key) }
    [IO.File]::WriteAllText("$global:LabHost/registry.json", (ConvertTo-Json $registry))
}

Function Send-EnvironmentChange {}

Function Get-PciDevice { Read-Lab devices }

Function Get-SystemFolder { @{ program_files = "$global:LabHost/c/Program Files"; system = "$global:LabHost/c/Windows/System32" } }

Function Protect-Folder([string]$Path) { chmod 750 $Path }

Function Get-FolderAccess([string]$Path) {
    # Administrators, and Users who read. A folder that all may write to has what C:\ hands down to Authenticated Users.
    @{ account = 'S-1-5-32-544'; rights = 0x1F01FF }, @{ account = 'S-1-5-32-545'; rights = 0x1200A9 }
    if ([IO.File]::GetUnixFileMode($Path).HasFlag([IO.UnixFileMode]::OtherWrite)) { @{ account = 'S-1-5-11'; rights = 0x1301BF } }
}
