# Runs a PowerShell source, whose value is what it returns or sends down the pipeline.
$ErrorActionPreference = 'Stop'
$PSNativeCommandUseErrorActionPreference = $true
# Text that looks like a time would otherwise become one, in this machine's zone.
$asText = if ($PSVersionTable.PSVersion -ge '7.5') { @{ DateKind = 'String' } } else { @{} }
$inputs = Get-Content -Raw -LiteralPath $env:FLOWMILL_INPUTS | ConvertFrom-Json -AsHashtable @asText
$result = & $args[0]
# $LASTEXITCODE alone would also tell of a program whose failure the source caught.
if (-not $?) { exit $LASTEXITCODE }
ConvertTo-Json -InputObject $result -Depth 100 -Compress | Set-Content -LiteralPath $env:FLOWMILL_RESULT
