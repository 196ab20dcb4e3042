"""The `docker` command lines that run a script in a container and remove it."""

import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from flowmill.connectors.environments import clean_variables
from flowmill.core.ids import new_id
from flowmill.core.problem import FlowmillError
from flowmill.core.settings import Settings

NOT_STARTED = 125
"""The exit code with which `docker run` reports a failure of its own."""


class Container(NamedTuple):
    image: str
    options: tuple[str, ...] = ()
    """For `docker run`, each as `--name=value`."""
    entry_point: tuple[str, ...] = ()


class Docker:
    """One container. The script's commands and variables reach it in a file, so `docker` itself never has them."""

    def __init__(self, container: Container, settings: Settings) -> None:
        self._container = container
        self._name = f"flowmill-{new_id()}"
        own = {name: value for name, value in settings.environ.items() if name.startswith(("DOCKER_", "XDG_"))}
        self.variables = clean_variables(settings) | own
        program = shutil.which("docker", path=self.variables["PATH"])
        if program is None:
            cause = f"this script asks for a container of {container.image!r}, and there is no `docker` program here"
            fix = "install Docker, or set containers-as-processes (FLOWMILL_CONTAINERS_AS_PROCESSES=true) to do without"
            raise FlowmillError("no-docker", cause, fix)
        if not container.image[:1].isalnum() or not container.image.isprintable():
            raise FlowmillError("bad-image", f"{container.image!r} is not an image", "name one like python:3-slim")
        self._program = program

    def running(self, command: list[str], work: Path, others: Iterable[Path]) -> list[str]:
        """Folders have the same paths inside as outside, so a path that was written into the script holds."""
        entry, *arguments = *self._container.entry_point, *command
        return [
            *(self._program, "run", "--rm", "--quiet", "--init", f"--name={self._name}", f"--workdir={work}"),
            *(f"--volume={folder}:{folder}" for folder in (work, *others)),
            *self._container.options,
            *(f"--entrypoint={entry}", self._container.image, *arguments),
        ]

    def removing(self) -> list[str]:
        return [self._program, "rm", "--force", "--volumes", self._name]
