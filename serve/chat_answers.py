"""A replica's messages in the form of OpenAI's chat completions."""

import json
import time
import uuid
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any, Literal

from pydantic import BaseModel

from serve.chat import ChatMessage
from serve.errors import ApiError
from serve.scheduler import Message
from stories.story import Event, FinishReason, Order


class ChatPlan(BaseModel):
    outline: list[str] | None = None
    events: list[Event] | None = None
    order: list[Order] | None = None
    phrases: list[str] | None = None
    words: list[str] | None = None


class ChatChoice(BaseModel):
    index: int
    message: ChatMessage
    finish_reason: FinishReason
    plan: ChatPlan
    sentences: list[str]
    unwritten: list[int] | None = None
    tells: list[int | None] | None = None
    delivered: list[float] | None = None
    delivered_order: list[Order] | None = None
    critic: float | None = None
    warning: str | None = None


class Usage(BaseModel):
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[ChatChoice]
    usage: Usage
    seed: int
    warnings: list[str]


class ChatAnswer:
    def __init__(self, model: str, seed: int, warnings: list[str], streams_usage: bool) -> None:
        self.streams_usage = streams_usage
        self.head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time())}
        self.head |= {"model": model, "seed": seed, "warnings": warnings}

    def whole(self, answer: dict[str, Any], usage: dict[str, int]) -> dict[str, Any]:
        choices = [
            {"index": index, "message": {"role": "assistant", "content": story["text"]}}
            | _ending(story)
            for index, story in enumerate(answer["stories"])
        ]
        return self.head | {"object": "chat.completion", "choices": choices, "usage": _usage(usage)}

    async def events(self, messages: AsyncGenerator[Message]) -> AsyncIterator[str]:
        """Each choice gets a chunk with its plan, some with its text, and one that ends it."""
        sent: Counter[int] = Counter()
        begun, usage = set(), dict[str, int]()

        def chunk(index: int, text: str, **rest: Any) -> str:
            delta = {"content": text} | ({} if index in begun else {"role": "assistant"})
            begun.add(index)
            sent[index] += len(text)
            return self._event([{"index": index, "delta": delta, "finish_reason": None} | rest])

        async with aclosing(messages):
            try:
                async for event, data in messages:
                    if event == "plan":
                        yield chunk(data["index"], "", plan=_plan(data))
                    elif event in ("sentence", "text"):
                        gap = " " * (event == "sentence" and data["number"] > 1)
                        yield chunk(data["index"], gap + data["text"])
                    usage = data if event == "usage" else usage
                    for index, story in enumerate(data.get("stories", ())):
                        if rest := story["text"][sent[index] :]:
                            yield chunk(index, rest)
                        yield chunk(index, "", **_ending(story))
                if self.streams_usage:
                    yield self._event([], usage=_usage(usage))
                yield "data: [DONE]\n\n"
            except ApiError as error:
                yield f"data: {json.dumps(error.body)}\n\n"

    def _event(self, choices: list[dict[str, Any]], **rest: Any) -> str:
        chunk = self.head | {"object": "chat.completion.chunk", "choices": choices} | rest
        return f"data: {json.dumps(chunk)}\n\n"


def _usage(counts: dict[str, int]) -> dict[str, int]:
    own = {name: counts.get(name, 0) for name in ("prompt_tokens", "completion_tokens")}
    return own | {"total_tokens": sum(own.values())}


def _plan(fields: dict[str, Any]) -> dict[str, Any]:
    """Prose has `words` too, but they are its length."""
    names = ["outline"] if "outline" in fields else ChatPlan.model_fields
    return {name: fields[name] for name in names if name in fields}


def _ending(story: dict[str, Any]) -> dict[str, Any]:
    return {"plan": _plan(story)} | {k: story[k] for k in ChatChoice.model_fields if k in story}
