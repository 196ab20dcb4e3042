"""Installing templates from a zip or a git repository."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, UploadFile
from pydantic import AliasChoices, BaseModel, Field, TypeAdapter

from flowmill.server.machina.wire import Body, checked, read_json, success
from flowmill.server.protocol import Json, Ops

router = APIRouter()


class Repository(BaseModel):
    repo_url: str
    branch: str | None = Field(None, validation_alias=AliasChoices("repo_branch", "branch"))
    template: str | None = None
    private_repository: bool = False
    gh_token: str | None = None

    @property
    def token(self) -> str | None:
        """The CLI sends the user's GitHub token whatever the repository, and another host must not get it unasked."""
        return self.gh_token if self.private_repository or self.repo_url.startswith("https://github.com/") else None


_ONE = TypeAdapter(Repository)
_SEVERAL: TypeAdapter[list[Repository]] = TypeAdapter(Annotated[list[Repository], Field(min_length=1, max_length=100)])


@router.post("/templates/upload")
async def upload_template(file: UploadFile, ops: Ops) -> Json:
    archive = await file.read()
    installed = await ops.templates.install(archive)
    datasets = [dataset for offer in await ops.templates.offers(archive) for dataset in offer["datasets"]]
    return success([{**dataset, "status": True} for dataset in datasets], installed=installed)


@router.post("/templates/git")
async def install_from_git(body: Annotated[Any, Depends(read_json)], ops: Ops) -> Json:
    ops.actor.require("editor")
    done = []
    for each in checked(_SEVERAL, body):
        installed = await ops.templates.install(
            each.repo_url, template=each.template, branch=each.branch, token=each.token
        )
        done.append({**installed, "status": True})
    return success(done)


@router.post("/templates/directories/git")
async def list_git_templates(body: Body, ops: Ops) -> Json:
    ops.actor.require("editor")
    repository = checked(_ONE, body)
    offers = await ops.templates.offers(repository.repo_url, branch=repository.branch, token=repository.token)
    return success({"directories": offers})
