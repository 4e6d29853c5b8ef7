"""The types that all packages share: a Story, its Events, and the Sketch that plans it."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from basics.errors import UserError, excerpt

Order = Literal["before", "after", "vague"]
"""When an event happened relative to the next one told: `after` makes the next a flashback."""

ORDERS: tuple[Order, ...] = get_args(Order)

FinishReason = Literal["stop", "length"]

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


def if_set() -> Any:
    return Field(None, exclude_if=lambda value: value is None)


class Story(BaseModel):
    """One story record. An annotation that has not been made yet is `None`."""

    model_config = ConfigDict(extra="forbid")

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
    verbatim: str | None = if_set()
    """A chat model's reply, with its line breaks."""
    delivered_order: list[Label] | None = if_set()
    """In a written story, `order` is what was asked for, and this is what our labeller finds. It is
    set if a flashback or `best_of` was asked for."""
    critic: float | None = if_set()
    """The critic's score of a story that was written with `best_of`."""
    unwritten: list[int] | None = if_set()
    """In a written story, the planned events, counted from 1, that their sentence does not tell."""
    finish_reason: FinishReason | None = if_set()
    """In a written story, `length` if it broke off at a limit of tokens."""

    @model_validator(mode="after")
    def _annotations_match_sentences(self) -> Self:
        count = len(self.sentences)
        if self.events is not None:
            _check_count("events", len(self.events), count, count)
        if self.order is not None:
            _check_count("order labels", len(self.order), count - 1, count)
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
        """The numbers, counted from 1, of the sentences that go back in time."""
        return _flashbacks(self.order)

    @property
    def delivered_flashbacks(self) -> list[int]:
        return _flashbacks(self.delivered_order)

    def beginning(self, length: int) -> Self:
        """The first `length` sentences, with their events and order."""
        cut = {
            "sentences": self.sentences[:length],
            "events": self.events and self.events[:length],
            "order": self.order and self.order[: length - 1],
            "verbatim": self.verbatim if length >= len(self.sentences) else None,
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
