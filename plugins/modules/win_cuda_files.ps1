#!powershell
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

#AnsibleRequires -CSharpUtil Ansible.Basic
#AnsibleRequires -PowerShell ..module_utils._WindowsArchive
#AnsibleRequires -PowerShell ..module_utils._WindowsCommon
#AnsibleRequires -PowerShell ..module_utils._WindowsPrefix
#AnsibleRequires -PowerShell ..module_utils._WindowsSystem

$spec = @{
    options = @{
        manifest = @{ type = 'str' }
        jobs = @{ type = 'list'; elements = 'dict'; default = @() }
        settings = @{ type = 'list'; elements = 'dict'; default = @() }
        addresses = @{ type = 'dict'; no_log = $true }
        limits = @{ type = 'dict'; required = $true }
        dry = @{ type = 'bool'; default = $false }
    }
    supports_check_mode = $true
}
$module = [Ansible.Basic.AnsibleModule]::Create($args, $spec)
$params, $limits = $module.Params, $module.Params.limits
$dry = $params.dry -or $module.CheckMode
$module.Result.notes = @()

Function Read-Manifest {
    $reader = {
        param($body)
        $memory = New-Object -TypeName System.IO.MemoryStream
        $null = [ansible_collections.gpufleet.nvidia.plugins.module_utils._WindowsNative.CheckedCopy]::new($body, $memory, $limits.manifest_bytes)
        if ($memory.Length -gt $limits.manifest_bytes) { Stop-Run "$($params.manifest) is too large for a manifest." 'Check gpufleet_mirror.' }
        @{ Size = $memory.Length; Text = [Convert]::ToBase64String($memory.ToArray()) }
    }
    (Receive-File $params.addresses[$params.manifest] $params.manifest $limits.retries $reader).Text
}

Function Get-Archive {
    param($Archive, [string]$Folder)
    if ($Archive.path) { return $Archive.path }
    $download = Join-Name $Folder 'download'
    $limit = if ($Archive.size) { $Archive.size } else { $limits.bytes }
    $reader = {
        param($body)
        $copy = Copy-Stream $body $download $limit
        if ($copy.Size -gt $limit) { Stop-Run "$($Archive.label) is larger than $limit bytes." 'Check its address, or copy it to the mirror again.' }
        $copy
    }
    if (-not (Receive-File $params.addresses[$Archive.label] $Archive.label $limits.retries $reader)) {
        Stop-Run "The server has no $($Archive.label)." 'Check its address, or copy it to the mirror.'
    }
    $download
}

Function Get-Work {
    # Unpacks and checks, and leaves the installed files as they are.
    param($Job)
    Assert-NoLink $Job.prefix '.gpufleet/work/x'
    $null = Get-MissingFolder $Job.prefix
    $record, $files, $folder = (Read-Record $Job.prefix $Job.owner), @{}, ''
    if (-not $dry) { $null = $opened.Add($Job.prefix); $folder = Open-Prefix $Job.prefix }
    if ($dry -and @($Job.archives | Where-Object { -not $_.path })) { $files = $null }
    else {
        foreach ($archive in $Job.archives) {
            $version = Expand-Zip $archive (Get-Archive $archive $folder) $folder $files $limits
            if (-not $Job.record.version) { $Job.record.version = [string]$version }
        }
    }
    @{ Job = $Job; Record = $record; Files = $files; Change = (Get-Change $Job $record $files) }
}

Function Write-Setting {
    foreach ($setting in $params.settings) { Set-MachineValue (Get-RegistryKey)[$setting.key] $setting.name $setting.after }
    if ($params.settings.Count) { Send-EnvironmentChange }
}

Function Assert-AsRead {
    foreach ($setting in $params.settings) {
        if ((Get-MachineValue (Get-RegistryKey)[$setting.key])[$setting.name] -cne $setting.before) {
            Stop-Run "Another program has just changed the machine's $($setting.name)." 'Run again.'
        }
    }
}

$opened, $lock, $failure = (New-Object -TypeName System.Collections.ArrayList), $null, $null
try {
    try {
        if ($params.manifest) { $module.Result.content = Read-Manifest }
        elseif (-not $dry) {
            $mutex = New-Object -TypeName System.Threading.Mutex -ArgumentList $false, 'Global\gpufleet'
            try { if ($mutex.WaitOne([int]$limits.lock_seconds * 1000)) { $lock = $mutex } }
            catch [Threading.AbandonedMutexException] { $lock = $mutex }
            if (-not $lock) { Stop-Run 'Another run of gpufleet.nvidia is changing this host.' 'Wait for it, or raise gpufleet_lock_timeout.' }
        }
        $all = @($params.jobs | ForEach-Object { Get-Work $_ })
        $module.Result.versions = @($all | ForEach-Object { [string]$_.Job.record.version })
        $module.Result.notes += @($all | ForEach-Object { $_.Change.edited } | ForEach-Object { "$_ was changed after its install, and stays." })
        if ($lock) {
            Assert-AsRead
            # Path never leads to a toolkit that is not there.
            $removes = [bool]@($params.jobs | Where-Object { $_.state -eq 'absent' })
            $module.Result.changed = $true
            if ($removes) { Write-Setting }
            foreach ($work in $all) { $module.Result.notes += @(Switch-File @work) }
            if (-not $removes) { Assert-AsRead; Write-Setting }
        }
    }
    finally {
        foreach ($prefix in $opened) { Close-Prefix $prefix }
        if ($lock) { $lock.ReleaseMutex() }
    }
}
catch { $failure = Get-FailureMessage $_ }
if ($failure) { $module.FailJson($failure) }
$module.ExitJson()
