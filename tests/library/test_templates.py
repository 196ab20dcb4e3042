import pytest
from hypothesis import given
from hypothesis import strategies as st

from flowmill import Flowmill
from flowmill.core.library import LIBRARY
from flowmill.formats.workflow import spec_of
from flowmill.formats.yaml import load_yaml
from flowmill.gallery.library import builtin, builtin_templates
from tests.support.provider import Provider


@pytest.fixture
def provider():
    with Provider() as provider:
        yield provider


@pytest.fixture
async def mill(tmp_path, provider):
    async with Flowmill(home=tmp_path / "home", environ=provider.environ) as mill:
        for name in ("knowledge-base", "chat-completions"):
            await mill.install(name)
        yield mill


def embedded(provider):
    return [text for request in provider.embeddings for text in request.texts]


async def passages(mill, source):
    filters = {"name": "knowledge-passage", "metadata.source": source}
    found = await mill.documents.search(filters, sort=["metadata.position", 1])
    return [document["value"]["text"] for document in found]


def split(text):
    return spec_of(builtin("mapping", "split-text")).outputs["passages"]({"text": text}, None)


async def test_the_library_is_strictly_valid_and_each_template_describes_itself(mill):
    folders = [LIBRARY / name for name in ("templates", "agents", "prompts", "mappings")]
    assert await mill.validate(folders, strict=True) == []
    for folder in builtin_templates().values():
        setup = load_yaml((folder / "_install.yml").read_text(), "_install.yml").value["setup"]
        assert setup.keys() >= {"title", "description", "value", "version", "example"}
        assert (folder / "README.md").is_file()


async def test_the_first_question_loads_the_samples_and_later_ones_do_not(mill, provider):
    provider.script("Bus 27.")
    run = await mill.run("ask", {"question": "Which bus runs from the railway station?"})
    assert run.outputs["answer"] == "Bus 27."
    best = run.outputs["passages"][0]
    assert best["source"] == "visiting" and "Bus 27" in best["text"] and best["text"] in provider.chats[0].user

    before = embedded(provider)
    await mill.run("ask", {"question": "Dogs?"})
    assert embedded(provider) == [*before, "Dogs?"]


async def test_loading_again_replaces_passages_and_embeds_only_new_text(mill, provider):
    await mill.run("load-text", {"source": "other", "text": "a\n\nb\n\nc\n\nd"})
    await mill.run("load-text", {"source": "notes", "text": "one\n\ntwo\n\nthree\n\nfour"})
    before = embedded(provider)
    await mill.run("load-text", {"source": "notes", "text": "new\n\none\n\nfour"})
    assert await passages(mill, "notes") == ["new", "one", "four"]
    assert await passages(mill, "other") == ["a", "b", "c", "d"]
    assert embedded(provider) == [*before, "new"]


@pytest.mark.parametrize("slip", [{"txet": "two"}, {"text": ""}, {"text": None}])
async def test_a_missing_text_removes_nothing(mill, slip):
    await mill.run("load-text", {"source": "notes", "text": "one"})
    run = await mill.run("load-text", {"source": "notes", **slip})
    assert run.outputs["workflow-status"] != "executed" and await passages(mill, "notes") == ["one"]


@given(st.lists(st.sampled_from(["word ", "End. ", "\n", "\r\n\r\n", "# Head\n", "x" * 450, "two words " * 40, "。"])))
def test_splitting_loses_nothing_and_keeps_passages_short(pieces):
    text = "".join(pieces)
    found = split(text)
    assert "".join("".join(found).split()) == "".join(text.split())
    assert all(0 < len(passage) <= 800 for passage in found)


def test_a_heading_stays_with_its_paragraph_and_sentences_stay_whole():
    assert split("# Hours\r\n\r\nTen to four.\r\n\r\nBus 27.") == ["# Hours\nTen to four.", "Bus 27."]
    assert {passage[-1] for passage in split("A sentence of some length. " * 100)} == {"."}


async def test_a_chat_gets_the_conversation_and_the_nearest_snippet(mill, provider):
    assert (await mill.run("load-snippets")).outputs["snippets"] == 5
    await mill.run("load-snippets")
    assert await mill.documents.count({"name": "content-snippet"}) == 5

    provider.script("Three years.")
    run = await mill.run("chat-completions", {"messages": [{"role": "user", "content": "Are gift vouchers valid?"}]})
    assert run.outputs == {"message": "Three years.", "workflow-status": "executed"}
    [chat] = provider.chats
    assert "helpful assistant" in chat.system
    assert "valid for three years" in chat.user and "Are gift vouchers valid?" in chat.user
