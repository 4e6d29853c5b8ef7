"""OpenAI's chat completions, as another way to ask for a story."""

from itertools import groupby
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, create_model, model_validator

from basics.errors import UserError, excerpt, suggest
from planners.request import FOR_PROSE
from serve import schemas
from serve.errors import ApiError
from stories.prompt import Prompt
from stories.story import Message

STORY_BODIES = {
    "prose": schemas.ProseStoryBody,
    "bpot": schemas.BpotStoryBody,
    "graphplan": schemas.PhraseStoryBody,
}
ALIASES = {"max_completion_tokens": "max_tokens"}
UNSET: dict[str, tuple[Any, ...]] = {
    "model": ("",),
    "seed": (-1,),
    "top_k": (0, -1),
    "max_tokens": (0, -1),
    "stop": ([], ""),
    "frequency_penalty": (0,),
    "presence_penalty": (0,),
    "repetition_penalty": (1,),
    "repeat_penalty": (1,),
    "min_p": (0,),
    "top_a": (0,),
    "logit_bias": ({}, ""),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "modalities": (["text"],),
    "response_format": ({"type": "text"},),
    "store": (False,),
    "tools": ([],),
    "tool_choice": ("none", "auto"),
}
"""The values, besides null, by which clients say that they ask for nothing."""
IGNORED = {
    *("user", "metadata", "safety_identifier", "service_tier", "prompt_cache_key"),
    # Open WebUI offers its tools in every chat, and a model is free to call none.
    *("tools", "parallel_tool_calls", "reasoning_effort", "verbosity", "think"),
    *("repetition_penalty", "repeat_penalty", "repeat_last_n", "min_p", "top_a", "typical_p"),
    *("mirostat", "mirostat_eta", "mirostat_tau", "tfs_z", "keep_alive", "use_mmap", "use_mlock"),
    *("num_keep", "num_ctx", "num_batch", "num_thread", "num_gpu"),
}
"""An answer is still what was asked for without these, so they only get a warning."""
NEED_A_CHAT_MODEL = ("max_tokens", "stop", "frequency_penalty", "presence_penalty")
INSTEAD = {"logit_bias": "banned_words", "text": "a user message"}
ROLES = {"system": "system", "developer": "system", "assistant": "assistant"}
GO_ON = "Go on."
"""What the user is taken to say where a conversation lacks their turn."""


class ContentPart(BaseModel):
    type: str
    text: str = ""


class ChatMessage(BaseModel):
    role: str
    content: str | list[ContentPart] | None = None


class StreamOptions(BaseModel):
    include_usage: bool | None = None


class _Chat(schemas.Body):
    model_config = ConfigDict(extra="allow")

    messages: list[ChatMessage] = Field(min_length=1)
    """A chat model reads them all. Any other writes from the user's last."""
    stream_options: StreamOptions = StreamOptions()

    @model_validator(mode="before")
    @classmethod
    def _in_our_terms(cls, body: Any) -> Any:
        if not isinstance(body, dict):
            return body
        given = ((ALIASES.get(name) or name, value) for name, value in body.items())
        body = {name: value for name, value in given if value not in (None, *UNSET.get(name, ()))}
        return body | ({"stop": [body["stop"]]} if isinstance(body.get("stop"), str) else {})


_OPTIONS: dict[str, Any] = {
    name: (option.annotation, option)
    for body in STORY_BODIES.values()
    for name, option in body.model_fields.items()
    if name != "text"
}
ChatBody: Any = create_model("ChatAsk", __base__=_Chat, **_OPTIONS)


def chosen_model(body: Any, models: list[schemas.Model]) -> schemas.Model:
    for model in models:
        if body.model in (None, model.name):
            return model
    names = ", ".join(model.name for model in models)
    raise ApiError(404, f"No model is called {excerpt(body.model)}. Choose from: {names}.", "model")


def story_body(body: Any, model: schemas.Model) -> tuple[schemas.Body, list[str]]:
    """The same request for the model's story route, and a warning for each part that is unused."""
    is_chat, schema = model.kind == "prose", STORY_BODIES[model.kind]
    options = {name: getattr(body, name) for name in _OPTIONS if name in body.model_fields_set}
    lacking = ["top_k"] * model.at_endpoint if is_chat else NEED_A_CHAT_MODEL
    unused = [*_ignored(body.model_extra), *(name for name in lacking if options.pop(name, None))]
    warnings = [f"{name} is not supported, and had no effect." for name in unused]
    if foreign := options.keys() - schema.model_fields.keys():
        name = _OPTIONS[min(foreign)][1].alias or min(foreign)
        raise UserError(f"{model.name} is a {model.kind} model, which takes no {name}.", name)
    if body.temperature is not None:  # To an OpenAI client it means the wording too.
        options.setdefault("story_temperature", body.temperature)
    is_greedy = not body.temperature if model.kind == "graphplan" else body.temperature == 0
    if is_greedy and not body.story_temperature:  # Clients send these whatever the temperature.
        options = {name: value for name, value in options.items() if name not in ("top_k", "top_p")}

    turns = [{"role": ROLES.get(m.role, "user"), "content": _text(m)} for m in body.messages]
    if is_chat and not any(options.get(name) for name in FOR_PROSE):
        turns = _alternating(turns)
        options["text"] = Prompt(text=turns[-1]["content"], messages=turns)
        return schema.model_construct(None, **options | {"model": model.name}), warnings

    said, system = ([t["content"] for t in turns if t["role"] == r] for r in ("user", "system"))
    if is_chat:
        options = {"system": "\n\n".join(system) or None} | options
        # Only a story of one reply can be cut.
        options |= {"one_pass": True} if options.keys() & {"max_tokens", "stop"} else {}
    elif not said:
        raise UserError("There is no user message to write from.", "messages")
    if len(turns) > 1 + len(system) * is_chat:
        why = "An outline takes no earlier turns" if is_chat else "The model takes no instructions"
        warnings.append(f"Only the last user message was read. {why}.")
    options |= {"model": model.name, "text": said[-1] if said else ""}
    return schema.model_construct(**options), warnings


def _ignored(fields: dict[str, Any]) -> list[str]:
    for name in (name[:40] for name in fields if name not in IGNORED):
        ours = [option.alias or own for own, (_, option) in _OPTIONS.items()]
        advice = f" Use {INSTEAD[name]}." if name in INSTEAD else suggest(name, ours)
        raise UserError(f"{name} is not supported.{advice}", name)
    return list(fields)


def _text(message: ChatMessage) -> str:
    if isinstance(content := message.content or "", str):
        return content
    if others := [part.type for part in content if part.type != "text"]:
        raise UserError(f"Only text is supported, not {excerpt(others[0])}.", "messages")
    return " ".join(part.text for part in content)


def _alternating(turns: list[Message]) -> list[Message]:
    """Many chat templates take a system turn only at the start, and then strictly take turns.

    SillyTavern opens with the assistant's greeting, and puts system turns anywhere.
    """
    merged: list[Message] = []
    said = [turn for turn in turns if turn["content"].strip()]
    if not said:
        raise UserError("The messages are empty. They need at least one word.", "messages")
    first = next((at for at, turn in enumerate(said) if turn["role"] != "system"), len(said))
    roles = [turn["role"] for turn in said]
    roles[first:] = ["user" if role == "system" else role for role in roles[first:]]
    for role, own in groupby(zip(roles, said, strict=True), lambda pair: pair[0]):
        if role == "assistant" and (not merged or merged[-1]["role"] == "system"):
            merged.append({"role": "user", "content": GO_ON})
        merged.append({"role": role, "content": "\n\n".join(turn["content"] for _, turn in own)})
    return merged if merged[-1]["role"] == "user" else [*merged, {"role": "user", "content": GO_ON}]
