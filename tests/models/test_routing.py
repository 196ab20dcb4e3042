"""Which model answers, and which credential goes where."""

import json

import pytest

from flowmill.core.problem import FlowmillError
from flowmill.models import Chat, ModelChoice, is_model_connector
from tests.support.provider import Provider, Say

HELLO = Chat([{"role": "user", "content": "Hello"}])
ACCOUNT = {"credential": "{}", "project_id": "p"}


@pytest.mark.parametrize(
    ("choice", "model"),
    [
        (ModelChoice("google-genai", "gemini-2.5-pro", "vertex_ai"), "vertex/gemini-2.5-pro"),
        (ModelChoice("google-genai", "gemini-2.5-pro", variables=ACCOUNT), "vertex/gemini-2.5-pro"),
        (ModelChoice("google-genai", "gemini-2.5-pro", variables={"credential": None}), "gemini/gemini-2.5-pro"),
        (ModelChoice("google-genai", "gemini-x", "vertex_ai", variables={"api_key": "k"}), "gemini/gemini-x"),
        (ModelChoice("machina-ai", "claude-haiku-4-5", "vertex_anthropic"), "vertex_anthropic/claude-haiku-4-5"),
        (ModelChoice("machina-ai-fast", "llama"), "groq/llama"),
        (ModelChoice("groq", "openai/gpt-oss-120b"), "groq/openai/gpt-oss-120b"),
        (ModelChoice("nvidia-nim", "nvidia/nemotron"), "nvidia_nim/nvidia/nemotron"),
        (ModelChoice("xAI Grok", "grok-1.5-flash"), "xai/grok-1.5-flash"),
        (ModelChoice("never-defined", "gemini-1.5-flash"), "gemini/gemini-1.5-flash"),
        (ModelChoice("mine", "org/llama", variables={"base_url": "http://localhost/v1"}), "openai/org/llama"),
        (ModelChoice("openai"), "openai/gpt-5-mini"),
        (ModelChoice("openai", "local/org/model"), "local/org/model"),
        (ModelChoice("groq", "default", variables={"api_key": "k"}), "groq/openai/gpt-oss-120b"),
        (ModelChoice(model="mistral/mistral-large"), "mistral/mistral-large"),
        (ModelChoice("never-defined"), "local/HuggingFaceTB/SmolLM2-360M-Instruct"),
    ],
)
def test_a_choice_names_one_model_and_that_name_can_be_chosen_again(gateway, choice, model):
    models = gateway(environ={})
    assert models.chat_model(choice) == models.chat_model(ModelChoice(model=model)) == model


def test_default_is_the_setting_then_a_provider_with_a_key_then_local(gateway):
    default, keyed = ModelChoice(model="default"), {"ANTHROPIC_API_KEY": "k"}
    assert gateway(environ=keyed, model="groq/x").chat_model(default) == "groq/x"
    assert gateway(environ=keyed, models={"default": "groq/y"}).chat_model(default) == "groq/y"
    assert gateway(environ=keyed).chat_model(default) == "anthropic/claude-haiku-4-5"
    assert gateway(environ=keyed).embedding_model(default) == "local/Xenova/all-MiniLM-L6-v2"


def test_the_settings_take_every_call(gateway):
    models = gateway(model="served-here", embedding_model="openai/embedder", models={"gemini-2.5-pro": "groq/x"})
    assert models.chat_model(ModelChoice("google-genai", "gemini-2.5-pro")) == "openai/served-here"
    assert models.embedding_model(ModelChoice("machina-ai-fast")) == "openai/embedder"


def test_routes_are_followed_to_their_end(gateway):
    routes = {"gemini-a": "gemini-b", "vertex_ai/gemini-b": "gpt-9", "x": "groq/x", "p": "q", "q": "p"}
    models = gateway(models=routes)
    assert models.chat_model(ModelChoice(model="gemini/gemini-a")) == "gemini/gemini-b"
    assert models.chat_model(ModelChoice(model="vertex/gemini-a")) == "openai/gpt-9"
    assert models.chat_model(ModelChoice(model="x")) == "groq/x"
    with pytest.raises(FlowmillError, match="route-loop"):
        models.chat_model(ModelChoice("groq", "p"))


@pytest.mark.parametrize(
    ("choice", "words"),
    [
        (ModelChoice("google-genai", "gemini-2.5-pro", variables={"api_key": None}), "set GEMINI_API_KEY"),
        (ModelChoice("google-genai", "gemini-2.5-pro", "vertex_ai"), "no-model-key"),
        (ModelChoice("anthropic"), "set ANTHROPIC_API_KEY"),
        (ModelChoice("openrouter"), "no-model"),
        (ModelChoice(model="mystery"), "unknown-provider"),
        (ModelChoice(model="opnai/gpt-5"), "write 'openai'"),
        (ModelChoice(model="huggingface/http://localhost/"), "bad-model-name"),
        (ModelChoice(model="vertex/gemini", location="localhost/"), "bad-location"),
        (ModelChoice(model="vertex/gemini", variables={"credential": "/some/file.json"}), "is not JSON"),
        (ModelChoice(model="vertex/gemini", variables={"credential": {"type": "external_account"}}), "`type`"),
        (ModelChoice(model="vertex/gemini", variables={"credential": {"type": "service_account"}}), "is missing"),
        (ModelChoice("openai", variables={"base_url": "localhost/v1"}), "bad-url"),
    ],
)
async def test_no_other_model_steps_in_for_one_that_cannot_be_used(gateway, provider, caller, choice, words):
    environ = {"GROQ_API_KEY": "k", "GROQ_BASE_URL": f"{provider.url}/v1"}
    with pytest.raises(FlowmillError) as caught:
        await gateway(environ=environ).chat(choice, HELLO, caller)
    assert words in str(caught.value)
    assert provider.requests == []


async def test_the_operators_key_stays_away_from_a_definitions_server(models, caller, guarded):
    with Provider() as theirs:
        await models.chat(ModelChoice("openai", variables={"base_url": f"{theirs.url}/v1"}), HELLO, caller)
        for connector in ("gemini", "vertex", "anthropic", "bedrock"):
            with pytest.raises(FlowmillError, match=r"no-model-key|base-url-refused"):
                await models.chat(ModelChoice("", "m", connector, variables={"base_url": theirs.url}), HELLO, caller)
        own = {"base_url": theirs.url, "api_key": "their-key"}
        await models.chat(ModelChoice("google-genai", variables=own), HELLO, caller)
    assert [request.key for request in theirs.requests] == ["", "their-key"]
    assert guarded == []


@pytest.mark.parametrize("model", ["openai/m", "gemini/m"])
async def test_a_key_does_not_follow_a_redirect(models, provider, caller, model):
    with Provider() as elsewhere:
        provider.reply = lambda request: Say(status=307, headers={"Location": elsewhere.url + request.path})
        with pytest.raises(FlowmillError):
            await models.chat(ModelChoice(model=model), HELLO, caller)
    assert elsewhere.requests == []


@pytest.mark.parametrize("options", [{"models": {"llama": "openai/gpt-5"}}, {"model": "openai/gpt-5"}])
@pytest.mark.parametrize("choice", [{"connector": "groq"}, {"connector": "machina-ai", "provider": "groq"}])
async def test_a_definitions_key_does_not_follow_a_route(gateway, provider, caller, guarded, options, choice):
    choice = ModelChoice(**choice, model="llama", variables={"api_key": "groq-key"})
    await gateway().chat(choice, HELLO, caller)
    routed = gateway(**options)
    await routed.chat(choice, HELLO, caller)
    assert (await routed.chat(choice, HELLO, caller)).model == "openai/gpt-5"
    assert [request.key for request in provider.requests] == ["groq-key", provider.KEY, provider.KEY]
    assert guarded == [provider.KEY]


@pytest.mark.parametrize("model", ["vertex/gemini-3.5-flash", "vertex_anthropic/claude-haiku-4-5"])
async def test_vertex_takes_a_definitions_account_or_the_operators_file(gateway, provider, caller, tmp_path, model):
    key_file = tmp_path / "key.json"
    key_file.write_text(provider.service_account, encoding="utf-8-sig")
    environ = {"GOOGLE_VERTEX_BASE_URL": provider.url, "GOOGLE_APPLICATION_CREDENTIALS": str(key_file)}
    models = gateway(environ=environ)
    own = {"credential": json.loads(provider.service_account), "project_id": "theirs"}
    for choice in (ModelChoice(model=model, location="us-east5", variables=own), ModelChoice(model=model)) * 2:
        assert (await models.chat(choice, HELLO, caller)).text == "echo:Hello"
    assert "/projects/theirs/locations/us-east5/" in provider.requests[0].path
    assert f"/projects/{provider.PROJECT}/locations/global/" in provider.requests[1].path
    assert ({request.key for request in provider.requests}, provider.sign_ins) == ({provider.TOKEN}, 2)


def test_model_connectors_are_known_without_being_installed():
    assert all(map(is_model_connector, ["google-genai", "vertex-embedding", "machina-ai", "nvidia-nim", "openai"]))
    assert not any(map(is_model_connector, ["google-storage", "stability", ""]))
