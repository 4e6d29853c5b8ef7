"""The bundled models behind a real server, as a new user first meets them."""

import openai
import pytest
from langchain_openai import ChatOpenAI

from tests.serve.playground import playground

pytestmark = pytest.mark.slow

OUTLINE = ["Nora finds a fox caught in a wire", "She cuts the wire, and the fox runs away"]


@pytest.fixture(scope="module")
def real(serving):
    with serving("starter-prose") as server:
        yield server


def test_openais_client_and_langchain_stream_a_story(real):
    ours, direct = {"outline": OUTLINE, "words": 80}, openai.DefaultHttpxClient(trust_env=False)
    how = {"base_url": f"{real.url}v1", "api_key": "none", "http_client": direct}
    ask = {"model": "starter-prose", "seed": 1, "extra_body": ours}
    messages = [{"role": "user", "content": "The fox"}]
    chunks = openai.OpenAI(**how).chat.completions.create(messages=messages, stream=True, **ask)
    parts = [text for chunk in chunks if (text := chunk.choices[0].delta.content)]
    assert len(parts) >= 2 and "Nora" in parts[0] and "wire" in "".join(parts[1:])

    first, *rest = ChatOpenAI(**how, **ask, stream_usage=True).stream("The fox")
    whole = sum(rest, first)
    assert whole.content == "".join(parts) and whole.usage_metadata["output_tokens"] > 60

    plain = ChatOpenAI(**how, model="starter-prose", max_tokens=60)
    assert len([each for each in plain.stream("Tell me a story about a fox.") if each.content]) > 3


def test_a_writer_reads_a_story_of_their_outline(real, browser):
    with playground(browser, real.url) as writer:
        first, second = writer.compose(OUTLINE, words=80)
        assert "Nora" in first and "wire" in second
