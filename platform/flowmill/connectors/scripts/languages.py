"""The one table of languages."""

from typing import NamedTuple

SH = ("/bin/sh", "-c")
_PWSH = ("pwsh", "-NoProfile", "-NonInteractive")


class Language(NamedTuple):
    program: tuple[str, ...]
    """Runs the file whose name follows. Empty if the shell itself reads it."""
    suffix: str
    image: str
    """For a task that names Docker and no image."""
    caller: str = ""
    """The file in `callers/` that runs a source as a function. Without one, what it prints is its value."""
    shell: tuple[str, ...] = SH
    """Runs the commands that follow as one argument."""


LANGUAGES = {
    "shell": Language((), ".sh", "ubuntu"),
    "python": Language(("python3",), ".py", "python:3-slim", "call.py"),
    "node": Language(("node",), ".js", "node", "call.cjs"),
    "r": Language(("Rscript",), ".R", "r-base", "call.R"),
    "ruby": Language(("ruby",), ".rb", "ruby", "call.rb"),
    "julia": Language(("julia",), ".jl", "julia", "call.jl"),
    "powershell": Language((*_PWSH, "-File"), ".ps1", "mcr.microsoft.com/powershell", "call.ps1", (*_PWSH, "-Command")),
    "go": Language(("go", "run"), ".go", "golang"),
    "lua": Language(("lua",), ".lua", "nickblah/lua", "call.lua"),
}
