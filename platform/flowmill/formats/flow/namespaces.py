"""What a namespace gives its flows: files, variables and secrets. `a.b` inherits from `a`, and the nearest wins."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from flowmill.access.secrets import Secrets
from flowmill.connectors.scripts.folder import glob_regex
from flowmill.core.codec import Values
from flowmill.core.namespaces import check_namespace, lineage
from flowmill.core.problem import FlowmillError, NotFound, nearest
from flowmill.core.settings import Settings
from flowmill.files.local import NAMESPACE_FILES, project_file


class Namespaces:
    def __init__(self, settings: Settings, secrets: Secrets) -> None:
        self._settings, self._secrets = settings, secrets

    def variables(self, namespace: str) -> Values:
        layers = (self._settings.namespaces.get(each, {}).get("variables", {}) for each in reversed(lineage(namespace)))
        return {name: value for layer in layers for name, value in layer.items()}

    async def secret(self, namespace: str, name: str) -> str:
        """`<namespace>.<name>` from the vault, else the secret `name` that all share, else `SECRET_<NAME>`."""
        # With a dot, a name would reach into another namespace.
        if "." not in name:
            secrets = self._secrets
            value = await secrets.nearest(name, namespace) or await secrets.get(name.upper())
            if value is not None or (value := secrets.from_base64(name)) is not None:
                return value
        known = [each for each, _ in await self._secrets.names() if "." not in each]
        fix = nearest(name, known, f"flowmill secrets set {name[:60]}")
        raise NotFound("unknown-secret", f"the namespace {namespace} has no secret {name[:60]!r}", fix)

    def file(self, namespace: str, path: str) -> Path:
        """A namespace file's real place. Raises `NotFound`."""
        for folder in self._folders(namespace):
            if found := self._inside(folder, path.lstrip("/")):
                return found
        fix = nearest(path, self.files(namespace), f"put it in the project's {NAMESPACE_FILES}/{namespace}/")
        raise NotFound("unknown-file", f"the namespace {namespace} has no file {path[:200]!r}", fix)

    def files(self, namespace: str, include: Iterable[str] = (), exclude: Iterable[str] = ()) -> dict[str, Path]:
        """Real places by relative path. With globs, those that match one of `include` and none of `exclude`."""
        found: dict[str, Path] = {}
        wanted, unwanted = _any_of(list(include) or ["**"]), _any_of(exclude)
        for folder in reversed(self._folders(namespace)):
            for name in (path.relative_to(folder).as_posix() for path in folder.rglob("*")):
                if wanted.fullmatch(name) and not unwanted.fullmatch(name) and (place := self._inside(folder, name)):
                    found[name] = place
        return dict(sorted(found.items()))

    def _folders(self, namespace: str) -> list[Path]:
        check_namespace(namespace)
        project = self._settings.project
        return [(project / NAMESPACE_FILES / each).resolve() for each in lineage(namespace)] if project else []

    def _inside(self, folder: Path, path: str) -> Path | None:
        found = project_file(os.path.join(folder, path), self._settings)
        return found if found and found.is_relative_to(folder) else None


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    try:
        return re.compile("|".join(glob_regex(glob.removeprefix("glob:").lstrip("/")) for glob in globs))
    except re.error as error:
        raise FlowmillError("bad-glob", f"this is not a glob: {error.msg}", "write one like *.sql") from None
