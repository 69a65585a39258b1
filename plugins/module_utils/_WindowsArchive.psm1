# Downloads a zip, checks it and unpacks the members that the controller's rules choose.

#AnsibleRequires -CSharpUtil ..module_utils._WindowsNative
#AnsibleRequires -PowerShell ..module_utils._WindowsCommon

Function Copy-Stream {
    # Closes the source. With no Path it only measures.
    param($Source, [string]$Path, [long]$Limit = [long]::MaxValue)
    $target = [IO.Stream]::Null
    try {
        if ($Path) { $target = [IO.File]::Create($Path) }
        [ansible_collections.gpufleet.nvidia.plugins.module_utils._WindowsNative.CheckedCopy]::new($Source, $target, $Limit)
    }
    finally { $target.Dispose(); $Source.Dispose() }
}

Function Get-Sha256 {
    param([string]$Path)
    $stream, $hash = [IO.File]::Open($Path, 'Open', 'Read', 'ReadWrite'), [Security.Cryptography.SHA256]::Create()
    try { [BitConverter]::ToString($hash.ComputeHash($stream)).Replace('-', '').ToLowerInvariant() }
    finally { $stream.Dispose(); $hash.Dispose() }
}

Function New-Request {
    param($Address)
    if ([int][Net.ServicePointManager]::SecurityProtocol) {  # 0 leaves the choice to Windows
        [Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor [Net.SecurityProtocolType]::Tls12
    }
    $request = [Net.WebRequest]::Create([string]$Address.url)
    if ($Address.authorization) { $request.Headers.Add('Authorization', $Address.authorization) }  # .NET drops it at a redirect
    if ($Address.ContainsKey('proxy')) { $request.Proxy = New-Object -TypeName System.Net.WebProxy }
    if ($Address.proxy) {
        $proxy = [Uri]$Address.proxy
        $request.Proxy = New-Object -TypeName System.Net.WebProxy -ArgumentList "$($proxy.Scheme)://$($proxy.Authority)"
        if ($proxy.UserInfo) {
            $user, $password = $proxy.UserInfo.Split(':') | ForEach-Object { [Uri]::UnescapeDataString($_) }
            $request.Proxy.Credentials = New-Object -TypeName System.Net.NetworkCredential -ArgumentList $user, $password
        }
    }
    $request
}

Function Receive-File {
    # Hands the body to Reader, and gives its result. Nothing where the server has no such file.
    param($Address, [string]$Label, [int]$Retries, [scriptblock]$Reader)
    for ($try = 0; ; $try++) {
        try {
            $response = (New-Request $Address).GetResponse()
            try {
                if ($Address.url -like 'https:*' -and $response.ResponseUri.Scheme -ne 'https') {
                    Stop-Run "The server sends $Label on to an address without TLS." 'Correct its redirect.'
                }
                $copy = & $Reader $response.GetResponseStream()
                if ($copy.Size -lt $response.ContentLength) { throw (New-Object -TypeName System.IO.IOException -ArgumentList 'It was cut short.') }
                return $copy
            }
            finally { $response.Close() }
        }
        catch {
            $cause, $status = $_.Exception.GetBaseException(), 0
            if ($cause -is [System.ApplicationException]) { throw }
            if ($cause -is [Net.WebException] -and $cause.Response) { $status = [int]$cause.Response.StatusCode; $cause.Response.Close() }
            if ($status -in 404, 410 -or $cause -is [IO.FileNotFoundException] -or $cause -is [IO.DirectoryNotFoundException]) { return }
            if ($try -ge $Retries -or $status -in 400, 401, 403, 407) {
                Stop-Run "$Label could not be downloaded: $($cause.Message)" 'Check gpufleet_mirror, gpufleet_proxy and the free disk space.'
            }
            Start-Sleep -Seconds ([Math]::Min(30, [Math]::Pow(2, $try)))
        }
    }
}

Function Open-Zip {
    param([string]$Path, [string]$Label)
    Add-Type -AssemblyName System.IO.Compression
    $stream = [IO.File]::OpenRead($Path)
    $start = '{0:x2}{1:x2}' -f $stream.ReadByte(), $stream.ReadByte()
    try {
        $zip = [IO.Compression.ZipArchive]::new($stream, [IO.Compression.ZipArchiveMode]::Read)
        $null = $zip.get_Entries()  # as a property, it would hide a damaged list
        $zip
    }
    catch {
        $stream.Dispose()
        if ($start -in 'fd37', '1f8b', '213c', 'edab') { Stop-Run "$Label is an archive for Linux." "Give NVIDIA's zip for Windows." }
        Stop-Run "$Label is damaged, or is not a zip." "Download NVIDIA's zip for Windows again."
    }
}

Function Select-Member {
    # The members by the path that each gets in the prefix.
    param($Zip, $Archive, $Limits)
    $label, $chosen, $size = $Archive.label, [ordered]@{}, 0.0
    if ($Zip.Entries.Count -gt $Limits.members) { Stop-Run "$label has more than $($Limits.members) members." "Give NVIDIA's zip." }
    foreach ($entry in $Zip.Entries) {
        $name = $entry.FullName.Replace('\', '/') -replace '^\./'
        if (-not $name) { continue }
        if (-not (Test-StaysInside $name)) { Stop-Run "$label has the member $name, which leads outside its folder." "Give NVIDIA's zip." }
        $size += $entry.Length
        foreach ($rule in $Archive.rules) {
            if ($name.EndsWith('/') -or $name -notmatch $rule.pattern) { continue }
            $path = $name -replace $rule.pattern, $rule.to
            if ($chosen.Contains($path)) { Stop-Run "$label has more than one file for $path." 'Give a zip with one build in it.' }
            $chosen[$path] = $entry
            break
        }
    }
    if ($size -gt $Limits.bytes) { Stop-Run "$label unpacks to more than $($Limits.bytes / 1e9) GB." "Give NVIDIA's zip." }
    $chosen
}

Function Copy-Member {
    param($Entry, [string]$Path, [string]$Label)
    $crc = $Entry.GetType().GetField('_crc32', [Reflection.BindingFlags]'NonPublic, Instance').GetValue($Entry)  # public only in .NET Core
    $copy = $null
    try { $copy = Copy-Stream $Entry.Open() $Path $Entry.Length }
    catch { if ($_.Exception.GetBaseException() -is [IO.IOException]) { throw } }
    if (-not $copy -or $copy.Size -ne $Entry.Length -or $copy.Crc32 -ne $crc) {
        Stop-Run "$Label is damaged at $($Entry.FullName)." "Download NVIDIA's zip for Windows again."
    }
    $copy
}

Function Get-ZipVersion {
    # cuDNN's version, by its headers.
    param($Zip, [string]$Label)
    foreach ($entry in $Zip.Entries) {
        if ($entry.FullName -notmatch '(^|[/\\])cudnn(_version)?\.h$' -or $entry.Length -gt 1MB) { continue }
        $null = Copy-Member $entry '' $Label
        $version = Get-CudnnVersion ([IO.StreamReader]::new($entry.Open()).ReadToEnd())
        if ($version) { return $version }
    }
}

Function Expand-Zip {
    # Adds the chosen members to Files, and gives cuDNN's version. With no Folder it only checks them.
    param($Archive, [string]$Path, [string]$Folder, $Files, $Limits)
    $label = $Archive.label
    if ($Archive.sha256 -and ($found = Get-Sha256 $Path) -ne $Archive.sha256) {
        Stop-Run "$label has the SHA-256 $found, and not $($Archive.sha256)." 'Download it again, or copy it to the mirror again.'
    }
    $zip = Open-Zip $Path $label
    try {
        $chosen, $version = (Select-Member $zip $Archive $Limits), (Get-ZipVersion $zip $label)
        $listing = (@($zip.Entries | ForEach-Object { $_.FullName.Replace('\', '/') }) + "version=$version") -join "`n"
        foreach ($refusal in $Archive.refusals) {
            $match = [regex]::Match($listing, $refusal.when)
            if ($match.Success) { Stop-Run "$label $($match.Result($refusal.cause))" $refusal.fix }
        }
        foreach ($name in $chosen.get_Keys()) {
            if ($Files.Contains($name)) { continue }  # parts of one release share a few files
            $staged = if ($Folder) { Join-Name $Folder "new-$($Files.get_Count())" } else { '' }
            $copy = Copy-Member $chosen[$name] $staged $label
            $Files[$name] = @{ staged = $staged; sha256 = $copy.Sha256; size = $copy.Size }
        }
        $version
    }
    finally { $zip.Dispose() }
}

Export-ModuleMember -Function *
