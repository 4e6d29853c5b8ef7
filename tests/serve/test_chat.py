"""The official `openai` client against a real server."""

import asyncio

import httpx2
import openai
import pytest

from serve.chat import ChatAnswer
from serve.errors import ApiError

pytestmark = pytest.mark.slow

OPENING = "Ann’s door stuck."
ASK = [{"role": "user", "content": OPENING}]


@pytest.fixture
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=server.url + "v1", api_key="none", http_client=direct) as client:
        yield client


def test_it_lists_the_models(client):
    listed = list(client.models.list())
    assert [model.id for model in listed] == ["tiny", "graph"]
    assert all(openai.types.Model.model_validate(model.to_dict()) for model in listed)


@pytest.mark.parametrize(
    ("model", "kind", "ours", "plan"),
    [
        ("tiny", "bpot", {"flashbacks": [3], "length": 3, "best_of": 1}, ["events", "order"]),
        ("graph", "graphplan", {"length": 3, "lambda": 0.2}, ["phrases", "words"]),
    ],
)
def test_it_gets_and_streams_the_story_routes_stories(client, server, model, kind, ours, plan):
    shared = {"n": 2, "seed": 4, "temperature": 0.5}
    body = {"text": OPENING, "story_temperature": 0.5} | shared | ours
    stories = server.call(f"v1/{kind}/story", body).json["stories"]
    ask = {"model": model, "messages": ASK, "extra_body": ours, **shared}

    answer = client.chat.completions.create(**ask)
    assert openai.types.chat.ChatCompletion.model_validate(answer.to_dict())
    assert (answer.model, answer.seed, answer.warnings) == (model, 4, [])
    chunks = list(client.chat.completions.create(**ask, stream=True))
    assert all(openai.types.chat.ChatCompletionChunk.model_validate(c.to_dict()) for c in chunks)
    with client.chat.completions.stream(**ask) as stream:
        gathered = stream.until_done().current_completion_snapshot

    for index, story in enumerate(stories):
        whole = answer.choices[index]
        first, *middle, last = (c.choices[0] for c in chunks if c.choices[0].index == index)
        assert whole.message.content == gathered.choices[index].message.content == story["text"]
        assert "".join(choice.delta.content for choice in middle) == story["text"]
        assert whole.plan == first.plan == last.plan == {name: story[name] for name in plan}
        assert (first.delta.role, len(middle)) == ("assistant", 3)
        assert whole.finish_reason == last.finish_reason == story["finish_reason"]
        assert whole.to_dict().get("critic") == last.to_dict().get("critic") == story.get("critic")


def test_what_is_not_read_gets_a_warning_and_what_asks_for_nothing_is_accepted(client):
    parts = [{"type": "text", "text": "Bo"}, {"type": "text", "text": "sang."}]
    messages = [{"role": "system", "content": "Rhyme."}, *ASK, {"role": "user", "content": parts}]
    neutral = {"frequency_penalty": 0, "stop": None, "n": None, "top_p": 1, "tools": []}
    answer = client.chat.completions.create(model="tiny", messages=messages, user="bo", **neutral)
    assert answer.choices[0].sentences[0] == "Bo sang."
    assert answer.warnings == [
        "user is not supported, and had no effect.",
        "Only the last user message was read. The model takes no instructions.",
    ]


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"max_tokens": 9}, "max_tokens", "not supported. Use length"),
        ({"tools": [{"type": "function"}], "stream": True}, "tools", "not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
        ({"presence_penalty": 0.5}, "presence_penalty", "not supported"),
        ({"flashback": [2]}, "flashback", "Did you mean 'flashbacks'?"),
        ({"lambda": 0.5}, "lambda", "tiny is a bpot model"),
        ({"flashbacks": [1], "stream": True}, "flashbacks", "from 2"),
        ({"model": "gpt-4"}, "model", "tiny, graph"),
        ({"messages": [{"role": "system", "content": "Hi."}]}, "messages", "no user message"),
        ({"messages": [{"role": "user", "content": [{"type": "file"}]}]}, "messages", "Only text"),
        ({"messages": [{"role": "user", "content": "x" * 2001}]}, "text", "2,000"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(client, fields, field, words):
    with pytest.raises(openai.APIStatusError) as refusal:
        client.chat.completions.create(model="tiny", messages=ASK, extra_body=fields)
    assert refusal.value.status_code == (404 if field == "model" else 422)
    assert refusal.value.body["field"] == field and words in refusal.value.body["message"]


def test_an_error_in_mid_stream_is_raised_by_the_client():
    async def messages():
        yield "plan", {"index": 0, "phrases": ["run"]}
        raise ApiError(503, "The deadline passed.")

    async def body():
        return "".join([event async for event in ChatAnswer("tiny", 0, []).events(messages())])

    answer = httpx2.Response(200, text=asyncio.run(body()))
    replay = httpx2.Client(transport=httpx2.MockTransport(lambda _: answer))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=replay)
    stream = client.chat.completions.create(model="tiny", messages=ASK, stream=True)
    assert next(stream).choices[0].plan == {"phrases": ["run"]}
    with pytest.raises(openai.APIError, match="The deadline passed"):
        next(stream)
