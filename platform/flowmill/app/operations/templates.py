"""Installing, upgrading, removing and exporting templates."""

import builtins
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypedDict

from flowmill.access.roster import Reach
from flowmill.app.audit import audited
from flowmill.app.operations import Subject
from flowmill.app.views import InstalledView, ProblemView, installed_view, problem_view
from flowmill.core.problem import NotFound

if TYPE_CHECKING:
    from flowmill.app.templates import Installed
    from flowmill.gallery.changes import Removal
    from flowmill.gallery.names import Name
    from flowmill.gallery.records import Record


class NameView(TypedDict):
    kind: str
    name: str


class ReplacedView(NameView):
    template: str
    """Whose definition it was."""
    revision: int
    """The revision that holds it still."""


class KeptView(NameView):
    """`kind` is that of a definition, or `document`."""

    reason: str


class TemplateView(TypedDict):
    name: str
    title: str
    description: str
    version: str
    source: str | None
    """None for an uploaded zip."""
    path: str | None
    """Its folder in the source, if that is a gallery."""
    branch: str | None
    commit: str | None
    installed: str
    definitions: list[NameView]
    documents: list[str]


class DatasetView(TypedDict):
    type: str
    path: str


class OfferView(TypedDict):
    path: str
    """Pass it as `template` to install this one. For a built-in template, pass it as `source`."""
    title: str
    description: str
    version: str
    datasets: list[DatasetView]
    installed_as: str | None
    installed_version: str | None
    problems: list[ProblemView]
    """Why its manifest cannot be read, if so."""


class RemovalView(TypedDict):
    archived: list[NameView]
    restored: list[NameView]
    """Put back to what they were before the template replaced them."""
    kept: list[KeptView]
    deleted_documents: list[str]


class InstallView(InstalledView, RemovalView):
    preview: bool
    """If true, nothing was changed."""
    version: str
    previous_version: str | None
    """None unless it was installed already."""
    replaced: list[ReplacedView]
    """Other templates' definitions that differed. Each is among the warnings too."""
    brought: list[NameView]
    """Used but not listed, and taken from the same gallery."""
    secrets: list[str]
    models: list[str]
    readme: str
    """Its README.md, in a preview."""


def _installed(view: InstallView) -> str:
    return view["template"] or ", ".join(each["name"] for each in view["definitions"])


class TemplateOperations(Subject):
    """A `source` is a git URL, a built-in template's name or a zip's bytes, and for the operator also a path.

    `template` picks one folder of a gallery. `branch` (or tag) and `token` are for git; the token is not kept.
    """

    async def list(self) -> builtins.list[TemplateView]:
        self._actor.require("viewer")
        return [_template_view(record) for record in await self._mill.templates.installed() if await self._sees(record)]

    async def get(self, name: str) -> TemplateView:
        self._actor.require("viewer")
        return _template_view(await self._record(name))

    async def offers(
        self, source: str | bytes | None = None, *, branch: str | None = None, token: str | None = None
    ) -> builtins.list[OfferView]:
        """The templates in a gallery; by default, the built-in ones."""
        self._actor.require("viewer" if source is None else "editor")
        offers = await self._mill.templates.offers(source, branch=branch, token=token, actor=self._actor)
        return [
            OfferView(
                path=offer.path,
                title=offer.title,
                description=offer.description,
                version=offer.version,
                datasets=[DatasetView(type=type_, path=path) for type_, path in offer.datasets],
                installed_as=record.name if record else None,
                installed_version=record.version if record else None,
                problems=[problem_view(problem) for problem in offer.problems],
            )
            for offer, record in offers
        ]

    @audited("template.install", "template", "preview", named=_installed)
    async def install(
        self,
        source: str | bytes,
        *,
        template: str | None = None,
        branch: str | None = None,
        token: str | None = None,
        replace: bool = True,
        overwrite: bool = False,
        preview: bool = False,
    ) -> InstallView:
        """All of it or nothing. With `preview`, only say what would happen.

        Another template's definition that differs is replaced and reported; without `replace` it is a `Conflict`.
        Documents that were changed since they were installed are kept, unless `overwrite`.
        """
        self._actor.require("editor")
        await self._mill.refresh()
        installed = await self._mill.templates.install(
            source,
            template=template,
            branch=branch,
            token=token,
            replace=replace,
            overwrite=overwrite,
            preview=preview,
            actor=self._actor,
        )
        return await self._install_view(installed, preview)

    @audited("template.upgrade", "name", "preview")
    async def upgrade(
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
    ) -> InstallView:
        """As `install`, by default from the recorded source. Edits to what the new version leaves alone are kept."""
        self._actor.require("editor")
        await self._mill.refresh()
        await self._record(name)
        installed = await self._mill.templates.upgrade(
            name,
            source,
            template=template,
            branch=branch,
            token=token,
            replace=replace,
            overwrite=overwrite,
            preview=preview,
            actor=self._actor,
        )
        return await self._install_view(installed, preview)

    @audited("template.uninstall", "name", "data")
    async def uninstall(self, name: str, *, data: bool = False) -> RemovalView:
        """Keeps what others list or use. With `data`, the documents that it installed are deleted too."""
        self._actor.require("editor")
        await self._mill.refresh()
        await self._record(name)
        return _removal_view(await self._mill.templates.uninstall(name, data=data, actor=self._actor))

    async def export(self, name: str) -> bytes:
        """A zip that installs to the same definitions."""
        self._actor.require("viewer")
        await self._record(name)
        secrets = self._mill.secrets
        values = await secrets.values([secret.name for secret in await secrets.names()])
        return await self._mill.templates.export(name, values, self._actor)

    async def _sees(self, record: "Record") -> bool:
        from flowmill.documents.bounds import bounds_of

        actor, keys = self._actor, [await self._mill.teams.key_of(*name) for name in record.definitions]
        allows, documents = bounds_of(actor, Reach.CALL).allows, record.documents.values()
        return all(actor.roster.reach(actor.account, key) for key in keys) and all(allows(d.name) for d in documents)

    async def _record(self, name: str) -> "Record":
        if not await self._sees(record := await self._mill.templates.record(name)):
            raise NotFound("unknown-template", f"no template is installed as {name!r:.200}", "install it first")
        return record

    async def _install_view(self, installed: "Installed", preview: bool) -> InstallView:
        return InstallView(
            **installed_view(installed, await self._mill.secrets.names()),
            **_removal_view(installed.removal),
            preview=preview,
            version=installed.version,
            previous_version=installed.previous_version,
            replaced=[
                ReplacedView(kind=old.kind, name=old.name, template=old.template, revision=old.revision)
                for old in installed.replaced
            ],
            brought=_names(installed.brought),
            secrets=installed.secrets,
            models=installed.models,
            readme=installed.readme,
        )


def _template_view(record: "Record") -> TemplateView:
    return TemplateView(
        name=record.name,
        title=record.title,
        description=record.description,
        version=record.version,
        source=record.location or None,
        path=record.path or None,
        branch=record.branch or None,
        commit=record.commit or None,
        installed=datetime.fromtimestamp(record.installed, UTC).isoformat(),
        definitions=_names(record.definitions),
        documents=[document.name for document in record.documents.values()],
    )


def _removal_view(removal: "Removal") -> RemovalView:
    return RemovalView(
        archived=_names(removal.archived),
        restored=_names(removal.restored),
        kept=[KeptView(kind=kind, name=name, reason=reason) for kind, name, reason in removal.kept],
        deleted_documents=removal.deleted_documents,
    )


def _names(names: Iterable["Name"]) -> list[NameView]:
    return [NameView(kind=kind, name=name) for kind, name in names]
