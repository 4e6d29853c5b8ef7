"""The types that all packages share: a Story, its Events, and the Sketch that plans it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    model_validator,
)

from basics.errors import UserError, excerpt
from stories.outline import flashbacks_of

Order = Literal["before", "after", "vague"]
"""When an event happened relative to the next one told: `after` makes the next a flashback."""

ORDERS: tuple[Order, ...] = get_args(Order)

FinishReason = Literal["stop", "length", "error"]

Message = dict[str, str]
"""A turn of a chat, with its `role` and its `content`."""

MADE_FLASHBACK = "+flashback"
"""What the id of a story ends in if `prepare --flashbacks` made it from another."""


def parse_order(label: object) -> Order:
    """Read an order label in any case, with or without the paper's angle brackets."""
    for order in ORDERS:
        if isinstance(label, str) and label.strip().strip("<>").lower() == order:
            return order
    raise UserError(f"{excerpt(label)} is not an order label; use before, after or vague.")


def obeys(asked: Order, found: Order) -> bool:
    """Whether a pair of sentences is in the order asked for. `vague` leaves it open."""
    return asked in ("vague", found)


def squeeze(text: str) -> str:
    """The text with each run of white space as one space, and none at its ends."""
    return " ".join(text.split())


def identity(text: str) -> str:
    """A hash of the text's words, without case or punctuation, which duplicates share."""
    return hashlib.blake2b((letters(text) or text).encode(), digest_size=8).hexdigest()


def beginning_identities(story: "Story") -> Iterator[str]:
    """The `identity` of the first sentence, of the first two, and so on."""
    digest = hashlib.blake2b(digest_size=8)
    for sentence in story.sentences:
        digest.update(letters(sentence).encode())
        yield digest.hexdigest()


def letters(text: str) -> str:
    """The text without case, spaces or punctuation, in which two texts count as the same."""
    return re.sub(r"\W+", "", text.casefold())


Label = Annotated[Order, BeforeValidator(parse_order)]
Words = Annotated[str, AfterValidator(squeeze)]


class Event(BaseModel):
    """Who did what to whom. `arg0` is the subject, and the verb keeps its auxiliaries.

    A sentence in which nothing happens has an event with no verb.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    arg0: Words = ""
    verb: Words = ""
    arg1: Words = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """Parse `Mia | had left | her keys`, as events are shown, or a verb alone."""
        fields = text.split("|") if "|" in text else ["", text]
        if len(fields) > 3 or not fields[1].strip():
            raise UserError(f'{excerpt(text)} is not an event like "Mia | had left | her keys".')
        return cls(**dict(zip(("arg0", "verb", "arg1"), fields, strict=False)))

    def __str__(self) -> str:
        return f"{self.arg0} | {self.verb} | {self.arg1}".strip()


class Sketch(BaseModel):
    """A story's plan: events joined by their order in time. `None` is an event left open."""

    model_config = ConfigDict(extra="forbid")

    events: list[Event | None] = Field(min_length=1)
    order: list[Label]

    @model_validator(mode="after")
    def _one_label_a_pair(self) -> Self:
        _check_count("order labels", len(self.order), len(self.events) - 1, len(self.events))
        return self

    @classmethod
    def blank(cls, order: Sequence[Order]) -> Self:
        return cls(events=[None] * (len(order) + 1), order=list(order))

    def filled_from(self, other: "Sketch | Sequence[Event | None]") -> "Sketch":
        """This sketch, with the other's events where its own are open."""
        others = other.events if isinstance(other, Sketch) else other
        events = [own or new for own, new in zip(self.events, others, strict=True)]
        return Sketch(events=events, order=self.order)


def if_set(**more: Any) -> Any:
    return Field(None, exclude_if=lambda value: value is None, **more)


class Story(BaseModel):
    """One story record. An annotation that has not been made yet is `None`."""

    model_config = ConfigDict(extra="forbid", serialize_by_alias=True)

    id: str | None = None
    title: str | None = None
    prompt: str | None = None
    sentences: list[str] = Field(min_length=1)
    events: list[Event] | None = None
    order: list[Label] | None = None
    phrases: list[str] | None = None
    messages: list[Message] | None = if_set()
    columns: dict[str, Any] | None = if_set()
    """In a corpus, the chat that led up to the story, and the other columns of its row."""
    verbatim: str | None = if_set(
        validation_alias=AliasChoices("verbatim", "text"), serialization_alias="text"
    )
    """Its text, if that has paragraphs or is a chat model's reply."""
    outline: list[str] | None = if_set()
    is_outline_made: bool | None = if_set()
    """In a corpus, whether `prepare` made the outline."""
    tells: list[int | None] | None = if_set()
    """For each sentence, the event of the outline, counted from 1, in whose passage it stands."""
    delivered: list[float] | None = if_set()
    """How far the story tells each event of the outline, from 0 to 1."""
    event_ids: list[str] | None = if_set()
    """The `identity` of each event that was written, by which an edit of the outline is found."""
    words: int | None = if_set()
    system: str | None = if_set()
    """In a written story, the length that was asked for, and the writer's instructions."""
    delivered_order: list[Label] | None = if_set()
    """In a written story, `order` is what was asked for, and this is what our labeller finds. It is
    set if a flashback or `best_of` was asked for."""
    critic: float | None = if_set()
    """The critic's score of a story that was written with `best_of`."""
    unwritten: list[int] | None = if_set()
    """In a written story, the planned events, counted from 1, that it does not tell."""
    finish_reason: FinishReason | None = if_set()
    """In a written story, `length` if it broke off at a limit of tokens, and `error` if its
    writer failed."""

    @model_validator(mode="after")
    def _annotations_match_sentences(self) -> Self:
        count = len(self.sentences)
        if self.events is not None:
            _check_count("events", len(self.events), count, count)
        if self.order is not None:
            _check_count("order labels", len(self.order), count - 1, count)
        if self.tells is not None:
            _check_count("numbers in tells", len(self.tells), count, count)
            if not all(1 <= n <= len(self.outline or ()) for n in self.tells if n is not None):
                raise UserError("tells names an event that the outline lacks.")
        return self

    @property
    def text(self) -> str:
        return self.verbatim or " ".join(self.sentences)

    @property
    def annotated(self) -> bool:
        return None not in (self.events, self.order, self.phrases)

    @property
    def is_made_flashback(self) -> bool:
        return (self.id or "").endswith(MADE_FLASHBACK)

    @property
    def sketch(self) -> Sketch:
        assert self.events is not None and self.order is not None, "annotate the story first"
        return Sketch(events=list(self.events), order=self.order)

    @property
    def flashbacks(self) -> list[int]:
        """The numbers, counted from 1, of the events that go back in time."""
        return flashbacks_of(self.outline) if self.outline else _flashbacks(self.order)

    @property
    def delivered_flashbacks(self) -> list[int]:
        return _flashbacks(self.delivered_order)

    @property
    def spans(self) -> list[tuple[int, int]]:
        """Where each sentence starts and ends in `text`."""
        marks = [found.start() for found in re.finditer(r"\S", self.text)] or [0]
        ends = accumulate((len("".join(each.split())) for each in self.sentences), initial=0)
        places = [min(end, len(marks)) for end in ends]
        return [(marks[min(a, len(marks) - 1)], marks[b - 1] + 1) for a, b in pairwise(places)]

    @property
    def paragraph_starts(self) -> list[bool]:
        """For each sentence but the first, whether a line break comes before it."""
        return ["\n" in self.text[a:b] for (_, a), (b, _) in pairwise(self.spans)]

    @property
    def passages(self) -> dict[int, str]:
        """The text of each event that has any, by its number. No sentence is left out."""
        number = next(filter(None, self.tells or ()), 1)
        places: dict[int, tuple[int, int]] = {}
        for told, (start, end) in zip(self.tells or (), self.spans, strict=False):
            number = told if told and told not in places else number
            places[number] = places.get(number, (start, end))[0], end
        return {number: self.text[start:end] for number, (start, end) in places.items()}

    def beginning(self, length: int) -> Self:
        return self.part(0, length)

    def part(self, start: int, end: int) -> Self:
        """These sentences, with their text, their annotations and their share of the outline."""
        if (start, end := min(end, len(self.sentences))) == (0, len(self.sentences)):
            return self.model_copy()
        spans = self.spans[start:end] if self.verbatim else []
        tells = (self.tells or [])[start:end]
        told = sorted(set(filter(None, tells)))
        cut = {
            "sentences": self.sentences[start:end],
            "events": self.events and self.events[start:end],
            "order": self.order and self.order[start : end - 1],
            "verbatim": self.text[spans[0][0] : spans[-1][1]] if spans else None,
            "outline": [e for n, e in enumerate(self.outline or (), start=1) if n in told] or None,
            "tells": [number and told.index(number) + 1 for number in tells] if told else None,
        }
        return self.model_copy(update=cut)


def heading(story: Story) -> str:
    """The story's prompt, or else its title. It is empty if there is neither."""
    return story.prompt or story.title or ""


def untitled(story: Story) -> Story:
    return story.model_copy(update={"title": None, "prompt": None})


def _flashbacks(order: Sequence[Order] | None) -> list[int]:
    return [pair + 2 for pair, label in enumerate(order or ()) if label == "after"]


def _check_count(what: str, found: int, wanted: int, sentences: int) -> None:
    if found != wanted:
        raise UserError(f"{sentences} sentences take {wanted} {what}, not {found}.")
