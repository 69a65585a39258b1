# What the modules for Windows share: refusals, our records, and running a program.

#AnsibleRequires -PowerShell ..module_utils._WindowsSystem

Function Get-RegistryKey {
    @{ ours = 'SOFTWARE\gpufleet'; variables = 'SYSTEM\CurrentControlSet\Control\Session Manager\Environment' }
}

Function Stop-Run {
    param([string]$Cause, [string]$Fix)
    throw (New-Object -TypeName System.ApplicationException -ArgumentList "$Cause Fix: $Fix")
}

Function Get-FailureMessage {
    param($Failure)
    $cause = $Failure.Exception.GetBaseException()
    if ($cause -is [System.ApplicationException]) { return $cause.Message }
    "$($cause.Message) Fix: Connect as an administrator, remove the cause, such as a full disk, and run again."
}

Function Join-Name {
    # Our relative paths have forward slashes. Unlike Join-Path, this needs no drive and reads no wildcards.
    param([string]$Folder, [string]$Relative)
    [IO.Path]::Combine($Folder, $Relative.Replace([char]'/', [IO.Path]::DirectorySeparatorChar))
}

Function Test-StaysInside {
    # Windows also reads drives, streams and device names out of a path, and drops a name's last dots and spaces.
    param([string]$Relative)
    $Relative -notmatch '^(/|$)|[\x00-\x1f\\:*?"<>|]|[. ](/|$)|(^|/)(con|prn|aux|nul|com\d|lpt\d) *([./]|$)'
}

Function ConvertFrom-Stored {
    param([string]$Text, [string]$Name)
    $stored = $null
    try { $stored = ConvertFrom-Json -InputObject $Text } catch { $stored = $null }
    if (-not $stored -or -not $stored.format) { Stop-Run "$Name is damaged." 'Restore it from a backup.' }
    if ($stored.format -ne 1) { Stop-Run "$Name was written by a newer release." 'Update gpufleet.nvidia.' }
    $stored
}

Function Read-Record {
    # The files that we installed in a prefix for `toolkit` or for `cudnn`.
    param([string]$Prefix, [string]$Owner)
    $path = Join-Name $Prefix ".gpufleet/$Owner.json"
    if (-not [IO.File]::Exists($path)) { return $null }
    $record = ConvertFrom-Stored ([IO.File]::ReadAllText($path)) $path
    $names = @($record.files | ForEach-Object { $_.path }) + @($record.folders) + @($record.displaced | ForEach-Object { $_.path; $_.kept_as })
    foreach ($name in $names) {
        if (-not (Test-StaysInside $name)) { Stop-Run "$path is damaged: it names a path outside $Prefix." 'Restore it from a backup.' }
    }
    $record
}

Function Read-PrefixList {
    # The prefixes that we have installed in, and the folders that we made for them.
    $text = (Get-MachineValue (Get-RegistryKey).ours).prefixes
    if (-not $text) { return @{ format = 1; prefixes = @(); folders = @() } }
    $stored = ConvertFrom-Stored $text "The value prefixes of HKLM\$((Get-RegistryKey).ours)"
    @{ format = 1; prefixes = [string[]]$stored.prefixes; folders = [string[]]$stored.folders }
}

Function Get-CudnnVersion {
    param([string]$Header)
    $numbers = foreach ($name in 'MAJOR', 'MINOR', 'PATCHLEVEL') {
        if ($Header -match "#define\s+CUDNN_$name\s+(\d+)") { $Matches[1] }
    }
    if (@($numbers).Count -eq 3) { $numbers -join '.' }
}

Function Read-ProgramHeader {
    # Of a DLL or an exe: its first byte, its CPU, and how long its sections need the file to be.
    param([string]$Path)
    $bytes, $stream = [byte[]]::new(4096), [IO.File]::Open($Path, 'Open', 'Read', 'ReadWrite, Delete')
    try { $null = $stream.Read($bytes, 0, $bytes.Length) } finally { $stream.Dispose() }
    $header, $at = @{ first_byte = $bytes[0]; is_x64 = $false; length = [long]::MaxValue }, [BitConverter]::ToUInt32($bytes, 0x3C)
    if ($at -gt 2048 -or [BitConverter]::ToUInt32($bytes, $at) -ne 0x4550) { return $header }
    $header.is_x64, $header.length = ([BitConverter]::ToUInt16($bytes, $at + 4) -eq 0x8664), 0
    $section = $at + 24 + [BitConverter]::ToUInt16($bytes, $at + 20)
    for ($left = [int][BitConverter]::ToUInt16($bytes, $at + 6); $left -and $section + 40 -le $bytes.Length; $left--) {
        $end = [long][BitConverter]::ToUInt32($bytes, $section + 16) + [BitConverter]::ToUInt32($bytes, $section + 20)
        if ($end -gt $header.length) { $header.length = $end }
        $section += 40
    }
    $header
}

Function Test-Ruined {
    # What a power cut or a full disk leaves of a file that had this size. Nobody means that as an edit.
    param([string]$Path, [long]$Size)
    $length = ([IO.FileInfo]$Path).Length
    if (-not $length -or $Path -notmatch '\.(dll|exe)$') { return $Size -and -not $length }
    $header = Read-ProgramHeader $Path
    $header.first_byte -eq 0 -or ($header.first_byte -eq 0x4D -and $length -lt $Size -and $length -lt $header.length)
}

Function Invoke-Program {
    # `rc` is null where it did not finish in time. Folders go first on its PATH, and Text into GPUFLEET_INPUT.
    param([string]$Path, [string]$Arguments, [double]$Seconds, [string]$Text, [string[]]$Folders)
    $start = New-Object -TypeName System.Diagnostics.ProcessStartInfo -ArgumentList $Path, $Arguments
    $start.UseShellExecute = $false
    $start.CreateNoWindow = $start.RedirectStandardInput = $start.RedirectStandardOutput = $start.RedirectStandardError = $true
    $start.EnvironmentVariables['PATH'] = (@($Folders) + $env:PATH | Where-Object { $_ }) -join [IO.Path]::PathSeparator
    $start.EnvironmentVariables['GPUFLEET_INPUT'] = $Text
    try { $process = [Diagnostics.Process]::Start($start) }
    catch { return @{ rc = -1; stdout = ''; stderr = $_.Exception.GetBaseException().Message } }
    $stdout, $stderr = $process.StandardOutput.ReadToEndAsync(), $process.StandardError.ReadToEndAsync()
    $process.StandardInput.Close()
    $rc = $null
    if ($process.WaitForExit([int]($Seconds * 1000))) { $rc = $process.ExitCode }
    else { try { $process.Kill() } catch { $rc = $null } }  # one that hangs in the driver cannot be ended
    $output = foreach ($reading in $stdout, $stderr) { if ($reading.Wait(5000)) { $reading.Result } else { '' } }
    @{ rc = $rc; stdout = [string]$output[0]; stderr = [string]$output[1] }
}

Export-ModuleMember -Function *
