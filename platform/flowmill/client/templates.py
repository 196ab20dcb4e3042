"""Templates, and the galleries that they come from."""

from __future__ import annotations

import builtins
from base64 import b64encode
from typing import TYPE_CHECKING, Any

from flowmill.client.calls import Calls, Flavour, Subject, answer, delete, endpoint, get, path, post

if TYPE_CHECKING:
    from flowmill.app.operations.templates import InstallView, OfferView, RemovalView, TemplateView


class Templates(Subject[Flavour]):
    """A `source` is a git URL, a built-in template's name or a zip's bytes.

    `template` picks one folder of a gallery. `branch` (or tag) and `token` are for git; the token is not kept.
    """

    @endpoint
    def list(self) -> Calls[builtins.list[TemplateView]]:
        return answer(get(path("templates")))

    @endpoint
    def get(self, name: str) -> Calls[TemplateView]:
        return answer(get(path("templates", name)))

    @endpoint
    def offers(
        self, source: str | bytes | None = None, *, branch: str | None = None, token: str | None = None
    ) -> Calls[builtins.list[OfferView]]:
        """The templates in a gallery; by default, the built-in ones."""
        return _from(source, path("templates", "offers"), branch=branch, token=token)

    @endpoint
    def install(
        self,
        source: str | bytes,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
        preview: bool = False,
    ) -> Calls[InstallView]:
        """All of it or nothing. With `preview`, only say what would happen.

        Another template's definition that differs is replaced and reported; without `replace` it is a `Conflict`.
        """
        choices = {"replace": replace, "overwrite": overwrite, "preview": preview}
        return _from(source, path("templates"), template=template, branch=branch, token=token, **choices)

    @endpoint
    def upgrade(
        self,
        name: str,
        source: str | bytes | None = None,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
        preview: bool = False,
    ) -> Calls[InstallView]:
        """As `install`, by default from the recorded source. Edits to what the new version leaves alone are kept."""
        choices = {"replace": replace, "overwrite": overwrite, "preview": preview}
        route = path("templates", name, "upgrade")
        return _from(source, route, template=template, branch=branch, token=token, **choices)

    @endpoint
    def uninstall(self, name: str, *, data: bool = False) -> Calls[RemovalView]:
        """Keeps what others list or use. With `data`, the documents that it installed are deleted too."""
        return answer(delete(path("templates", name), {"data": data}))

    @endpoint
    def export(self, name: str) -> Calls[bytes]:
        """A zip that installs to the same definitions."""
        return answer(get(path("templates", name, "export"), raw=True))


def _from(source: str | bytes | None, route: str, **fields: Any) -> Calls[Any]:
    given = {"archive": b64encode(source).decode()} if isinstance(source, bytes) else {"source": source}
    return answer(post(route, body={**given, **fields}, waits=True))
