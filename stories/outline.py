"""Outlines: a story's events in free text, in the order in which they are told.

An outline is a list of lines. A flashback's line begins with `Flashback:`.
"""

import re
from collections.abc import Iterable, Sequence

from basics.errors import UserError, excerpt
from stories.sentences import split

FLASHBACK = "Flashback: "
MAX_EVENTS, MAX_EVENT_CHARACTERS = 100, 500
FEWEST_WORDS, USUAL_WORDS = 15, 40
"""For each event."""
MAX_WORDS = 20_000
TOLD = 0.5
"""An event counts as told if it is delivered this far."""

_NUMBER = r"(?:(?:event|scene|beat|step) )?\(?\d{1,3}(?:[.):]|\s-)"
LIST_MARK = re.compile(rf"(?:[-*+•‣◦–—](?: \[[ x]\])?|{_NUMBER}|\(?[a-z]\))(?:\s+|$)", re.I)
_LABEL = re.compile(r"[*_]*(?:flashback[*_]* ?[:–—-]|[(\[]flashback[)\]]:?)[*_]* ?", re.I)
_NEXT_NUMBER = re.compile(r" (?=\d{1,2}[.)] )")


def parse_outline(given: object, flashbacks: Iterable[int] = ()) -> list[str]:
    """An outline from a list of events, or from a text with one on each line.

    List marks and headings are left out. A text of one line is divided at its numbers, or else at
    its semicolons, or else into sentences.
    """
    lines = _lines(given) if isinstance(given, str) else given
    if not isinstance(lines, list | tuple) or not all(isinstance(line, str) for line in lines):
        raise UserError(
            f"An outline is a text or a list of texts, not {excerpt(given)}.", "outline"
        )
    events = list(filter(None, map(_event, lines[: 10 * MAX_EVENTS])))
    if not events:
        raise UserError("The outline is empty. Give one event on each line.", "outline")
    if len(events) > MAX_EVENTS or len(lines) > 10 * MAX_EVENTS:
        raise UserError(f"The outline is past the limit of {MAX_EVENTS} events.", "outline")
    for number, event in enumerate(events, start=1):
        if len(action(event)) > MAX_EVENT_CHARACTERS:
            limit = f"the limit of {MAX_EVENT_CHARACTERS} characters"
            raise UserError(f"Event {number} of the outline is past {limit}.", "outline")
    return with_flashbacks(events, flashbacks)


def with_flashbacks(outline: Sequence[str], numbers: Iterable[int]) -> list[str]:
    """The outline, with these events, counted from 1, as flashbacks too."""
    events = list(outline)
    for number in numbers:
        if not 1 <= number <= len(events):
            problem = f"A flashback must be one of the events 1 to {len(events)}, not {number}."
            raise UserError(problem, "flashbacks")
        events[number - 1] = FLASHBACK + action(events[number - 1])
    return events


def usual_words(events: int) -> int:
    return max(150, USUAL_WORDS * events)


def usual_events(words: int) -> int:
    """Five events for 200 words, and twelve for 2,000."""
    return max(1, min(words // 20, round(5 * (words / 200) ** 0.38), MAX_EVENTS))


def is_flashback(event: str) -> bool:
    return event.startswith(FLASHBACK)


def flashbacks_of(outline: Sequence[str]) -> list[int]:
    return [number for number, event in enumerate(outline, start=1) if is_flashback(event)]


def action(event: str) -> str:
    """What happens in an event, without its label."""
    return event.removeprefix(FLASHBACK)


def _lines(text: str) -> list[str]:
    lines = [line for line in text.splitlines() if line.strip()]
    if len(lines) == 1 and len(line := lines[0].strip()) <= MAX_EVENTS * MAX_EVENT_CHARACTERS:
        if re.match(r"1[.)] ", line):
            return _NEXT_NUMBER.split(line)
        return line.split("; ") if line.count("; ") > 1 else split(_event(line))
    marks = [LIST_MARK.match(line.strip()) for line in lines]
    events: list[str] = []
    for line, mark in zip(lines, marks, strict=True):
        if re.match(r"#+ ", line) or (not mark and line.rstrip("* ").endswith(":") and not events):
            continue
        # An editor wraps a long item of a list, and indents its further lines.
        if events and not mark and line[0].isspace() and LIST_MARK.match(events[-1].strip()):
            events[-1] += line
        else:
            events.append(line)
    return events


def _event(line: str) -> str:
    text = " ".join(line.split())
    text = text[mark.end() :] if (mark := LIST_MARK.match(text)) else text
    label = _LABEL.match(text)
    text = text[label.end() :] if label else text
    return FLASHBACK * bool(label) + text if any(map(str.isalnum, text)) else ""
