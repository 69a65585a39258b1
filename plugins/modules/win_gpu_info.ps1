#!powershell
# GNU General Public License v3.0+ (see LICENSE or https://www.gnu.org/licenses/gpl-3.0.txt)

#AnsibleRequires -CSharpUtil Ansible.Basic
#AnsibleRequires -PowerShell ..module_utils._WindowsCommon
#AnsibleRequires -PowerShell ..module_utils._WindowsSystem

$spec = @{
    options = @{
        prefixes = @{ type = 'list'; elements = 'str'; default = @() }
        search_paths = @{ type = 'list'; elements = 'str'; default = @() }
        sources = @{ type = 'list'; elements = 'str'; default = @() }
        smi_seconds = @{ type = 'float'; default = 0 }
    }
    supports_check_mode = $true
}
$module = [Ansible.Basic.AnsibleModule]::Create($args, $spec)
$params, $result = $module.Params, $module.Result

Function Read-Text {
    param([string]$Folder, [string]$Name)
    $file = [IO.FileInfo](Join-Name $Folder $Name)
    if ($file.Exists -and $file.Length -lt 4MB) { [IO.File]::ReadAllText($file.FullName) } else { '' }
}

Function Get-Folder {
    # This one and those below it.
    param([string]$Path, [int]$Depth)
    if (-not [IO.Directory]::Exists($Path)) { return }
    $Path
    if ($Depth) { Get-ChildItem -LiteralPath $Path -Directory -ErrorAction SilentlyContinue | ForEach-Object { Get-Folder $_.FullName ($Depth - 1) } }
}

Function Test-File {
    param([string[]]$Folders, [string]$Name)
    [bool]@($Folders | Where-Object { $_ -and $_ -notmatch '["<>|]' -and [IO.File]::Exists((Join-Name $_ $Name)) })
}

Function Test-Zlib {
    # Windows takes the first that it finds, and fails on one for 32 bits.
    param([string[]]$Folders)
    $folder = @($Folders | Where-Object { Test-File $_ 'zlibwapi.dll' })[0]
    if ($folder) { (Read-ProgramHeader (Join-Name $folder 'zlibwapi.dll')).is_x64 } else { $false }
}

Function Get-Cudnn {
    param([string]$Folder, [string]$Include)
    if (-not [IO.Directory]::Exists($Folder)) { return }
    $version = Get-CudnnVersion ((Read-Text $Include 'cudnn_version.h') + (Read-Text $Include 'cudnn.h'))
    foreach ($library in [IO.Directory]::GetFiles($Folder, 'cudnn64_*.dll')) {
        @{
            folder = $Folder
            library = [IO.Path]::GetFileName($library)
            header_version = $version
            has_zlib = Test-Zlib (@($Folder, $folders.system) + $path)
            parts = @([IO.Directory]::GetFiles($Folder, 'cudnn_*.dll') | ForEach-Object { [IO.Path]::GetFileName($_) })
        }
    }
}

Function Get-Installed {
    param([string]$Prefix, [string]$Owner)
    $record = Read-Record $Prefix $Owner
    if (-not $record) { return }
    $missing = foreach ($file in $record.files) {
        $found = [IO.FileInfo](Join-Name $Prefix $file.path)
        if (-not $found.Exists -or (Test-Ruined $found.FullName $file.size)) { $file.path }
    }
    $installed = @{ missing = @($missing); components = [string[]]$record.components }
    foreach ($name in 'complete', 'version', 'cuda_major', 'source') { $installed[$name] = $record.$name }
    $installed
}

Function Get-Prefix {
    param([string]$Prefix)
    @{
        path = $Prefix
        has_nvcc = Test-File $Prefix 'bin/nvcc.exe'
        has_zlib = Test-Zlib (@((Join-Name $Prefix 'bin'), $folders.system) + $path)
        access = @(if ($params.prefixes -contains $Prefix) { Get-FolderAccess $Prefix })
        version_json = Read-Text $Prefix 'version.json'
        version_text = Read-Text $Prefix 'version.txt'
        header_version = [regex]::Match((Read-Text $Prefix 'include/cuda.h'), '#define CUDA_VERSION\s+(\d+)').Groups[1].Value
        demos = @('deviceQuery', 'bandwidthTest' | Where-Object { Test-File $Prefix "extras/demo_suite/$_.exe" })
        copies = @('bin', 'bin/x64' | ForEach-Object { Get-Cudnn (Join-Name $Prefix $_) (Join-Name $Prefix 'include') })
        toolkit = Get-Installed $Prefix 'toolkit'
        cudnn = Get-Installed $Prefix 'cudnn'
    }
}

$failure = $null
try {
    $folders, $variables, $list = (Get-SystemFolder), (Get-MachineValue (Get-RegistryKey).variables), (Read-PrefixList)
    $path = @([Environment]::ExpandEnvironmentVariables([string]$variables.Path).Split(';') | ForEach-Object { $_.Trim().Trim('"') })
    $windows = Get-MachineValue 'SOFTWARE\Microsoft\Windows NT\CurrentVersion'
    $result.system = @{ product = $windows.ProductName; build = $windows.CurrentBuildNumber; architecture = $variables.PROCESSOR_ARCHITECTURE }
    $result.program_files = $folders.program_files
    $result.has_zlib = Test-Zlib (@($folders.system) + $path)
    $result.system_folder = $folders.system
    $result.listed_prefixes = @($list.prefixes)
    $result.environment = (Get-MachineValue (Get-RegistryKey).ours).environment
    $result.variables = @{}
    foreach ($name in $variables.get_Keys() -match '^(Path|CUDA_PATH\w*)$') { $result.variables[$name] = $variables[$name] }

    $result.devices = @(Get-PciDevice | Where-Object { $_.ids -match 'CC_(03|12)' })
    foreach ($device in $result.devices | Where-Object { $_.driver_key }) {
        $device.driver_version = (Get-MachineValue "SYSTEM\CurrentControlSet\Control\Class\$($device.driver_key)").DriverVersion
    }
    $smi = @($folders.system, (Join-Name $folders.program_files 'NVIDIA Corporation/NVSMI') | Where-Object { Test-File $_ 'nvidia-smi.exe' })
    $result.smi = $null
    if ($smi -and $params.smi_seconds) { $result.smi = Invoke-Program (Join-Name $smi[0] 'nvidia-smi.exe') '-q -x' $params.smi_seconds }

    $named = $result.variables.get_Keys() | Where-Object { $_ -ne 'Path' } | ForEach-Object { [Environment]::ExpandEnvironmentVariables($variables[$_]) }
    $searched = @(Get-Folder (Join-Name $folders.program_files 'NVIDIA GPU Computing Toolkit/CUDA') 1) +
    @($params.search_paths | ForEach-Object { Get-Folder $_ 3 }) + @($path -match '[\\/]bin[\\/]?$' -replace '[\\/]bin[\\/]?$')
    $prefixes = @($searched | Where-Object { Test-File $_ 'bin/nvcc.exe' }) + @($list.prefixes) + @($named) + @($params.prefixes)
    $result.prefixes = @($prefixes | Where-Object { [IO.Directory]::Exists($_) } | ForEach-Object { [IO.Path]::GetFullPath($_).TrimEnd([char[]]'\/') } |
            Sort-Object -Unique | ForEach-Object { Get-Prefix $_ })
    # NVIDIA's installer of cuDNN 9 has bin\<CUDA> and include\<CUDA>, and lately x64 below bin's.
    $result.copies = @(Get-Folder (Join-Name $folders.program_files 'NVIDIA/CUDNN') 4 |
            ForEach-Object { Get-Cudnn $_ ($_ -replace '(?<=[\\/])bin([\\/][\d.]+)?([\\/]x64)?$', 'include$1') })
    $result.sources = @($params.sources | ForEach-Object {
            $file = [IO.FileInfo]$_
            if ($file.Exists) { "$($file.Length)-$($file.LastWriteTimeUtc.Ticks)" } else { '' }
        })
}
catch { $failure = Get-FailureMessage $_ }
if ($failure) { $module.FailJson($failure) }
$module.ExitJson()
