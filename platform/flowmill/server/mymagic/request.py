"""A request's fields, and the batch that they mean."""

import json
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator, model_validator

from flowmill.app.batch_sessions import Session
from flowmill.app.views import Json
from flowmill.core.problem import FlowmillError

SCHEMES = {"s3": "s3", "gcs": "gs"}
BARE_ANSWER = "Use only the content that you are given. Reply with the answer alone: no reasons, and nothing after it."


class Embedding(BaseModel):
    """Clients send every field that they know, so unknown ones are ignored."""

    model: str
    storage_provider: Literal["s3", "gcs"] = "s3"
    bucket_name: str | None = None
    session: str | None = None
    input_json_file: str | None = None
    # Strict, since a context variable that looks like a secret's name would be replaced by the secret.
    role_arn: str | None = Field(None, pattern=r"^arn:[a-z-]+:iam:[\w-]*:\w*:role/[\w+=,.@/-]+$")
    region: str = Field("eu-west-2", pattern=r"^[a-z0-9-]{1,40}$")
    return_output: bool = False

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, fields: Any) -> Any:
        """Clients send null for what was left out, and flows an empty text."""
        return {key: value for key, value in fields.items() if value not in (None, "")}

    def work(self) -> Json:
        return {"model": self.model, "embed": True}

    def rows(self, token: str) -> list[str] | Session:
        if not (self.bucket_name and self.session):
            fix = "give `bucket_name` and `session`; or, for completions, `list_inputs`"
            raise FlowmillError("bad-field", "the request names no input", fix)
        bucket = f"{SCHEMES[self.storage_provider]}://{self.bucket_name}"
        variables = {"region": self.region, "role_arn": self.role_arn} if self.storage_provider == "s3" else {}
        return Session(bucket, token, self.session, self.input_json_file, variables)


class Completion(Embedding):
    question: str
    system_prompt: str = BARE_ANSWER
    max_tokens: int = Field(10, ge=1, le=2**31)
    list_inputs: list[str] | None = None
    structured_output: dict[str, Any] | None = None

    @field_validator("structured_output", mode="before")
    @classmethod
    def _from_text(cls, schema: Any) -> Any:
        try:
            return json.loads(schema) if isinstance(schema, str) else schema
        except RecursionError:
            raise ValueError("it is nested too deeply") from None

    def work(self) -> Json:
        prompt = {"instruction": f"{self.system_prompt}\n\n{self.question}", "schema": self.structured_output or None}
        return {"model": self.model, "prompt": prompt, "max_tokens": self.max_tokens}

    def rows(self, token: str) -> list[str] | Session:
        return self.list_inputs or super().rows(token)
