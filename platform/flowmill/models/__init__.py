"""Every model behind one gateway: prompts, embeddings, and the commands of model connectors."""

from flowmill.models.connectors import is_model_connector
from flowmill.models.gateway import Models
from flowmill.models.values import Chat, Embeddings, ModelChoice, Reply

__all__ = ["Chat", "Embeddings", "ModelChoice", "Models", "Reply", "is_model_connector"]
