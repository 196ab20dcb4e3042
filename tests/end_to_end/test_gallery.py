"""Templates from Machina's gallery, unchanged, through real SDK calls to scripted servers on loopback."""

import json
from datetime import datetime

import pytest

from tests.support.gallery import API_KEY, gallery_world
from tests.support.provider import Provider, instance


@pytest.fixture
async def world(tmp_path, monkeypatch):
    async with gallery_world(tmp_path / "home", monkeypatch) as world:
        yield world


def saying(**fields):
    """A reply that fits the prompt's schema and has these fields."""
    return lambda request: instance(request.schema) | fields


def sent(request):
    """The inputs in a prompt's user message."""
    return dict(part.split(":\n", 1) for part in request.user.split("\n\n"))


def values(documents):
    return [document["value"] for document in documents]


async def test_summarize_article_sends_the_article_to_vertex_and_returns_the_text(world):
    await world.install("agent-templates/article-summary")
    world.provider.script("- One.\n- Two.\n- Three.")

    outputs = await world.outputs("summarize-article", article_text="São Paulo won 2-1.")

    assert outputs == {"result": "- One.\n- Two.\n- Three.", "workflow-status": "executed"}
    [call] = world.provider.requests
    assert (call.protocol, call.model, call.key) == ("vertex", "gemini-2.5-flash", Provider.TOKEN)
    assert f"/projects/{Provider.PROJECT}/locations/global/" in call.path
    assert (call.schema, call.temperature, call.user) == (None, 0, "article_text:\nSão Paulo won 2-1.")
    assert call.system == (await world.mill.catalog.find("prompt", "summarize-article-prompt")).body["instruction"]


def briefing(*contents):

    def reply(request):
        whole = instance(request.schema)
        parts = [{"title": f"Part {n}", "content": text} for n, text in enumerate(contents)]
        return whole | {"sections": [whole["sections"][0] | part for part in parts]}

    return reply


FACTS = ["goalkeepers wear gloves", "corners come from deflections", "penalties are taken at eleven metres"]
FACTS += [f"fact{n} stands alone" for n in range(7)]
QUESTIONS = [{"title": f"Q{n}?", "answers": [{"title": a, "correct": a == "a"} for a in "abcd"]} for n in range(10)]


@pytest.mark.parametrize(
    "topic",
    [
        "Football",
        "\" + str(1/0) + \"'''",
        "{1/0} {{topic}} {data-topic} \\",
        "$.get('credential') $.(credential)",
        "$TEMP_CONTEXT_VARIABLE_VERTEX_AI_CREDENTIAL",
    ],
)
async def test_quizzes_by_topic_stores_what_the_model_wrote_and_the_topic_stays_data(world, topic):
    await world.install("agent-templates/template-quizzes")
    world.provider.script(briefing(*FACTS), saying(questions=QUESTIONS))

    outputs = await world.outputs("quizzes-by-topic", topic=topic)

    assert outputs == {"topic": topic, "questions": QUESTIONS, "workflow-status": "executed"}
    snippets = [{"text": text, "title": f"{topic} - Part {n}", "metadata": {}} for n, text in enumerate(FACTS)]
    assert values(await world.stored("content-snippet")) == snippets
    assert values(await world.stored("content-quiz")) == QUESTIONS
    first, second = world.provider.chats
    assert sent(first) == {"topic": topic}
    assert sent(second)["data-topic"] == topic
    assert [section["content"] for section in json.loads(sent(second)["data-briefing"])["sections"]] == FACTS
    embedded = [json.loads(text) for request in world.provider.embeddings for text in request.texts]
    assert embedded == [*snippets, *QUESTIONS]
    assert not any("PRIVATE KEY" in json.dumps(request.body) for request in world.provider.requests)


async def test_quizzes_by_topic_does_nothing_without_a_topic(world):
    await world.install("agent-templates/template-quizzes")

    assert await world.outputs("quizzes-by-topic") == {"topic": None, "questions": None, "workflow-status": "skipped"}
    assert world.provider.requests == []


async def test_chat_completions_answers_from_the_five_nearest_snippets(world):
    await world.install("agent-templates/template-quizzes", "agent-templates/chat-completion")
    world.provider.script(briefing(*FACTS), saying(questions=QUESTIONS))
    await world.outputs("quizzes-by-topic", topic="football")
    world.provider.script({"choices": [{"message": {"role": "assistant", "content": "Eleven."}}]})
    messages = [{"role": "user", "content": "football penalties: how many metres"}]

    outputs = await world.outputs("chat-completions", messages=messages)

    assert outputs == {"message": "Eleven.", "workflow-status": "executed"}
    search, call = world.provider.requests[-2:]
    assert (search.model, search.texts) == ("text-embedding-004", [messages[0]["content"]])
    assert (call.model, list(call.schema["properties"])) == ("gemini-2.5-pro", ["choices", "object"])
    assert json.loads(sent(call)["messages"]) == messages
    found = json.loads(sent(call)["documents"])
    assert (len(found), found[0]["text"]) == (5, FACTS[2])


async def test_two_turns_with_the_assistant_make_one_thread_of_four_messages(world):
    await world.install("agent-templates/machina-assistant")
    await world.outputs("machina-assistant-populate-knowledge")
    [quiz] = await world.mill.documents.search({"metadata.category": "quizzes"})
    thread_id = None

    for turn, question in enumerate(["How do I make a quiz?", "And store it?"], 1):
        answer, messages = f"Answer {turn}", [{"role": "user", "content": question}]
        reasoning = saying(search_query=quiz["value"]["content"])
        world.provider.script(reasoning, saying(response=answer, suggestions=["More", "Less"]))

        outputs = await world.outputs("machina-assistant-executor", messages=messages, thread_id=thread_id)

        [thread] = await world.stored("thread")
        thread_id, history = outputs["thread_id"], thread["value"]["messages"]
        assert (thread_id, thread["value"]["status"]) == (thread["_id"], "idle")
        assert thread["metadata"]["agent_id"] == "machina-assistant"
        assert (outputs["content"], outputs["response_text"]) == (answer, answer)
        assert (outputs["suggestions"], outputs["workflow-status"]) == (["More", "Less"], "executed")
        assert [message["role"] for message in history] == ["user", "assistant"] * turn
        assert [message["content"] for message in history[-2:]] == [messages, answer]
        thinking, answering = map(sent, world.provider.chats[-2:])
        assert list(thinking) == ["_1-conversation-history", "_2-user-messages"]
        assert json.loads(thinking["_1-conversation-history"]) == history[:-2]
        assert json.loads(answering["knowledge_docs"])[0]["title"] == quiz["value"]["title"]


@pytest.fixture
async def truth(world):
    await world.install("agent-templates/truth-point")
    return lambda action, /, **inputs: world.outputs(f"truth-point-{action}", **inputs)


KAFKA = {"kind": "connector", "name": "kafka", "description": "kafka topics " * 20}
PODCAST = {"kind": "agent", "name": "podcast", "description": "spoken audio " * 20}


async def test_truth_point_keeps_one_document_for_a_component_and_its_verdicts(world, truth):
    assert (await truth("ingest", **KAFKA, version="1"))["component_id"] == "connector:kafka"
    await truth("ingest", **PODCAST)
    feedback = await truth("feedback", component_id="connector:kafka", verdict="success")
    assert [c["component_id"] for c in (await truth("query", query="kafka topics"))["components"]] == [
        "connector:kafka"
    ]
    await truth("ingest", **KAFKA, version="2", files=[{"path": "a.yml"}])

    kafka, podcast = await world.stored("machina-knowledge")
    assert (kafka["_id"], podcast["metadata"]) == (feedback["document_id"], {"component_id": "agent:podcast"})
    component = (await truth("fetch", component_id="connector:kafka"))["component"]
    assert (component["version"], component["file_paths"], component["last_verdict"]) == ("2", ["a.yml"], "success")
    assert len(component["verdict_history"]) == 1
    [found] = (await truth("query", query="spoken audio"))["components"]
    assert found["name"] == "podcast" and 0.9 < found["similarity"] < 1
    assert len((await truth("query", query="audio kafka", limit=1))["components"]) == 1
    assert (await truth("fetch", component_id="other"))["found"] is False
    assert (await truth("feedback", component_id="other", verdict="fail"))["workflow-status"] == "skipped"
    assert {(request.protocol, request.model) for request in world.provider.requests} == {
        ("vertex", "text-embedding-004")
    }


async def test_truth_point_opens_and_resolves_incidents(world, truth):
    await truth("incident-open", component_id="api")
    await truth("incident-open", component_id="db", level="degraded")
    api, db = (await truth("active-incidents"))["incidents"]

    await truth("incident-resolve", id=api["id"])
    await truth("incident-open", component_id="cdn")

    active = await truth("active-incidents")
    assert (active["count"], active["incidents"][0], db["level"]) == (2, db, "degraded")
    [document] = await world.stored("platform-incidents")
    assert datetime.fromisoformat(document["value"]["incidents"][0]["ended_at"])


async def test_truth_point_replaces_a_convention_and_a_lesson_that_it_already_has(world, truth):
    for key, text in [("a", "old"), ("b", "other"), ("a", "new")]:
        await truth("deploy-convention-add", repo=key, notes=text)
        await truth("lesson-add", id=key, title=text, applies_to=[key])
    world.provider.script(saying(id="c", title="learnt", relevant_to_failure=True))
    world.provider.script(saying(id="d", relevant_to_failure=False))
    learnt = await truth("lesson-from-failure", job_task="deploy", failure_summary="timed out")
    await truth("lesson-from-failure", job_task="deploy")

    assert (learnt["extracted_id"], sent(world.provider.chats[0])["failure_summary"]) == ("c", "timed out")
    conventions = (await truth("deploy-convention-get", repo="a"))["conventions"]
    assert [(each["repo"], each["notes"]) for each in conventions] == [("b", "other"), ("a", "new")]
    assert [lesson["title"] for lesson in (await truth("lessons-active"))["lessons"]] == ["other", "new", "learnt"]
    assert len(await world.stored("deploy-conventions")) == len(await world.stored("lessons-learned")) == 1


async def test_truth_point_gives_the_model_what_it_knows(world, truth):
    await truth("ingest", **KAFKA)
    await truth("ingest", **PODCAST)
    await truth("lesson-add", id="retry", title="Retry")
    await truth("incident-open", component_id="api")
    await truth("deploy-convention-add", repo="org/site")
    world.provider.script(saying(verdict="request-changes", summary="No."), saying(mode="plan", warnings=["Careful"]))

    review = await truth("review-pr", pr_title="kafka topics", pr_diff="+ {x}")
    plan = await truth("pre-flight-task", task="spoken audio")

    assert (review["verdict"], review["summary"], review["workflow-status"]) == ("request-changes", "No.", "executed")
    assert (plan["mode"], plan["warnings"], plan["workflow-status"]) == ("plan", ["Careful"], "executed")
    reviewing, planning = map(sent, world.provider.chats)
    assert reviewing["pr_diff"] == "+ {x}"
    for inputs, key, field, expected in [
        (reviewing, "similar_components", "component_id", "connector:kafka"),
        (reviewing, "active_incidents", "component_id", "api"),
        (reviewing, "active_lessons", "id", "retry"),
        (planning, "similar_components", "component_id", "agent:podcast"),
        (planning, "known_repos", "repo", "org/site"),
    ]:
        assert [each[field] for each in json.loads(inputs[key])] == [expected]


async def sync_twice(world, template, name, route, first, second, **inputs):
    """Returns the second run's outputs and its request."""
    await world.install(f"connectors/{template}")
    world.api.on(route, first, second)
    await world.outputs(name, **inputs)
    outputs = await world.outputs(name, **inputs)
    assert [f"{request.method} {request.path}" for request in world.api.requests] == [route, route]
    return outputs, world.api.requests[-1]


async def test_api_football_updates_its_summary_and_saves_each_league_anew(world):
    def leagues(name):
        return {"response": [{"league": {"name": name}, "country": {"name": "Brazil"}}]}

    replies = leagues("Serie A"), leagues("Serie B")
    _, request = await sync_twice(
        world, "api-football", "api-football-sync-leagues", "GET /leagues", *replies, season=2026, current=True
    )

    assert (request.query, request.headers["x-apisports-key"]) == ({"season": "2026", "current": "true"}, API_KEY)
    [summary] = values(await world.stored("leagues"))
    assert (summary["data"], type(summary["execution"])) == (replies[1]["response"], datetime)
    saved = [(each["title"], each["metadata"]) for each in await world.stored("football-league")]
    assert saved == [(f"Brazil Serie {letter}", {"document_type": "league"}) for letter in "AB"]


async def test_sportradar_nfl_keeps_one_document_for_each_team(world):
    first = {"teams": [{"id": "1", "name": "Bears"}, {"id": "2", "name": "Jets"}]}
    second = {"teams": [{"id": "2", "name": "Giants"}, {"id": "3", "name": "Rams"}]}

    _, request = await sync_twice(
        world, "sportradar-nfl", "sportradar-nfl-sync-teams", "GET /league/teams.json", first, second
    )

    assert request.target == f"/league/teams.json?api_key={API_KEY}"
    teams = [(team["metadata"]["team_id"], team["title"]) for team in await world.stored("nfl-team")]
    assert teams == [("1", "Bears"), ("2", "Giants"), ("3", "Rams")]


async def test_sportradar_soccer_keeps_one_table_for_a_season(world):
    route, replies = "GET /seasons/sr:season:7/standings.json", [{"standings": [{"round": n}]} for n in (1, 2)]

    outputs, request = await sync_twice(
        world, "sportradar-soccer", "sportradar-soccer-sync-standings", route, *replies, season_id="sr:season:7"
    )

    assert outputs == {"standings": [{"round": 2}], "workflow-status": "executed"}
    assert list(request.query.items()) == [("api_key", API_KEY)]
    [table] = await world.stored("standings")
    assert (table["metadata"], table["value"]["data"]) == ({"season_id": "sr:season:7"}, [{"round": 2}])
    assert world.provider.requests == []


async def test_kalshi_maps_its_markets_and_embeds_their_titles(world):
    replies = [{"markets": [{"ticker": t, "title": "Wins?", "yes_bid": bid} for t in "AB"]} for bid in (40, 55)]

    outputs, request = await sync_twice(
        world, "kalshi", "kalshi-sync-markets", "GET /markets", *replies, series_ticker="NFL", event_ticker="E"
    )

    assert (outputs["workflow-status"], request.query) == ("executed", {"series_ticker": "NFL", "event_ticker": "E"})
    assert [(m["id"], m["yesBid"]) for m in values(await world.stored("kalshi-markets"))] == [("A", 55), ("B", 55)]
    assert world.provider.embeddings[0].texts == ["A - Wins?", "B - Wins?"]


async def test_bwin_keeps_one_document_for_each_market(world):
    def fixtures(odds):
        markets = [{"id": n, "name": {"text": "Total"}, "value": n, "odds": odds} for n in (1, 2)]
        return {"items": [{"name": {"text": "A v B"}, "markets": markets}]}

    route, inputs = "GET /offer/api/4/br/fixtures", {"country": "br", "competitionIds": "9", "fixtureIds": "2:7"}
    _, request = await sync_twice(world, "bwin", "bwin-sync-odds", route, fixtures(1.5), fixtures(2.5), **inputs)

    assert (request.headers["Bwin-AccessId"], request.headers["Bwin-AccessIdToken"]) == (API_KEY, API_KEY)
    assert (request.query["fixtureIds"], request.query["isInPlay"]) == ("2:7", "false")
    markets = [(m["metadata"], m["title"], m["value"]["odds"]) for m in await world.stored("market-odds")]
    assert markets == [({"market_code": "2:7", "market_id": n}, f"A v B | Total {n}", 2.5) for n in "12"]


async def test_american_football_lays_each_games_metadata_over_the_tasks(world):
    def games(away):
        teams = {"home": {"name": "Bears"}, "away": {"name": away}}
        return {"response": [{"game": {"id": 7}, "league": {"name": "NFL"}, "teams": teams}]}

    _, request = await sync_twice(
        world, "american-football", "american-football-sync-games", "GET /games", games("TBD"), games("Jets"), league=1
    )

    assert (request.target, request.headers["x-apisports-key"]) == ("/games?league=1", API_KEY)
    [game] = await world.stored("sport:Event")
    assert game["metadata"] == {"document_type": "american-football-game", "event_code": "urn:americanfootball:game:7"}
    assert world.provider.embeddings[-1].texts == [game["title"]] == ["Bears vs Jets - NFL"]
