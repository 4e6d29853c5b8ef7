"""OpenAI's own client, LangChain's, and the requests of chat programs, against a real server."""

import asyncio
import re

import httpx2
import openai
import pytest
import transformers

from serve.chat_answers import ChatAnswer
from serve.errors import ApiError

pytestmark = pytest.mark.slow

OPENING = "Ann’s door stuck."
ASK = [{"role": "user", "content": OPENING}]
SILLY_TAVERN = {
    "messages": [
        {"role": "system", "content": "Play Ann."},
        {"role": "system", "content": "Hello?", "name": "example_user"},
        {"role": "assistant", "content": "Come in."},
        *ASK,
        {"role": "system", "content": "Stay in character."},
    ],
    **{"temperature": 1, "max_tokens": 300, "presence_penalty": 0, "frequency_penalty": 0},
    **{"top_p": 1, "stream": True},
}
TOOL = {"type": "function", "function": {"name": "now", "parameters": {"type": "object"}}}
PROGRAMS = {
    "Open WebUI": {"messages": ASK, "stream": True, "tools": [TOOL] * 30},
    "Open WebUI's titles": {"messages": ASK, "stream": False, "max_tokens": 1000},
    "Open WebUI's advanced": {"messages": ASK * 2, "stream": True, "logit_bias": "", "top_k": 40}
    | {"frequency_penalty": 1.1, "repeat_penalty": 1.1, "num_ctx": 2048, "min_p": 0.05},
    "SillyTavern": SILLY_TAVERN,
    "SillyTavern's extras": SILLY_TAVERN
    | {"seed": -1, "top_k": 0, "n": 1, "logit_bias": {}, "stop": [], "repetition_penalty": 1},
    "others": {"messages": ASK, "stream": False, "top_k": -1, "tools": [], "stream_options": None},
}
"""As Open WebUI 0.12 and SillyTavern 1.19 make them, by their source."""


@pytest.fixture
def client(server):
    direct = openai.DefaultHttpxClient(trust_env=False)
    with openai.OpenAI(base_url=server.url + "v1", api_key="none", http_client=direct) as client:
        yield client


def test_it_lists_the_models(client):
    listed = list(client.models.list())
    assert [model.id for model in listed] == ["novelist", "local", "tiny", "graph"]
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
    answer = client.chat.completions.create(
        model="tiny", messages=messages, user="bo", max_tokens=9, **neutral
    )
    assert answer.choices[0].sentences[0] == "Bo sang."
    assert answer.warnings == [
        "user is not supported, and had no effect.",
        "max_tokens is not supported, and had no effect.",
        "Only the last user message was read. The model takes no instructions.",
    ]


def reply(client, messages=ASK, model="local", **options):
    """The whole answer, once its stream has been found to say the same."""
    ask = {"model": model, "messages": messages, "seed": 1} | options
    answer = client.chat.completions.create(**ask)
    usage = {"stream": True, "stream_options": {"include_usage": True}}
    *chunks, last = client.chat.completions.create(**ask, **usage)
    [choice] = answer.choices
    assert "".join(chunk.choices[0].delta.content for chunk in chunks) == choice.message.content
    assert chunks[0].choices[0].delta.role == "assistant"
    assert [c.choices[0].finish_reason for c in chunks][-1:] == [choice.finish_reason]
    assert (last.choices, last.usage) == ([], answer.usage)
    return choice.message.content, choice.finish_reason, answer.usage


def test_a_chat_model_reads_every_turn_and_keeps_to_max_tokens(client, chat_folder):
    turns = [("system", "Rhyme."), ("user", "Hi."), ("assistant", "Ho."), ("user", "More.")]
    messages = [{"role": role, "content": text} for role, text in turns]
    text, reason, usage = reply(client, messages, max_tokens=9, temperature=0)

    tokenizer = transformers.AutoTokenizer.from_pretrained(chat_folder)
    prompt = tokenizer.apply_chat_template(
        messages, add_generation_prompt=True, return_tensors="pt"
    )
    network, size = (
        transformers.AutoModelForCausalLM.from_pretrained(chat_folder),
        prompt["input_ids"].shape[1],
    )
    tokens = network.generate(prompt["input_ids"], max_new_tokens=9, do_sample=False)[0, size:]
    assert (text, reason) == (tokenizer.decode(tokens).rstrip("\ufffd").strip(), "length")
    assert (usage.prompt_tokens, usage.completion_tokens) == (size, 9)
    assert reply(client, messages, max_completion_tokens=9, temperature=0)[0] == text


def test_a_reply_ends_before_its_stop_and_no_part_of_that_is_streamed(client):
    whole, _, used = reply(client, max_tokens=60)
    stop = re.findall(r"[ -~]{4}", whole[len(whole) // 3 :])[0]
    for given in (stop, ["never said", stop]):
        text, reason, usage = reply(client, max_tokens=60, stop=given)
        assert (text, reason) == (whole[: whole.index(stop)].strip(), "stop")
        assert usage.completion_tokens < used.completion_tokens


def test_an_outline_gives_a_story_in_passages_or_with_a_limit_in_one_pass(client, novelist):
    messages = [{"role": "system", "content": "Be grim."}, {"role": "user", "content": "The fox"}]
    ours, before = (
        {"outline": ["A fox is caught", "Nora frees it"], "words": 60},
        len(novelist.requests),
    )
    text, reason, usage = reply(client, messages, "novelist", extra_body=ours)
    assert text.index("fox is caught") < text.index("Nora frees it") and reason == "stop"
    assert usage.total_tokens == 12 * (len(novelist.requests) - before) / 2
    assert novelist.requests[-1]["messages"][0] == messages[0]
    reply(client, messages, "novelist", max_tokens=40, stop="END", extra_body=ours)
    assert novelist.requests[-1].items() >= {"max_tokens": 40, "stop": ["END"]}.items()


@pytest.mark.parametrize("model", ["novelist", "local", "tiny", "graph"])
@pytest.mark.parametrize("program", PROGRAMS)
def test_what_chat_programs_send_is_answered(server, program, model):
    answer = server.call("v1/chat/completions", PROGRAMS[program] | {"model": model})
    assert answer.status == 200 and '"error"' not in answer.text
    assert re.search(r'"content": "[^"]', answer.text)
    assert answer.text.endswith("data: [DONE]\n\n") == PROGRAMS[program]["stream"]


def test_turns_are_put_in_an_order_that_any_chat_template_takes(server, novelist):
    roles = ["system", "developer", "assistant", "system", "user", "assistant"]
    messages = [{"role": role, "content": str(number)} for number, role in enumerate(roles)]
    server.call("v1/chat/completions", {"messages": messages, "presence_penalty": 0.5})
    sent = novelist.requests[-1]
    assert [(turn["role"], turn["content"]) for turn in sent["messages"]] == [
        *(("system", "0\n\n1"), ("user", "Go on."), ("assistant", "2")),
        *(("user", "3\n\n4"), ("assistant", "5"), ("user", "Go on.")),
    ]
    assert sent["presence_penalty"] == 0.5 and "max_tokens" not in sent


@pytest.mark.parametrize(
    ("fields", "field", "words"),
    [
        ({"tool_choice": "required", "stream": True}, "tool_choice", "not supported"),
        ({"response_format": {"type": "json_object"}}, "response_format", "not supported"),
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
        return "".join(
            [event async for event in ChatAnswer("tiny", 0, [], False).events(messages())]
        )

    answer = httpx2.Response(200, text=asyncio.run(body()))
    replay = httpx2.Client(transport=httpx2.MockTransport(lambda _: answer))
    client = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="none", http_client=replay)
    stream = client.chat.completions.create(model="tiny", messages=ASK, stream=True)
    assert next(stream).choices[0].plan == {"phrases": ["run"]}
    with pytest.raises(openai.APIError, match="The deadline passed"):
        next(stream)
