# Runs a PowerShell source, whose value is what it returns or sends down the pipeline.
$ErrorActionPreference = 'Stop'
$inputs = Get-Content -Raw -LiteralPath $env:FLOWMILL_INPUTS | ConvertFrom-Json -AsHashtable
$result = & $args[0]
if ($LASTEXITCODE) { exit $LASTEXITCODE }
ConvertTo-Json -InputObject $result -Depth 100 -Compress | Set-Content -LiteralPath $env:FLOWMILL_RESULT
