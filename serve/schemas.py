"""The routes' bodies and answers. The bodies take their fields from `GenerationRequest`."""

from copy import copy
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue, create_model

from planners.request import (
    MAX_TEXT,
    BannedWords,
    BpotOptions,
    ChatOptions,
    GenerationRequest,
    PlanOptions,
    StoryOptions,
)
from stories.outline import MAX_EVENT_CHARACTERS, MAX_EVENTS
from stories.story import Event, FinishReason, Order

MAX_BODY, MAX_LENGTH, MAX_N, MAX_BEAMS, MAX_BEST_OF = 256 * 1024, 50, 16, 4, 16
MAX_WRITTEN, MAX_TRIES = 32, 16
"""The most stories that one request may have written, counting those that `best_of` rejects, and
the most tries at one passage."""

MAX_SHORT = 300
MAX_PROSE = 20_000
"""The most words of prose that one request may ask for, in all its stories."""

Kind = Literal["prose", "bpot", "graphplan"]

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Short = Annotated[str, Field(max_length=MAX_SHORT)]
Temperature = Annotated[float, Field(ge=0, le=100)]
Outline = Annotated[str | list[str], Field(description="A list of events, or one on each line.")]
Length = Annotated[int, Field(ge=1, le=MAX_LENGTH)]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class PinnedEvent(Body):
    arg0: Short = ""
    verb: Short = ""
    arg1: Short = ""


class ServerOptions(Body):
    """The fields that are for the server itself, and do not go into the request."""

    model: Short | None = None
    """The name of a model in `/v1/models`. By default, the first of the route's kind is used."""
    guided: bool = False
    """Let the server's first GraphPlan model pick the best of several sketches."""
    stream: bool = False
    """Answer in server-sent events: `plan`, `sentence` or `text`, and then `done` or `error`."""


class _HttpLimits(ServerOptions):
    """The request's options that have tighter limits or another form over HTTP."""

    text: Text
    length: Length | None = None
    n: int = Field(1, ge=1, le=MAX_N)
    seed: int | None = Field(None, gt=-(2**63), lt=2**63)
    temperature: Temperature | None = None
    sentences: list[Text | None] | None = Field(None, max_length=MAX_LENGTH)
    banned_words: BannedWords | None = None
    story_temperature: Temperature | None = None
    beams: int = Field(1, ge=1, le=MAX_BEAMS)
    best_of: int | None = Field(None, ge=1, le=MAX_BEST_OF)
    order: list[Order] | None = Field(None, max_length=MAX_LENGTH - 1)
    flashbacks: list[Length] | None = Field(None, max_length=MAX_LENGTH)
    events: list[PinnedEvent | None] | None = Field(None, max_length=MAX_LENGTH)
    phrases: list[Short | None] | None = Field(None, max_length=MAX_LENGTH)
    decay: float | None = Field(None, alias="lambda", ge=0, le=1)
    outline: Outline | None = None
    planner: Short | None = None
    """The name of a BPOT or GraphPlan model in `/v1/models`, which plans the outline."""
    tries: int | None = Field(None, ge=1, le=MAX_TRIES)
    revise: dict[str, JsonValue] | None = None


def _body(title: str, *names: str, **own: Any) -> type[Body]:
    """A body with these fields. Clients that are generated from OpenAPI depend on its title."""
    shared = GenerationRequest.model_fields
    fields: dict[str, Any] = {}
    for name in ("text", "model", *names):
        field = copy(_HttpLimits.model_fields.get(name) or shared[name])
        field.description = field.description or shared[name].description
        fields[name] = field.annotation, field
    return create_model(title, __base__=Body, **fields | own)


_BPOT = (*PlanOptions.model_fields, "input_kind", "order", "flashbacks", "events", "guided")
_GRAPHPLAN = (*PlanOptions.model_fields, "decay", "phrases")
_STORY = (*StoryOptions.model_fields, "stream")
_SO_FAR: Any = list[Short], Field([], max_length=MAX_LENGTH, description="The plan so far.")
_WHOLE: Any = Length | None, Field(None, description="Offer only what leads to a plan this long.")

BpotPlanBody = _body("BpotPlanAsk", *_BPOT)
BpotStoryBody = _body("BpotStoryAsk", *_BPOT, *_STORY)
PhrasePlanBody = _body("GraphPlanAsk", *_GRAPHPLAN)
PhraseStoryBody = _body("GraphStoryAsk", *_GRAPHPLAN, *_STORY)
NextBody = _body("NextAsk", "decay", phrases=_SO_FAR, length=_WHOLE)

_PROSE = (*PlanOptions.model_fields, "input_kind", "words", "flashbacks", "planner", "system")
_WORDING = (*ChatOptions.model_fields.keys() - BpotOptions.model_fields.keys(), *_STORY)
_PREMISE: Any = str, Field("", max_length=10 * MAX_TEXT, description="A title or a premise.")

ProsePlanBody = _body("ProsePlanAsk", *_PROSE, text=_PREMISE)
ProseStoryBody = _body("ProseStoryAsk", *_PROSE, *sorted(_WORDING), text=_PREMISE)


class AlignBody(Body):
    text: str = Field(min_length=1)
    """A story from any source."""
    outline: Outline


class Alignment(BaseModel):
    sentences: list[str]
    tells: list[int | None]
    delivered: list[float]


class ProsePlan(BaseModel):
    outline: list[str]
    flashbacks: list[int]


class ProsePlans(BaseModel):
    plans: list[ProsePlan]
    seed: int


class ProseStory(BaseModel):
    """A chat model's own reply has only the first three."""

    text: str
    sentences: list[str]
    finish_reason: FinishReason
    outline: list[str] | None = None
    flashbacks: list[int] | None = None
    tells: list[int | None] | None = None
    delivered: list[float] | None = None
    unwritten: list[int] | None = None
    event_ids: list[str] | None = None
    words: int | None = None
    system: str | None = None
    critic: float | None = None
    warning: str | None = None


class ProseStories(BaseModel):
    stories: list[ProseStory]
    seed: int


class BpotPlan(BaseModel):
    events: list[Event]
    order: list[Order]


class BpotPlans(BaseModel):
    plans: list[BpotPlan]
    seed: int


class BpotStory(BaseModel):
    text: str
    sentences: list[str]
    events: list[Event] | None = None
    order: list[Order] | None = None
    delivered_order: list[Order] | None = None
    unwritten: list[int]
    finish_reason: FinishReason
    critic: float | None = None
    warning: str | None = None


class BpotStories(BaseModel):
    stories: list[BpotStory]
    seed: int


class PhrasePlan(BaseModel):
    phrases: list[str]
    words: list[str]
    outline: list[str] | None = None
    score: float
    topic: int
    warning: str | None = None


class PhrasePlans(BaseModel):
    plans: list[PhrasePlan]
    seed: int


class PhraseStory(BaseModel):
    text: str
    sentences: list[str]
    phrases: list[str]
    words: list[str]
    unwritten: list[int]
    finish_reason: FinishReason
    critic: float | None = None
    warning: str | None = None


class PhraseStories(BaseModel):
    stories: list[PhraseStory]
    seed: int


class Model(BaseModel):
    name: str
    kind: Kind
    input: str
    length: int
    writes: bool
    ordered: bool
    plans: bool
    objective: str | None
    at_endpoint: bool
    metrics: dict[str, float | None]


class OpenAiModel(BaseModel):
    id: str
    object: Literal["model"] = "model"
    created: int
    owned_by: str = "analepsis"


class Models(BaseModel):
    models: list[Model]
    limits: dict[str, int] = {
        "body": MAX_BODY,
        "text": MAX_TEXT,
        "length": MAX_LENGTH,
        "n": MAX_N,
        "event_part": MAX_SHORT,
        "events": MAX_EVENTS,
        "event": MAX_EVENT_CHARACTERS,
        "words": MAX_PROSE,
    }
    object: Literal["list"] = "list"
    data: list[OpenAiModel]
    """The same models, as an OpenAI client reads them."""


class Problem(BaseModel):
    message: str
    field: str | None


class ErrorAnswer(BaseModel):
    error: Problem
