"""Connector tasks that the gateway answers without a script."""

import wave
from base64 import b64encode
from pathlib import Path

import pytest
from google.genai import Client

from flowmill.core.problem import FlowmillError
from flowmill.models import ModelChoice
from tests.support.provider import bag_of_words
from tests.support.provider_samples import PNG, SILENCE, VIDEO


@pytest.fixture(params=["", "vertex_ai"])
def google(request, gateway, caller):
    models = gateway(model="openai/for-prompts-only")
    return lambda command, **inputs: models.command(
        ModelChoice("google-genai", provider=request.param), command, inputs, caller
    )


async def test_search_gives_an_answer_and_its_sources(google, provider, caller):
    provider.script("It was a draw.")
    found = await google("invoke_search", search_query="Who won?", recency_days=7, location="global")
    assert (found["query"], found["answer"]) == ("Who won?", "It was a draw.")
    assert found["search_results"] == [{"title": "Example", "url": "https://example.com/source"}]
    assert provider.requests[0].kind == "search"
    assert "on or after 2" in provider.requests[0].user
    assert caller.usage[0].cost > 0


async def test_speech_is_a_wave_file_in_the_runs_folder(google, provider, caller):
    made = await google("invoke_tts", text="Goal!", voice_name="Puck", model_id="gemini-2.5-flash-tts")
    assert Path(made["file_path"]).parent == caller.folder()
    with wave.open(made["file_path"]) as sound:
        assert (sound.getframerate(), sound.readframes(10**6)) == (24000, SILENCE)
    assert provider.requests[0].model == "gemini-2.5-flash-tts"
    assert "Puck" in str(provider.requests[0].body)


async def test_an_image_is_made_from_a_prompt_and_pictures(google, provider, tmp_path):
    (tmp_path / "project" / "logo.png").write_bytes(PNG)
    inline = f"data:image/png;base64,{b64encode(PNG).decode()}"
    made = await google(
        "invoke_image", prompt="A crest", image_path_1="logo.png", image_path_2=None, images_base64=[inline]
    )
    assert Path(made["image_path"]).read_bytes() == PNG
    assert len(provider.requests[0].body["contents"][0]["parts"]) == 3


async def test_a_picture_outside_the_project_is_not_read(google, provider, tmp_path):
    (tmp_path / "private.png").write_bytes(PNG)
    with pytest.raises(FlowmillError, match="file-not-readable"):
        await google("invoke_image", prompt="Copy it", image_path=str(tmp_path / "private.png"))
    assert provider.requests == []


async def test_a_video_stays_in_the_runs_folder(google, caller):
    made = await google("invoke_video", prompt="A goal", output_path="../../goal.mp4")
    path = Path(made["video_path"])
    assert (path.parent, path.read_bytes(), path.name[:5]) == (caller.folder(), VIDEO, "goal-")


async def test_a_veo_job_is_polled_on_vertex(models, caller):
    inputs = {"prompt": "A goal", "model_name": "veo-3.1-generate-001", "poll_interval": 0.01}
    made = await models.command(ModelChoice("google-genai", provider="vertex_ai"), "invoke_video", inputs, caller)
    assert Path(made["video_path"]).read_bytes() == VIDEO
    with pytest.raises(FlowmillError, match="only be reached on Vertex"):
        await models.command(ModelChoice("google-genai"), "invoke_video", inputs, caller)


async def test_our_video_request_is_the_one_that_the_sdk_would_send(models, provider, caller):
    await models.command(
        ModelChoice("google-genai"), "invoke_video", {"prompt": "A goal", "aspect_ratio": "9:16"}, caller
    )
    with Client(api_key=provider.KEY, http_options={"base_url": provider.url}) as sdk:
        reply = sdk.interactions.create(**provider.requests[0].body)
    ours, theirs = ((each.path, each.body, each.headers.get("api-revision")) for each in provider.requests)
    assert ours == theirs
    assert reply.output_video.data == b64encode(VIDEO).decode()


async def test_a_missing_input_is_named(google):
    with pytest.raises(FlowmillError, match="'search_query' is missing"):
        await google("invoke_search", search_query=None)


async def test_prompts_embeddings_and_listings_work_from_connector_tasks(models, provider, caller):
    def run(connector, command, **inputs):
        assert models.serves(connector, command)
        return models.command(ModelChoice(connector), command, inputs, caller)

    assert (await run("machina-ai-fast", "invoke_prompt", prompt="Hi", api_key="own"))["content"] == "echo:Hi"
    assert provider.requests[0].key == "own"
    assert await run("vertex-embedding", "embed_documents", texts=["a", "b"]) == [bag_of_words("a"), bag_of_words("b")]
    assert (await run("openai", "invoke_embedding", text="a"))["embedding"] == bag_of_words("a")
    assert await run("groq", "list_models") == {"models": ["test-model"]}
    assert (await run("nvidia-nim", "health"))["healthy"]
    assert (await run("nvidia-nim", "completion_receipt"))["completed"]


def test_other_commands_are_left_to_scripts(models):
    pairs = [("google-genai", "invoke_music"), ("grok", "post-responses"), ("groq", "invoke_tts"), ("mine", "health")]
    assert not any(models.serves(*pair) for pair in pairs)
