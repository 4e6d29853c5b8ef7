"""The generation request, which Python, the command line and the server all send to a model.

To add an option, declare it in one of the groups below. `plan` and `write` then accept it, the HTTP
routes offer those of `PlanOptions` and `StoryOptions`, and `generate` passes on a flag of its name.
"""

import re
from itertools import chain
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, ValidationError

from basics.errors import UserError, excerpt, explain
from basics.seeds import derive, fresh_seed
from basics.settings import Section
from planners.results import Outline, Plan
from stories.outline import MAX_EVENTS, MAX_WORDS
from stories.prompt import InputKind, Prompt
from stories.readers.normalisation import clean
from stories.story import Event, Label, Message, Sketch
from stories.words import forms

MAX_TEXT, MAX_LENGTH = 2000, 100
"""The most characters in a text or a sentence, and the most sentences in a story."""
MAX_CHAT_TEXT, MAX_BEST_OF = 200_000, 64


def _read_event(event: Any) -> Event:
    try:
        return Event.parse(event) if isinstance(event, str) else Event.model_validate(event)
    except ValidationError as error:
        raise UserError(f"An event is not valid. {explain(error)}", "events") from error


BannedWords = Annotated[list[Annotated[str, Field(max_length=100)]], Field(max_length=200)]
Events = list[Annotated[Event, BeforeValidator(_read_event)] | None]
Labels = Annotated[list[Label], BeforeValidator(lambda x: x.split(",") if type(x) is str else x)]


class Options(Section):
    @classmethod
    def read(cls, **options: Any) -> Self:
        """Validate a user's values. An option that is `None` takes its default."""
        try:
            return cls(**{name: value for name, value in options.items() if value is not None})
        except ValidationError as error:
            first = error.errors()[0]
            if isinstance(cause := first.get("ctx", {}).get("error"), UserError):
                raise cause from None
            message = re.sub(r": \w+ should", " must", explain(error), count=1)
            raise UserError(message, str(first["loc"][0])) from error


class PlanOptions(Options):
    length: StrictInt | None = Field(None, ge=1, le=MAX_LENGTH)
    """The number of sentences, including an opening."""
    n: StrictInt = Field(1, ge=1, le=1000)
    """How many alternatives to return."""
    seed: int = 0
    """The same seed gives the same answer. If there is none, a random one is used."""
    temperature: float | None = Field(None, ge=0)
    """How freely the plan is sampled; 0 is greedy."""


class StoryOptions(Options):
    sentences: list[str | None] = Field([], max_length=MAX_LENGTH)
    """Sentences to keep verbatim, with null where the model writes one. It also continues them."""
    banned_words: BannedWords = Field([])
    """Words or phrases that must not be written, in upper or lower case."""
    ban_forms: bool = False
    """Ban the other forms of those words too, such as "dogs" with "dog", and "ran" with "run"."""
    story_temperature: float | None = Field(None, ge=0)
    """How freely the sentences are worded. By default 0, which is greedy, or 0.7 for a model that
    makes no plan."""
    top_k: StrictInt | None = Field(None, ge=1, le=10**6)
    """Sample only among this many of the likeliest tokens."""
    top_p: float = Field(1, gt=0, le=1)
    """Sample only among the likeliest tokens that together have this probability."""
    beams: StrictInt = Field(1, ge=1, le=16)
    """The width of the beam search, which is used in each stage whose temperature is 0."""
    best_of: StrictInt | None = Field(None, ge=1, le=MAX_BEST_OF)
    """Write this many stories, and return the one that the critic scores highest among those that
    keep best to the order and the plan."""


class BpotOptions(Options):
    input_kind: InputKind | None = None
    """What the text is. By default, a model that takes any kind reads a text that ends in a full
    stop, `!` or `?` as an opening, and any other as a title."""
    order: Labels | None = None
    """When each event happens relative to the next; `after` makes the next one a flashback."""
    flashbacks: list[StrictInt] | None = None
    """The sentences, counted from 1, that are flashbacks. Give either this or `order`."""
    events: Events | None = Field(None, max_length=MAX_LENGTH)
    """Events to pin, with null where the model fills one in."""
    graph: Any = None
    """A GraphPlan model or its folder, which picks the best of several sampled sketches."""


class GraphPlanOptions(Options):
    phrases: list[str | None] | None = Field(None, max_length=MAX_LENGTH)
    """Phrases to pin, with null where the planner fills one in."""
    decay: float | None = Field(None, ge=0, le=1)
    """λ, the weight of earlier phrases: at 0 only the last one counts, and at 1 all count alike."""
    start: Literal["coherent", "random"] | None = None
    """`random` draws the first open phrase uniformly, as the paper does."""
    walk: bool = False
    """Take every step at random, as the paper's GR baseline does."""


class ChatOptions(BpotOptions):
    max_tokens: StrictInt | None = Field(None, ge=1)
    """The longest reply. By default, a chat model writes until it ends or its context is full."""
    stop: list[Annotated[str, Field(min_length=1, max_length=200)]] = Field([], max_length=64)
    """The reply ends just before the first of these."""
    frequency_penalty: float = Field(0, ge=-2, le=2)
    """What a token's logit loses for each time that the reply has it already."""
    presence_penalty: float = Field(0, ge=-2, le=2)
    """What a token's logit loses if the reply has it already."""
    outline: Any = None
    """The events that the story tells, as a list or with one on each line."""
    passages: list[str | None] = Field([], max_length=MAX_EVENTS)
    """For each event of the outline, a passage to keep verbatim, or null to have one written."""
    words: StrictInt | None = Field(None, ge=1, le=MAX_WORDS)
    """The length of the story. By default, 40 for each event."""
    system: str | None = Field(None, max_length=MAX_CHAT_TEXT)
    """The writer's instructions."""
    planner: Any = None
    """A BPOT or GraphPlan model, or its folder, which plans the outline."""
    one_pass: bool = False
    """Return the model's one reply, with no checking or rewriting."""
    tries: StrictInt = Field(8, ge=1, le=64)
    """How often a passage may be written before the best try is kept."""
    revise: Any = None
    """An earlier story, whose passages stay where their events are unchanged."""


FOR_PROSE = (
    *("outline", "passages", "words", "revise", "planner"),
    *("one_pass", "plan", "plan_only", "flashbacks"),
)
"""With any of these, a chat model writes from an outline, and does not just reply."""


def option_names(kind: str) -> set[str]:
    """The options that a `bpot`, a `graphplan` or a `chat` model takes."""
    own = BpotOptions if kind == "bpot" else ChatOptions if kind == "chat" else GraphPlanOptions
    return {*PlanOptions.model_fields, *StoryOptions.model_fields, *own.model_fields}


class GenerationRequest(PlanOptions, StoryOptions, ChatOptions, GraphPlanOptions):
    """One text, as it was typed, and its options. `parse` makes one from a user's input."""

    text: str
    """An opening sentence, a prompt or a title. Of `messages`, the user's last."""
    messages: list[Message] | None = None
    plan: Sketch | Plan | Outline | None = None
    """The plan to follow, in which `None` marks what is still to be planned."""
    plan_only: bool = False

    @classmethod
    def parse(
        cls, kind: str, text: object, plan: object = None, plan_only: bool = False, **options: Any
    ) -> Self:
        """Check all that can be checked without a model. `text` may also be a `Prompt`."""
        if unknown := options.keys() - option_names(kind):
            raise TypeError(f"A {kind} model has no option {min(unknown)!r}.")
        if options.get("seed") is None:
            options["seed"] = fresh_seed()
        if isinstance(text, Prompt):
            if text.outline and kind != "chat":
                raise UserError("Only a chat model writes from an outline.", "outline")
            own = text.model_dump(include={"outline", "words"}) if kind == "chat" else {}
            options = options | {k: v for k, v in own.items() if options.get(k) is None}
            options["messages"], text = text.messages, text.text
        given = (options.get("outline"), options.get("revise"), plan) if kind == "chat" else ()
        if text != "" or all(each is None for each in given):
            _check_text("text", text, "The text", MAX_CHAT_TEXT if kind == "chat" else MAX_TEXT)
        request = cls.read(text=text, plan_only=plan_only, **options)
        for number, sentence in enumerate(request.sentences, start=1):
            if sentence is not None:
                _check_text("sentences", sentence, f"Sentence {number}", MAX_TEXT)
        for number, passage in enumerate(request.passages, start=1):
            if passage is not None:
                _check_text("passages", passage, f"Passage {number}", MAX_CHAT_TEXT)
        banned = list(filter(None, map(clean, request.banned_words)))
        return request.replace(
            plan=None if plan is None else request._read_plan(kind, plan),
            banned_words=[*chain(*map(forms, banned))] if request.ban_forms else banned,
        )

    def replace(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)

    def split(self) -> list[Self]:
        """A request for each story to write, whose seed does not depend on any other text.

        The first of a story's `best_of` candidates is the one that would be written without it.
        """
        asked = clean(self.text) + "".join(self.outline or ())
        seeds = (derive(self.seed, asked, k) for k in range(self.n))
        return [
            self.replace(n=1, seed=derive(seed, "candidate", number) if number else seed)
            for seed in seeds
            for number in range(self.candidates)
        ]

    @property
    def candidates(self) -> int:
        return 1 if self.plan_only else self.best_of or 1

    def check_sampling(self, *temperatures: float | None) -> None:
        """Refuse sampling options that none of the stages, at these temperatures, would use."""
        for name in ("temperature", "story_temperature"):
            if (value := getattr(self, name)) in temperatures and 0 < (value or 0) < 0.001:
                raise UserError(f"{name} must be 0 (greedy) or at least 0.001, not {value}.", name)
        if self.beams > 1 and all(temperatures):
            raise UserError("Beam search needs a temperature of 0.", "beams")
        if (self.top_k or self.top_p < 1) and not any(temperatures):
            raise UserError("top_k and top_p need a temperature above 0.", "temperature")

    def check_rivals(self, plans_vary: bool) -> None:
        """Refuse a `best_of` whose stories would all be the same."""
        if self.candidates > 1 and not (self.story_temperature or plans_vary):
            raise UserError(
                "best_of chooses among samples, so it needs a story_temperature above 0, or a "
                "plan that is sampled at a temperature above 0.",
                "best_of",
            )

    def _read_plan(self, kind: str, plan: object) -> BaseModel:
        for name in ("length", "order", "flashbacks", "events", "phrases", "outline"):
            if getattr(self, name) is not None:
                raise UserError(f"A plan already fixes the {name}. Edit the plan instead.")
        schema: Any = {"graphplan": Plan, "chat": Outline}.get(kind, Sketch)
        try:
            # A plan is validated from its fields, because it may have been edited in place.
            return schema.model_validate(dict(plan) if isinstance(plan, schema) else plan)
        except ValidationError as error:
            raise UserError(f"The plan is not valid. {explain(error)}") from error


def default_length(usual: int, written: int) -> int:
    """The model's usual length, or one sentence more than is written already if that is longer."""
    return max(usual, min(written + 1, MAX_LENGTH))


def check_range(name: str, value: object, least: int, most: int = MAX_LENGTH) -> None:
    if not isinstance(value, int) or not least <= value <= most:
        raise UserError(f"{name} must be from {least} to {most:,}, not {excerpt(value)}.", name)


def _check_text(field: str, text: object, name: str, most: int) -> None:
    if not isinstance(text, str):
        raise UserError(f"{name} must be a string, not {excerpt(text)}.", field)
    if len(text) > most:
        raise UserError(f"{name} has {len(text):,} characters; the limit is {most:,}.", field)
    if not clean(text):
        raise UserError(f"{name} is empty. It needs at least one word.", field)
