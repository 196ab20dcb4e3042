"""OpenAI's chat protocol, in which every workflow and agent is a model."""

from fastapi import APIRouter
from starlette.routing import Route

from flowmill.server.openai.completions import Completions
from flowmill.server.openai.errors import error_body
from flowmill.server.openai.models import get_model, list_models
from flowmill.server.protocol import Protocol

CHAT, completions = "/v1/chat/completions", Completions()
router = APIRouter()
router.routes += [
    Route(CHAT, completions, methods=["POST"], include_in_schema=False),
    Route("/v1/models", list_models, include_in_schema=False),
    Route("/v1/models/{name:path}", get_model, include_in_schema=False),
]
protocol = Protocol(("/v1/",), router, error_body, direct={("POST", CHAT): completions})
