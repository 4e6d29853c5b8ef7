"""What a writer is told. Training and generation both take their words from here."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple, Self

from basics.errors import UserError
from stories.outline import (
    LIST_MARK,
    MAX_EVENT_CHARACTERS,
    MAX_EVENTS,
    action,
    is_flashback,
    parse_outline,
    usual_words,
)
from stories.prompt import Prompt
from stories.story import Message, identity

NEARBY = 8
"""Of a long outline, a passage's prompt shows this many events before its own, and after it."""
EVENT_WORDS = 30
"""The room that a writer has for each event that it plans."""
REPLY_TOKENS = 512
"""The room for a reply whose length is left open."""


class Cue(NamedTuple):
    """What the next passage, or the next piece of a long one, is asked to be."""

    event: int
    """Its place in the outline, from 0."""
    words: int
    goes_on: bool = False
    """Whether the event's passage has been begun."""
    ends: bool = False


Turn = tuple[Cue, str]


@dataclass(frozen=True)
class Brief:
    """A story that is wanted."""

    text: str
    """Its title or its premise, which may be empty."""
    is_title: bool
    outline: Sequence[str]
    words: int
    system: str | None = None

    @classmethod
    def of(cls, prompt: Prompt, words: int, system: str | None = None) -> Self:
        own = [turn["content"] for turn in prompt.messages or () if turn["role"] == "system"]
        is_title = prompt.kind == "title"
        return cls(prompt.text, is_title, prompt.outline or (), words, system or "\n".join(own))


def for_outline(brief: Brief, events: int, flashbacks: Sequence[int]) -> list[Message]:
    back = "".join(f" Make event {n} a flashback, to a time before event 1." for n in flashbacks)
    asked = (
        f"Plan {_story(brief)}\nList its {events} events, numbered, in one short sentence each."
        f"{back} Reply with the list only."
    )
    return _chat(brief, asked)


def listed_events(reply: str, is_cut: bool = False) -> list[str]:
    """The distinct events in an answer to `for_outline`."""
    lines = [line.replace("**", "").rstrip() for line in reply.splitlines()]
    items = [line[:MAX_EVENT_CHARACTERS] for line in lines[: -1 if is_cut else None]]
    items = [line for line in items if LIST_MARK.match(line) and len(re.findall(r"\w+", line)) > 2]
    events = []
    for item in items[:MAX_EVENTS]:
        with suppress(UserError):  # It may be only a label.
            events.append(action(parse_outline([item])[0]).strip())
    return list({identity(event): event for event in events}.values())


def for_story(brief: Brief) -> list[Message]:
    back = " Tell a flashback as the past." * any(map(is_flashback, brief.outline))
    asked = (
        f"Write {_story(brief)}\n\nOutline:\n{numbered(brief.outline)}\n\nTell every event in "
        f"order, in about {_rounded(brief.words)} words.{back} Reply with the story only."
    )
    return _chat(brief, asked)


def for_passage(brief: Brief, earlier: Sequence[Turn], cue: Cue) -> list[Message]:
    """A conversation in which the writer has given the `earlier` passages, each on its cue."""
    cues = [each for each, _ in earlier] + [cue]
    first = max(0, min(cues[0].event, cue.event - NEARBY))
    outline = numbered(brief.outline[first : cue.event + NEARBY + 1], first + 1)
    asked = [_asked(brief.outline, each) for each in cues]
    asked[0] = (
        f"Write {_story(brief)}\n\nOutline:\n{outline}\n\n"
        f"Write one event at a time, as story text only.\n\n{asked[0]}"
    )
    pairs = zip(earlier, asked[1:], strict=True)
    return _chat(brief, asked[0], *(text for (_, said), then in pairs for text in (said, then)))


def for_summary(passage: str) -> list[Message]:
    asked = (
        f"Here is a passage of a story:\n\n{passage}\n\nSay what happens in it, in one plain "
        "sentence of at most 15 words. Name who does what. Reply with that sentence only."
    )
    return [{"role": "user", "content": asked}]


def numbered(outline: Sequence[str], first: int = 1) -> str:
    return "\n".join(f"{number}. {event}" for number, event in enumerate(outline, first))


def tokens_for(words: float) -> int:
    return round(1.4 * words) + 20


def room_for(prompt: Prompt) -> int:
    """The most tokens that a reply gets in training."""
    return tokens_for(1.5 * words) if (words := words_for(prompt)) else REPLY_TOKENS


def words_for(prompt: Prompt) -> int | None:
    return prompt.words or (usual_words(len(prompt.outline)) if prompt.outline else None)


def _asked(outline: Sequence[str], cue: Cue) -> str:
    event, number, words = outline[cue.event], cue.event + 1, _rounded(cue.words)
    is_back = cue.event > 0 and is_flashback(outline[cue.event - 1]) and not is_flashback(event)
    if cue.goes_on:
        asked = f"Go on with event {number} for {words} more words"
    elif is_flashback(event):
        asked = f"Tell event {number} in {words} words, as a flashback to long before"
    else:
        asked = f"{'Return to the present. ' * is_back}Tell event {number} in {words} words"
    return f"{asked}{', and end the story' * cue.ends}: {action(event)}"


def _story(brief: Brief) -> str:
    if not brief.text:
        return "a story."
    return f'a story called "{brief.text}".' if brief.is_title else f"a story for: {brief.text}"


def _chat(brief: Brief, *texts: str) -> list[Message]:
    turns = [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]
    return [{"role": "system", "content": brief.system}, *turns] if brief.system else turns


def _rounded(words: int) -> int:
    """A small model learns what a few round numbers mean sooner than what every number does."""
    return max(10, round(words, -1))
