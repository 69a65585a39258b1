# Prints, for each file, what Windows PowerShell 5.1 and its compiler for C# 5 would not take.
param([string]$Framework, [string]$Folder)

$ErrorActionPreference = 'Stop'
Add-Type -AssemblyName Microsoft.CodeAnalysis, Microsoft.CodeAnalysis.CSharp
# The parameters are those in the manual of 5.1. A cmdlet or parameter that is not here has to be looked up there first.
$cmdlets = @{
    'Add-Type' = 'AssemblyName'; 'ConvertFrom-Json' = 'InputObject'; 'ConvertTo-Json' = 'InputObject', 'Compress', 'Depth'
    'Export-ModuleMember' = 'Function'; 'ForEach-Object' = @(); 'Get-ChildItem' = 'LiteralPath', 'Directory', 'ErrorAction'
    'New-Object' = 'TypeName', 'ArgumentList'; 'Sort-Object' = 'Unique', 'Property', 'Descending'; 'Start-Sleep' = 'Seconds'
    'Where-Object' = @(); 'Get-Acl' = 'LiteralPath'
}
$newTokens = 'QuestionMark', 'QuestionQuestion', 'QuestionQuestionEquals', 'QuestionDot', 'QuestionLBracket', 'AndAnd', 'OrOr', 'Clean'
# The types of the objects whose methods we call, and Ansible's own methods.
$receivers = 'String', 'Enum', 'Type', 'Collections.ArrayList', 'Collections.Stack', 'Collections.Hashtable', 'Guid', 'Diagnostics.Process',
'IO.MemoryStream', 'IO.StreamReader', 'IO.TextWriter', 'IO.DirectoryInfo', 'IO.Compression.ZipArchive', 'IO.Compression.ZipArchiveEntry',
'Net.WebRequest', 'Net.WebResponse', 'Threading.Mutex', 'Threading.Tasks.Task', 'Text.RegularExpressions.Match', 'Exception',
'Security.Cryptography.SHA256', 'Security.AccessControl.DirectorySecurity', 'Reflection.FieldInfo'
$ofAnsible = 'ExitJson', 'FailJson'

Function Get-Compilation([string]$Code) {
    $references = 'mscorlib', 'System', 'System.Core', 'System.IO.Compression' |
        ForEach-Object { [Microsoft.CodeAnalysis.MetadataReference]::CreateFromFile("$Framework/$_.dll") }
    $tree = [Microsoft.CodeAnalysis.CSharp.CSharpSyntaxTree]::ParseText($Code, [Microsoft.CodeAnalysis.CSharp.CSharpParseOptions]::new('CSharp5'))
    $library = [Microsoft.CodeAnalysis.CSharp.CSharpCompilationOptions]::new('DynamicallyLinkedLibrary')
    [Microsoft.CodeAnalysis.CSharp.CSharpCompilation]::Create(
        'checked', [Microsoft.CodeAnalysis.SyntaxTree[]]@($tree), [Microsoft.CodeAnalysis.MetadataReference[]]$references, $library)
}
$known = Get-Compilation ''
# PowerShell does not see the members of Roslyn's interfaces.
$baseType = [Microsoft.CodeAnalysis.ITypeSymbol].GetProperty('BaseType')
$getMembers = [Microsoft.CodeAnalysis.INamespaceOrTypeSymbol].GetMethod('GetMembers', [type[]]@([string]))

Function Test-CSharp([string]$Code) {
    # Ansible and Add-Type take a warning for an error.
    (Get-Compilation $Code).GetDiagnostics() | Where-Object { $_.Severity -ge 'Warning' } | ForEach-Object { "$_" }
}

Function Test-Member([string]$Type, $Node) {
    $name = $Node.Member.Value -replace '^new$', '.ctor'
    if ($Node.Expression.TypeName.IsArray) { return $true }
    for ($symbol = $known.GetTypeByMetadataName($Type); $symbol; $symbol = $baseType.GetValue($symbol)) {
        foreach ($member in $getMembers.Invoke($symbol, @([string]$name))) {
            if ($Node -isnot [Management.Automation.Language.InvokeMemberExpressionAst]) { return $true }
            if ([Microsoft.CodeAnalysis.IMethodSymbol].GetProperty('Parameters').GetValue($member).Length -eq $Node.Arguments.Count) { return $true }
        }
    }
    $false
}

Function Get-FrameworkType([string]$Name) {
    # Nothing for the types of Ansible, of PowerShell and of our C#.
    if ($Name -match '^(Ansible\.|ansible_collections\.|ordered$)') { return }
    $type = $Name.TrimEnd('[]') -as [type]
    if (-not $type) { $Name } elseif ($type.Namespace -notlike 'System.Management.Automation*') { $type.FullName }
}

Function Test-Script([string]$Path) {
    $tokens, $errors = $null, $null
    $ast = [Management.Automation.Language.Parser]::ParseFile($Path, [ref]$tokens, [ref]$errors)
    $errors | ForEach-Object Message
    $tokens | Where-Object { $_.Kind -in $newTokens -or ($_.Kind -eq 'StringExpandable' -and $_.Text -cmatch '(?<!`)`(e|u\{)') } |
        ForEach-Object { "syntax $($_.Text)" }
    foreach ($node in $ast.FindAll({ $true }, $true)) {
        $typeName = $null
        switch ($node.GetType().Name) {
            'VariableExpressionAst' { if ($node.VariablePath.UserPath -match '^Is(Windows|Linux|MacOS|CoreCLR)$') { "variable $node" } }
            'StringConstantExpressionAst' { if ($node.Value -match '^using System') { Test-CSharp $node.Value } }
            { $_ -in 'TypeExpressionAst', 'TypeConstraintAst' } { $typeName = $node.TypeName.FullName }
            'CommandAst' {
                $command = $node.GetCommandName()
                if (-not $command -or $command -in $functions) { break }
                if (-not $cmdlets.ContainsKey($command)) { "command $command" }
                $node.CommandElements.ParameterName | Where-Object { $_ -and $_ -notin $cmdlets[$command] } | ForEach-Object { "parameter $_" }
                if ($command -eq 'New-Object') { $typeName = $node.CommandElements[2].Value }
            }
            { $_ -like '*MemberExpressionAst' } {
                if ($node.Expression -is [Management.Automation.Language.TypeExpressionAst]) {
                    $type = Get-FrameworkType $node.Expression.TypeName.FullName
                    if ($type -and -not (Test-Member $type $node)) { "member $node" }
                }
                elseif (-not $node.Static -and $_ -like 'Invoke*' -and $node.Member.Value -notin $ofAnsible) {
                    $types = @($receivers | ForEach-Object { "System.$_" }) + 'Microsoft.Win32.RegistryKey'
                    if (-not $types.Where({ Test-Member $_ $node }, 'First')) { "method $node" }
                }
            }
        }
        if ($typeName -and ($type = Get-FrameworkType $typeName) -and -not $known.GetTypeByMetadataName($type)) { "type $typeName" }
    }
}

$files = Get-ChildItem -Path $Folder -Recurse -Include *.ps1, *.psm1, *.cs
$functions = ($files | Select-String '^Function ([\w-]+)').Matches | ForEach-Object { $_.Groups[1].Value }
$found = @{}
foreach ($file in $files) {
    $text = [IO.File]::ReadAllText($file)
    $found[$file.Name] = @(if ($file.Extension -eq '.cs') { Test-CSharp $text } else { Test-Script $file })
    if ($text -cmatch '[^\x00-\x7f]') { $found[$file.Name] += 'not ASCII, which 5.1 reads in the local code page' }
}
ConvertTo-Json $found
