"""The routes' bodies and answers. The bodies take their fields from `GenerationRequest`."""

from copy import copy
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, create_model

from planners.request import MAX_TEXT, BannedWords, GenerationRequest, PlanOptions, StoryOptions
from stories.story import Event, FinishReason, Order

MAX_BODY, MAX_LENGTH, MAX_N, MAX_BEAMS, MAX_BEST_OF = 256 * 1024, 50, 16, 4, 16
MAX_WRITTEN = 32
"""The most stories that one request may have written, counting those that `best_of` rejects."""

MAX_SHORT = 300

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Short = Annotated[str, Field(max_length=MAX_SHORT)]
Temperature = Annotated[float, Field(ge=0, le=100)]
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
    """Answer in server-sent events: `plan`, `sentence`, and then `done` or `error`."""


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


def _body(title: str, *names: str, **own: Any) -> type[Body]:
    """A body with these fields. Clients that are generated from OpenAPI depend on its title."""
    shared = GenerationRequest.model_fields
    fields: dict[str, Any] = {}
    for name in ("text", "model", *names):
        field = copy(_HttpLimits.model_fields.get(name) or shared[name])
        field.description = field.description or shared[name].description
        fields[name] = field.annotation, field
    return create_model(title, __base__=Body, **fields, **own)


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
    kind: Literal["bpot", "graphplan"]
    input: str
    length: int
    writes: bool
    ordered: bool
    plans: bool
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
    }
    object: Literal["list"] = "list"
    data: list[OpenAiModel]
    """The same models, as an OpenAI client reads them."""


class Problem(BaseModel):
    message: str
    field: str | None


class ErrorAnswer(BaseModel):
    error: Problem
