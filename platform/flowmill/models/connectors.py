"""Connector names that stand for models, and so need no script."""

from flowmill.models.provider import Provider, providers

# Names from Machina's gallery. A router has no provider of its own: the task's `provider` or `model` decides.
_ROUTERS = {"machina-ai", "machina-gcp-ai"}
_PROVIDERS = {
    "google-genai": "gemini",
    "google-vertex": "vertex",
    "vertex-embedding": "vertex",
    "machina-ai-fast": "groq",
    "sdk-openai": "openai",
    "grok-llm": "xai",
    "xai grok": "xai",
}


def is_model_connector(name: str) -> bool:
    """Whether prompts and embeddings can name this connector without its being installed."""
    return name in _ROUTERS or provider_of(name) is not None


def provider_of(name: str) -> Provider | None:
    """The provider that a connector's name, or a task's `provider`, stands for."""
    name = name.lower()
    return providers().get(_PROVIDERS.get(name) or name.replace("-", "_"))
