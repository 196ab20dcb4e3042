"""Every setting. Each is a key of `flowmill.yml` (with hyphens) and a `FLOWMILL_*` environment variable."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True, slots=True)
class Settings:
    home: Path
    """Where state lives."""
    project: Path | None = None
    """The folder of YAML files that is loaded, and the only one whose files definitions may read."""
    environ: Mapping[str, str] = field(default_factory=dict, repr=False)
    """The process's environment over the project's `.env`. Not a setting: read credentials here, not in `os`."""

    model: str = ""
    """Send every prompt to this model, as `provider/model`."""
    embedding_model: str = ""
    """Send every embedding call to this model."""
    rerank_model: str = "local/cross-encoder/ms-marco-MiniLM-L6-v2"
    """The model that reranks a search of documents, unless its task names one."""
    models: Mapping[str, str | tuple[str, ...]] = field(default_factory=dict)
    """Routes from a model name that definitions use to the model that answers for it, or to several in turn."""
    cache_replies: bool = False
    """Answer a repeated prompt from the store. A task's `connector.cache` overrides this."""
    model_attempts: int = 6
    """Attempts in all for a model call that fails for a passing reason."""
    model_reasks: int = 2
    """Times that a reply which breaks its schema is sent back to be corrected."""
    model_timeout: float = 600.0
    """Seconds for one model call."""
    max_output_tokens: int = 0
    """Most tokens in a reply, unless a task's `connector.max_tokens` says otherwise. 0 leaves it to the model."""

    daily_budget: float = 0.0
    """USD that all model calls together may cost in a day, counted in UTC. 0 sets no limit."""
    prices: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    """USD for a million `input` and `output` tokens, by `provider/model`, in place of the built-in table's."""
    batch_concurrency: int = 64
    """Rows of a batch at once, unless it says otherwise."""
    batch_poll_seconds: float = 60.0
    """The longest wait between two looks at a provider's batch."""
    instance_credentials: bool = False
    """Let object storage be reached with the cloud role of this machine."""

    connector_timeout: float = 300.0
    """Seconds for one connector call."""
    script_processes: int = 8
    """Most child processes that run Python connectors at once."""
    containers_as_processes: bool = False
    """Run scripts that name Docker or an image as processes of this machine, with no container around them."""
    servers: Mapping[str, str] = field(default_factory=dict)
    """Base URLs by connector name, in place of the one in its OpenAPI document."""

    smtp_url: str = field(default="", repr=False)
    """The server for mail whose definition names none, as `smtp://user:password@host:587` or `smtps://...`."""
    mail_from: str = ""
    """The sender of all mail through that server."""

    flow_globals: Mapping[str, Any] = field(default_factory=dict)
    """What every flow's templates see as `globals`."""
    plugin_defaults: tuple[Any, ...] = ()
    """Every flow's `pluginDefaults`, below its own."""
    defaults: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    """Keys for every workflow's tasks, by their type."""
    namespaces: Mapping[str, Mapping[str, Mapping[str, Any]]] = field(default_factory=dict)
    """By namespace, the `context` that its workflows start from, and the `variables` of its flows."""
    foreach_concurrency: int = 16
    """Items at once for `concurrent: true`."""
    max_result_mb: int = 128
    """Most megabytes in a connector's reply, and in one value that a run stores."""
    max_download_mb: int = 10_240
    """Most megabytes in a reply that is saved as a file."""
    store: str = field(default="", repr=False)
    """A MongoDB URL with a database, in place of the SQLite file in the home."""
    vectors: str = field(default="", repr=False)
    """A Qdrant server's URL, in place of the index in the home."""
    files: str = ""
    """A bucket's URL, under which runs' files and uploads are kept for every machine."""
    temporal: str = ""
    """Temporal's `host:port`, perhaps with `/namespace`. With it, runs are carried out by `flowmill worker`."""
    worker_timeout: float = 30.0
    """Seconds of silence after which a worker's runs go to another."""
    batch_shards: int = 32
    """Shards of one batch that are offered to a cluster's workers at once."""
    store_patience: float = 60.0
    """Seconds to keep retrying while the store or a batch's bucket fails, or Qdrant is over its rate limit."""

    max_runs: int = 500
    """Runs that one process carries out at once, not counting their children. Others wait as `queued`."""
    short_seconds: float = 360.0
    """How long a run of `class: short` may take."""
    max_queued: int = 2000
    """Runs that may wait in one server. Past that it answers 429."""
    max_request_mb: int = 64
    """Most megabytes in a request's body."""
    max_uploads_mb: int = 10240
    """Most megabytes of unexpired uploads for one user, or one token that is limited to workflows. 0 sets no limit."""
    drain_seconds: float = 25.0
    """How long a server that is told to stop lets its runs go on."""
    keep_days: float = 30.0
    """Days for which a server keeps a finished run. 0 sets no limit."""
    keep_audit_days: float = 400.0
    """Days for which a server keeps the audit log. 0 sets no limit."""
    keep_runs: int = 1_000_000
    """Most runs, and most cached replies, that a server keeps. 0 sets no limit."""
