# All that only Windows has: the registry, devices and access lists. The rest also runs on PowerShell for Linux.

#AnsibleRequires -CSharpUtil ..module_utils._WindowsNative

Function Get-MachineValue {
    # The texts of a key below HKEY_LOCAL_MACHINE, as they are stored.
    param([string]$Key)
    $values = @{}
    $opened = [Microsoft.Win32.Registry]::LocalMachine.OpenSubKey($Key)
    if ($opened) {
        foreach ($name in $opened.GetValueNames()) {
            $values[$name] = [string]$opened.GetValue($name, '', 'DoNotExpandEnvironmentNames')
        }
        $opened.Dispose()
    }
    $values
}

Function Set-MachineValue {
    # A value keeps its type, which SetEnvironmentVariable would lose. No text removes the value, and then an empty key.
    param([string]$Key, [string]$Name, $Text)
    $opened = [Microsoft.Win32.Registry]::LocalMachine.CreateSubKey($Key)
    if ($null -eq $Text) {
        $opened.DeleteValue($Name, $false)
    }
    else {
        $kind = if ($Name -eq 'Path') { 'ExpandString' } else { 'String' }
        if ($opened.GetValueNames() -contains $Name) { $kind = $opened.GetValueKind($Name) }
        $opened.SetValue($Name, [string]$Text, [Microsoft.Win32.RegistryValueKind]$kind)
    }
    $isEmpty = $opened.ValueCount + $opened.SubKeyCount -eq 0
    $opened.Dispose()
    if ($isEmpty) { [Microsoft.Win32.Registry]::LocalMachine.DeleteSubKey($Key) }
}

Function Send-EnvironmentChange {
    [ansible_collections.gpufleet.nvidia.plugins.module_utils._WindowsNative.Native]::AnnounceEnvironment()
}

Function Get-PciDevice {
    [ansible_collections.gpufleet.nvidia.plugins.module_utils._WindowsNative.Native]::PciDevices()
}

Function Get-SystemFolder {
    @{ program_files = [Environment]::GetFolderPath('ProgramFiles'); system = [Environment]::SystemDirectory }
}

Function Get-FolderAccess {
    # What each account other than this one is allowed there. The owner can allow itself everything.
    param([string]$Path)
    $list, $sid = (Get-Acl -LiteralPath $Path), [Security.Principal.SecurityIdentifier]
    $rows = @(@{ account = $list.GetOwner($sid).Value; rights = -1 })
    foreach ($rule in $list.GetAccessRules($true, $true, $sid)) {
        if ($rule.AccessControlType -eq 'Allow') { $rows += @{ account = $rule.IdentityReference.Value; rights = $rule.FileSystemRights.value__ } }
    }
    $rows | Where-Object { $_.account -ne [Security.Principal.WindowsIdentity]::GetCurrent().User.Value }
}

Function Protect-Folder {
    # Every user may write in a new folder below C:\, and this one goes on the machine's Path.
    param([string]$Path)
    $list = New-Object -TypeName System.Security.AccessControl.DirectorySecurity
    $list.SetSecurityDescriptorSddlForm('D:P(A;OICI;FA;;;BA)(A;OICI;FA;;;SY)(A;OICI;0x1200a9;;;BU)', 'Access')
    $folder = New-Object -TypeName System.IO.DirectoryInfo -ArgumentList $Path
    if ($PSVersionTable.PSEdition -eq 'Core') { ('System.IO.FileSystemAclExtensions' -as [type])::SetAccessControl($folder, $list) }
    else { $folder.SetAccessControl($list) }
}

Export-ModuleMember -Function *
