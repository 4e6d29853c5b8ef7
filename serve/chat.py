"""OpenAI's chat completions, as another way to ask for a story."""

import json
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from dataclasses import dataclass, field
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from basics.errors import UserError, excerpt, suggest
from serve import schemas
from serve.errors import ApiError
from serve.scheduler import Message
from stories.story import Event, FinishReason, Order

STORY_BODIES = {"bpot": schemas.BpotStoryBody, "graphplan": schemas.PhraseStoryBody}
PLAN = ("events", "order", "phrases", "words")

NEUTRAL: dict[str, Any] = {
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
    "modalities": ["text"],
    "response_format": {"type": "text"},
    "stop": [],
    "store": False,
    "tools": [],
    "tool_choice": "none",
}
"""OpenAI's fields that we lack, each with the value at which it asks for nothing."""
BOOKKEEPING = {
    "metadata",
    "prompt_cache_key",
    "safety_identifier",
    "service_tier",
    "stream_options",
    "user",
}
"""Those that could not change a story. They get a warning, and all others are refused."""
INSTEAD = {
    "max_tokens": "length, the number of sentences",
    "max_completion_tokens": "length, the number of sentences",
    "stop": "length, the number of sentences",
    "logit_bias": "banned_words",
    "text": "a user message",
}


class ContentPart(BaseModel):
    type: str
    text: str = ""


class ChatMessage(BaseModel):
    role: str
    content: str | list[ContentPart] | None = None


class _Chat(schemas.Body):
    model_config = ConfigDict(extra="allow")

    messages: list[ChatMessage] = Field(min_length=1)
    """The last message from the user is the text to write from."""

    @model_validator(mode="before")
    @classmethod
    def _null_is_unset(cls, body: Any) -> Any:
        is_object = isinstance(body, dict)
        return {name: v for name, v in body.items() if v is not None} if is_object else body


_OPTIONS: dict[str, Any] = {
    name: (option.annotation, option)
    for body in STORY_BODIES.values()
    for name, option in body.model_fields.items()
    if name != "text"
}
ChatBody: Any = create_model("ChatAsk", __base__=_Chat, **_OPTIONS)


class ChatPlan(BaseModel):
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
    unwritten: list[int]
    delivered_order: list[Order] | None = None
    critic: float | None = None
    warning: str | None = None


class ChatCompletion(BaseModel):
    id: str
    object: Literal["chat.completion"]
    created: int
    model: str
    choices: list[ChatChoice]
    seed: int
    warnings: list[str]


def chosen_model(body: Any, models: list[schemas.Model]) -> schemas.Model:
    for model in models:
        if body.model in (None, model.name):
            return model
    names = ", ".join(model.name for model in models)
    raise ApiError(404, f"No model is called {excerpt(body.model)}. Choose from: {names}.", "model")


def story_body(body: Any, model: schemas.Model) -> tuple[schemas.Body, list[str]]:
    """The same request for the model's story route, and a warning for each part that is unused."""
    warnings = _check_openai_fields(body.model_extra)
    schema, given = STORY_BODIES[model.kind], body.model_fields_set & _OPTIONS.keys()
    if foreign := given - schema.model_fields.keys():
        name = _OPTIONS[min(foreign)][1].alias or min(foreign)
        raise UserError(f"{model.name} is a {model.kind} model, which takes no {name}.", name)
    if len(body.messages) > 1:
        warnings.append("Only the last user message was read. The model takes no instructions.")
    options = {name: getattr(body, name) for name in given}
    options |= {"model": model.name, "text": _text(body.messages)}
    if body.temperature is not None:  # To an OpenAI client it means the wording too.
        options.setdefault("story_temperature", body.temperature)
    return schema.model_construct(**options), warnings


def _check_openai_fields(fields: dict[str, Any]) -> list[str]:
    for name, value in fields.items():
        if name not in BOOKKEEPING and value != NEUTRAL.get(name):
            name, ours = name[:40], [option.alias or own for own, (_, option) in _OPTIONS.items()]
            advice = f" Use {INSTEAD[name]}." if name in INSTEAD else suggest(name, ours)
            raise UserError(f"{name} is not supported.{advice}", name)
    return [
        f"{name} is not supported, and had no effect." for name in fields if name in BOOKKEEPING
    ]


def _text(messages: list[ChatMessage]) -> str:
    said = [message.content or "" for message in messages if message.role == "user"]
    if not said:
        raise UserError("There is no user message to write from.", "messages")
    if isinstance(content := said[-1], str):
        return content
    if others := [part.type for part in content if part.type != "text"]:
        raise UserError(f"Only text is supported, not {excerpt(others[0])}.", "messages")
    return " ".join(part.text for part in content)


@dataclass(frozen=True)
class ChatAnswer:
    """Puts a replica's messages into OpenAI's form."""

    model: str
    seed: int
    warnings: list[str]
    id: str = field(default_factory=lambda: f"chatcmpl-{uuid.uuid4().hex}")
    created: int = field(default_factory=lambda: int(time.time()))

    def whole(self, answer: dict[str, Any]) -> dict[str, Any]:
        choices = [
            {"index": index, "message": {"role": "assistant", "content": story["text"]}}
            | _ending(story)
            for index, story in enumerate(answer["stories"])
        ]
        return vars(self) | {"object": "chat.completion", "choices": choices}

    async def events(self, messages: AsyncGenerator[Message]) -> AsyncIterator[str]:
        """Each choice gets a chunk with its plan, one for each sentence, and one that ends it."""
        sent: dict[int, int] = {}

        def sentence(index: int, text: str) -> str:
            sent[index] += 1
            return self._chunk(index, {"content": text if sent[index] == 1 else f" {text}"})

        async with aclosing(messages):
            try:
                async for event, data in messages:
                    if event == "plan":
                        sent[data["index"]], start = 0, {"role": "assistant", "content": ""}
                        yield self._chunk(data["index"], start, plan=_plan(data))
                    elif event == "sentence":
                        yield sentence(data["index"], data["text"])
                    for index, story in enumerate(data.get("stories", ())):
                        for text in (
                            story["sentences"][sent[index] :] if sent[index] else [story["text"]]
                        ):
                            yield sentence(index, text)
                        yield self._chunk(index, {}, **_ending(story))
                yield "data: [DONE]\n\n"
            except ApiError as error:
                yield f"data: {json.dumps(error.body)}\n\n"

    def _chunk(self, index: int, delta: dict[str, str], **rest: Any) -> str:
        choice = {"index": index, "delta": delta, "finish_reason": None} | rest
        chunk = vars(self) | {"object": "chat.completion.chunk", "choices": [choice]}
        return f"data: {json.dumps(chunk)}\n\n"


def _plan(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: fields[name] for name in PLAN if name in fields}


def _ending(story: dict[str, Any]) -> dict[str, Any]:
    rest = {name: value for name, value in story.items() if name not in ("text", *PLAN)}
    return {"plan": _plan(story)} | rest
