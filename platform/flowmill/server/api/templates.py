"""Routes for templates."""

from typing import Annotated, Self
from urllib.parse import quote

from fastapi import Form, Response, UploadFile
from pydantic import Base64Bytes, Field, Strict, model_validator

from flowmill.app.operations.templates import InstallView, OfferView, RemovalView, TemplateView
from flowmill.core.problem import FlowmillError
from flowmill.server.api.routing import Fields, other_than_json, subject
from flowmill.server.protocol import Ops

router = subject("templates")


class TemplateSource(Fields):
    source: str | None = Field(None, max_length=2000)
    """A git URL, or the name of a built-in template."""
    archive: Annotated[Base64Bytes, Strict(False)] | None = Field(None, repr=False)
    """In place of `source`: a zip, in base64."""
    branch: str | None = None
    """A branch or tag."""
    token: str | None = Field(None, repr=False)
    """For a private repository. It is not kept."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.source is not None and self.archive is not None:
            raise ValueError("give `source` or `archive`, not both")
        return self

    @property
    def given(self) -> str | bytes | None:
        return self.source if self.archive is None else self.archive


class TemplateRequest(TemplateSource):
    template: str | None = Field(None, max_length=1000)
    """The folder to install, where the source is a gallery."""
    replace: bool = False
    """Replace another template's differing definition. Otherwise that is a 409."""
    overwrite: bool = False
    """Write over documents and edits that would be kept."""
    preview: bool = False
    """Change nothing, and say what would happen."""


@router.get("/templates")
async def list_templates(ops: Ops) -> list[TemplateView]:
    """The installed templates."""
    return await ops.templates.list()


@router.post("/templates")
async def install_template(ops: Ops, body: TemplateRequest) -> InstallView:
    """Install all of a template or nothing, or preview that."""
    if body.given is None:
        raise FlowmillError("no-source", "there is nothing to install", "give `source` or `archive`")
    return await ops.templates.install(body.given, **body.model_dump(exclude={"source", "archive"}))


@router.post("/templates/upload")
async def upload_template(
    ops: Ops,
    file: UploadFile,
    template: Annotated[str | None, Form(max_length=1000)] = None,
    replace: Annotated[bool, Form()] = False,
    overwrite: Annotated[bool, Form()] = False,
    preview: Annotated[bool, Form()] = False,
) -> InstallView:
    """Install from a zip that is sent as a form's file."""
    archive = await file.read()
    return await ops.templates.install(
        archive, template=template, replace=replace, overwrite=overwrite, preview=preview
    )


@router.post("/templates/offers")
async def list_offers(ops: Ops, body: TemplateSource) -> list[OfferView]:
    """The templates in a gallery. With no source, the built-in ones."""
    return await ops.templates.offers(body.given, branch=body.branch, token=body.token)


@router.get("/templates/{name}")
async def get_template(ops: Ops, name: str) -> TemplateView:
    """Where an installed template came from, and what it installed."""
    return await ops.templates.get(name)


@router.post("/templates/{name}/upgrade")
async def upgrade_template(ops: Ops, name: str, body: TemplateRequest) -> InstallView:
    """Upgrade from the recorded source, or from the one given."""
    return await ops.templates.upgrade(name, body.given, **body.model_dump(exclude={"source", "archive"}))


@router.delete("/templates/{name}")
async def uninstall_template(ops: Ops, name: str, data: bool = False) -> RemovalView:
    """Archive its definitions, but for those that others need. With `data`, delete its documents too."""
    return await ops.templates.uninstall(name, data=data)


@router.get("/templates/{name}/export", **other_than_json("application/zip", {"type": "string", "format": "binary"}))
async def export_template(ops: Ops, name: str) -> Response:
    """A zip that installs to the same definitions."""
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name)}.zip"}
    return Response(await ops.templates.export(name), media_type="application/zip", headers=headers)
