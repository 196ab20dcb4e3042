"""The folder that every process has, whichever store it uses."""

from pathlib import Path


def create_home(home: Path) -> None:
    if not home.is_dir():
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        (home / ".gitignore").write_text("*\n")  # it holds the vault's key
