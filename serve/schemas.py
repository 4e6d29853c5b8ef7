"""What the routes take and answer, and their limits."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from planners.limits import MAX_BANNED, MAX_BANNED_LENGTH, MAX_TEXT
from stories.story import Event, Order

MAX_BODY = 256 * 1024
MAX_LENGTH = 50
MAX_N = 16
MAX_BEAMS = 4

Text = Annotated[str, Field(min_length=1, max_length=MAX_TEXT)]
Short = Annotated[str, Field(max_length=300)]
Temperature = Annotated[float, Field(ge=0, le=100)]
Length = Annotated[int, Field(ge=1, le=MAX_LENGTH)]


class Body(BaseModel):
    model_config = ConfigDict(
        extra="forbid", strict=True, allow_inf_nan=False, use_attribute_docstrings=True
    )


class Ask(Body):
    text: Text
    """An opening sentence or a prompt for BPOT, and a title for GraphPlan."""
    model: Short | None = None
    """One of `/v1/models`. Unset: the first of the route's kind."""


class Planning(Ask):
    length: Length | None = None
    """Sentences, an opening included."""
    n: int = Field(1, ge=1, le=MAX_N)
    seed: int | None = Field(None, gt=-(2**63), lt=2**63)
    """The same seed gives the same answer. Unset: a random one, which the answer carries."""
    temperature: Temperature | None = None
    """For the plan; 0 is greedy."""


class Wording(Body):
    sentences: list[Text] | None = Field(None, max_length=MAX_LENGTH - 1)
    """The story so far, which is kept verbatim and continued."""
    banned_words: list[Annotated[str, Field(max_length=MAX_BANNED_LENGTH)]] | None = Field(
        None, max_length=MAX_BANNED
    )
    story_temperature: Temperature = 0
    top_k: int | None = Field(None, ge=1, le=10**6)
    top_p: float = Field(1, gt=0, le=1)
    beams: int = Field(1, ge=1, le=MAX_BEAMS)
    stream: bool = False
    """Answer in server-sent events: `plan`, `sentence`, and then `done` or `error`."""


class PinnedEvent(Body):
    arg0: Short = ""
    verb: Short = ""
    arg1: Short = ""


class BpotPlanAsk(Planning):
    order: list[Order] | None = Field(None, max_length=MAX_LENGTH - 1)
    """When each event happens relative to the next; `after` makes that one a flashback."""
    flashbacks: list[Length] | None = Field(None, max_length=MAX_LENGTH)
    """Or the sentences, counted from 1, that are to be flashbacks."""
    events: list[PinnedEvent | None] | None = Field(None, max_length=MAX_LENGTH)
    """Events to pin, with null where the model fills in."""
    guided: bool = False
    """Let the server's first GraphPlan pick the best of several sketches."""


class BpotStoryAsk(Wording, BpotPlanAsk):
    pass


class Decaying(Body):
    decay: float | None = Field(None, alias="lambda", ge=0, le=1)
    """λ: 0 heeds only the last phrase, and 1 all alike."""


class GraphPlanAsk(Decaying, Planning):
    phrases: list[Short | None] | None = Field(None, max_length=MAX_LENGTH)
    """Phrases to pin, with null where the plan is open."""


class GraphStoryAsk(Wording, GraphPlanAsk):
    pass


class NextAsk(Decaying, Ask):
    phrases: list[Short] = Field([], max_length=MAX_LENGTH)
    """The plan so far."""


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
    warning: str | None = None


class PhraseStories(BaseModel):
    stories: list[PhraseStory]
    seed: int


class NextPhrase(BaseModel):
    phrase: str
    words: str
    score: float


class NextPhrases(BaseModel):
    choices: list[NextPhrase]
    excluded: list[str]
    warning: str | None = None


class Model(BaseModel):
    name: str
    kind: Literal["bpot", "graphplan"]
    input: str
    length: int
    writes: bool
    ordered: bool
    plans: bool
    metrics: dict[str, float | None]


class Models(BaseModel):
    models: list[Model]
    limits: dict[str, int] = {"body": MAX_BODY, "text": MAX_TEXT, "length": MAX_LENGTH, "n": MAX_N}


class Problem(BaseModel):
    message: str
    field: str | None


class ErrorAnswer(BaseModel):
    error: Problem


Message = tuple[str, dict[str, Any]]
"""From a planner to the ingress: an event's name and its data."""
