"""A project whose batch goes to a provider with batch APIs."""

from contextlib import asynccontextmanager

from flowmill import Flowmill
from tests.support.batches import PROMPT, Batches, batch, text_of
from tests.support.definitions import install
from tests.support.provider_batches import BatchProvider

MODELS = {"openai": "gpt-4o-mini", "anthropic": "claude-haiku-4-5", "gemini": "gemini-2.5-flash"}


def job(vendor="openai", **config):
    return batch(**{"mode": "provider", "model": f"{vendor}/{MODELS.get(vendor)}"} | config)


def sent(batch):
    return sorted(map(text_of, batch.requests.values()))


@asynccontextmanager
async def jobs_in(tmp_path, **settings):
    """Settings go in flowmill.yml, so that `another()` has them too."""
    (project := tmp_path / "project").joinpath("in").mkdir(parents=True)
    settings = {"batch_poll_seconds": 0.02, "model_attempts": 1} | settings
    (project / "flowmill.yml").write_text("".join(f"{key.replace('_', '-')}: {settings[key]}\n" for key in settings))
    with BatchProvider(lambda request: text_of(request).upper()) as provider:
        async with Flowmill(tmp_path / "home", project, provider.environ) as mill:
            await install(mill, PROMPT)
            yield Batches(mill, provider, project)
