# Puts our files into a prefix and takes them out. A file is ours while it has the hash in our record.

#AnsibleRequires -PowerShell ..module_utils._WindowsArchive
#AnsibleRequires -PowerShell ..module_utils._WindowsCommon
#AnsibleRequires -PowerShell ..module_utils._WindowsSystem

Function Get-MissingFolder {
    # The outermost first.
    param([string]$Path)
    if ([IO.Directory]::Exists($Path)) { return }
    $parent = [IO.Path]::GetDirectoryName($Path)
    if (-not $parent) { Stop-Run "This host has no $Path." 'Give a prefix on one of its drives.' }
    Get-MissingFolder $parent
    $Path
}

Function Remove-EmptyFolder {
    param([string[]]$Paths)
    foreach ($path in $Paths | Sort-Object -Property Length -Descending) {
        if ([IO.Directory]::Exists($path) -and -not [IO.Directory]::GetFileSystemEntries($path)) { [IO.Directory]::Delete($path) }
    }
}

Function Write-PrefixList {
    param([string[]]$Prefixes, [string[]]$Folders)
    $text = $null
    if ($Prefixes) {
        $list = @{ format = 1; prefixes = [string[]]@($Prefixes | Sort-Object -Unique); folders = [string[]]@($Folders | Where-Object { $_ }) }
        $text = ConvertTo-Json -InputObject $list -Compress
    }
    Set-MachineValue (Get-RegistryKey).ours 'prefixes' $text
}

Function Assert-NoLink {
    # A junction below the prefix would lead our files out of it.
    param([string]$Prefix, [string[]]$Names)
    $seen = @{}
    foreach ($name in $Names) {
        while (($name = $name -replace '/?[^/]+$') -and -not $seen.ContainsKey($name)) {
            $seen[$name] = $path = Join-Name $Prefix $name
            if ([IO.Directory]::Exists($path) -and [IO.File]::GetAttributes($path).HasFlag([IO.FileAttributes]::ReparsePoint)) {
                Stop-Run "$path is a link, which may lead outside $Prefix." 'Make it a folder, or give another prefix.'
            }
        }
    }
}

Function Assert-NotInUse {
    param([string]$Path)
    try { [IO.File]::Open($Path, 'Open', 'ReadWrite', 'None').Dispose() }
    catch {
        if ($_.Exception.GetBaseException() -isnot [IO.IOException]) { throw }
        Stop-Run "$Path is in use." "Close the program that has it, which ``tasklist /m $([IO.Path]::GetFileName($Path))`` names, and run again."
    }
}

Function Open-Prefix {
    # Gives the folder to unpack in. It is in the prefix, so that files get the prefix's access list and can be renamed.
    param([string]$Prefix)
    $list, $missing = (Read-PrefixList), @(Get-MissingFolder $Prefix)
    Write-PrefixList (@($list.prefixes) + $Prefix) (@($list.folders) + $missing)
    $isProtected = $Prefix.StartsWith((Join-Name (Get-SystemFolder).program_files 'x').TrimEnd('x'), 'OrdinalIgnoreCase')
    if ($missing -and -not $isProtected) { Protect-Folder ([IO.Directory]::CreateDirectory($missing[0]).FullName) }
    $work = Join-Name $Prefix '.gpufleet/work'
    if ([IO.Directory]::Exists($work)) { [IO.Directory]::Delete($work, $true) }
    [IO.Directory]::CreateDirectory($work).FullName
}

Function Close-Prefix {
    param([string]$Prefix)
    $own = Join-Name $Prefix '.gpufleet'
    if ([IO.Directory]::Exists((Join-Name $own 'work'))) { [IO.Directory]::Delete((Join-Name $own 'work'), $true) }
    Remove-EmptyFolder $own
    if ([IO.Directory]::Exists($own) -and [IO.Directory]::GetFiles($own, '*.json')) { return }
    $list = Read-PrefixList
    Remove-EmptyFolder $list.folders
    Write-PrefixList @($list.prefixes | Where-Object { $_ -ne $Prefix }) @($list.folders | Where-Object { [IO.Directory]::Exists($_) })
}

Function Get-Change {
    # What has to move so that the prefix has Files, which is null where a dry run cannot know them. Refuses a conflict.
    param($Job, $Record, $Files)
    $prefix, $recorded, $isKnown = $Job.prefix, @{}, ($null -ne $Files)
    if (-not $isKnown) { $Files = @{} }
    foreach ($file in $Record.files) { $recorded[$file.path] += @($file) }
    $rivals = foreach ($folder in $Job.rival_folders) {
        if (-not [IO.Directory]::Exists((Join-Name $prefix $folder))) { continue }
        [IO.Directory]::GetFiles((Join-Name $prefix $folder)) | ForEach-Object { "$folder/$([IO.Path]::GetFileName($_))" } |
            Where-Object { $_ -match $Job.rival_pattern }
    }
    $names = @(@($recorded.get_Keys()) + @($Files.get_Keys()) + @($rivals) | Where-Object { $_ } | Sort-Object -Unique)
    Assert-NoLink $prefix ($names + @($Record.displaced | ForEach-Object { $_.path }))
    $isSameRelease = $Record -and $Job.state -eq 'present' -and $Record.version -eq $Job.record.version
    $change = @{}
    foreach ($kind in 'remove', 'displace', 'add', 'files', 'edited') { $change[$kind] = New-Object -TypeName System.Collections.ArrayList }
    foreach ($name in $names) {
        $path, $new, $isRecorded = (Join-Name $prefix $name), $Files[$name], $recorded.ContainsKey($name)
        $entry = @{ path = $name; sha256 = $new.sha256; size = $new.size }
        if ([IO.File]::Exists($path)) {
            $hash = Get-Sha256 $path
            $isOurs = $isRecorded -and ($recorded[$name].sha256 -contains $hash -or (Test-Ruined $path $recorded[$name][0].size))
            if ($hash -eq $new.sha256 -or ($isOurs -and $isSameRelease -and -not $isKnown)) {
                if ($isRecorded) { $null = $change.files.Add($entry) }
                continue
            }
            $isInTheWay = $new -or $rivals -contains $name
            if ($isOurs) { $null = $change.remove.Add($name) }
            elseif ($isInTheWay -and $Job.replace) { $null = $change.displace.Add($name) }
            elseif ($isInTheWay -and -not ($isRecorded -and $isSameRelease)) {
                Stop-Run "$path is in the way, and is not as gpufleet.nvidia installed it." $Job.conflict_fix
            }
            else {
                $null = $change.edited.Add($path)
                if ($new) { $null = $change.files.Add($entry) }
                continue
            }
            Assert-NotInUse $path
        }
        if ($new) { $null = $change.add.Add($name), $change.files.Add($entry) }
    }
    $change
}

Function Write-Record {
    param([string]$Path, $Record)
    $draft = Join-Name ([IO.Path]::GetDirectoryName($Path)) 'work/record'
    [IO.File]::WriteAllText($draft, (ConvertTo-Json -InputObject $Record -Depth 4 -Compress))
    if ([IO.File]::Exists($Path)) { [IO.File]::Replace($draft, $Path, [NullString]::Value) } else { [IO.File]::Move($draft, $Path) }
}

Function Switch-File {
    # The record first lists the old files and the new, so the next run can finish. After an error, all goes back.
    param($Job, $Record, $Files, $Change)
    $prefix, $isRemoval = $Job.prefix, ($Job.state -eq 'absent')
    $recordPath = Join-Name $prefix ".gpufleet/$($Job.owner).json"
    $displaced = @($Change.displace | ForEach-Object { @{ path = $_; kept_as = ".gpufleet/$([guid]::NewGuid().ToString('N'))-$($_ -replace '.*/')" } })
    $made = @($Change.add | ForEach-Object { [IO.Path]::GetDirectoryName((Join-Name $prefix $_)) } | Sort-Object -Unique |
            ForEach-Object { Get-MissingFolder $_ } | Sort-Object -Unique)
    $folders = @(@($Record.folders) + @($made | ForEach-Object { $_.Substring($prefix.Length + 1).Replace('\', '/') }) | Where-Object { $_ })
    $next = @{ format = 1; complete = $false; folders = [string[]]$folders }
    $next.files = @(@($Record.files) + @($Change.files) | Where-Object { $_ })
    $next.displaced = @(@($Record.displaced) + $displaced | Where-Object { $_ })
    $described = if ($isRemoval) { $Record } else { $Job.record }
    foreach ($name in 'version', 'cuda_major', 'source') { $next[$name] = $described.$name }
    $next.components = [string[]]$described.components
    Write-Record $recordPath $next

    $moves = @($Change.remove | ForEach-Object { , @((Join-Name $prefix $_), (Join-Name $prefix ".gpufleet/work/$([guid]::NewGuid())")) })
    $moves += @($displaced | ForEach-Object { , @((Join-Name $prefix $_.path), (Join-Name $prefix $_.kept_as)) })
    $moves += @($Change.add | ForEach-Object { , @($Files[$_].staged, (Join-Name $prefix $_)) })
    $done = New-Object -TypeName System.Collections.Stack
    try {
        foreach ($folder in $made) { $null = [IO.Directory]::CreateDirectory($folder) }
        foreach ($move in $moves) { [IO.File]::Move($move[0], $move[1]); $done.Push($move) }
    }
    catch {
        foreach ($move in $done) { [IO.File]::Move($move[1], $move[0]) }
        Remove-EmptyFolder $made
        if ($Record) { Write-Record $recordPath $Record } else { [IO.File]::Delete($recordPath) }
        throw
    }
    if ($isRemoval) {
        Restore-Displaced $prefix $next.displaced
        Remove-EmptyFolder @($folders | ForEach-Object { Join-Name $prefix $_ })
        [IO.File]::Delete($recordPath)
    }
    else {
        $next.files, $next.complete = $Change.files.ToArray(), $true
        Write-Record $recordPath $next
    }
}

Function Restore-Displaced {
    # Gives a note for each file whose place is taken.
    param([string]$Prefix, [object[]]$Displaced)
    for ($index = $Displaced.Count - 1; $index -ge 0; $index--) {
        $kept, $path = (Join-Name $Prefix $Displaced[$index].kept_as), (Join-Name $Prefix $Displaced[$index].path)
        if (-not [IO.File]::Exists($kept)) { continue }
        if ([IO.File]::Exists($path)) { "The earlier $path stays in $kept, since another file has its place."; continue }
        $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
        [IO.File]::Move($kept, $path)
    }
}

Export-ModuleMember -Function *
