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

_NUMBER = (
    r"(?i:event|scene|beat|step|chapter|part) \d{1,3}(?:[.):]| -)|\(?\d{1,3}(?:[.):](?!\d)| -(?= ))"
    r"|\d\.\d\.?(?= [A-Z])|\(?[a-z]\)|(?:[IVX]{1,4}|[A-H])\.(?= )"
)
LIST_MARK = re.compile(
    rf"(?:[-*+–—](?: \[[ x]\]|(?=\s|$|[^\W\d][^*]*$))|[•‣◦●○▪■·\uf0b7]|\**(?:{_NUMBER})\**)\s*"
)
_LABEL = re.compile(
    r"[*_]*(?:flashback(?:,? (?:to )?\(?([^:()]{1,40}?)\)?(?=[*_]*:))?[*_]* ?[:–—-]"
    r"|[(\[]flashback[)\]]:?)[*_]* ?",
    re.IGNORECASE,
)
_LABEL_AT_END = re.compile(r" ?[(\[]flashback[)\]](?=\.?$)", re.IGNORECASE)
_HEADING = re.compile(r"#+ .*|\*\*[^*]*\*\*:?|(?i:title): .*|.{1,40}(?<!(?i:flashback)):\**")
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
    lines = [line for line in lines[: 20 * MAX_EVENTS] if any(map(str.isalnum, line))]
    is_list = sum(bool(LIST_MARK.match(line.strip())) for line in lines) > 1
    events: list[str] = []
    margin = 0
    for line in lines:
        text, indent = line.strip(), len(line) - len(line.lstrip())
        is_item = bool(LIST_MARK.match(text))
        if not is_item and _HEADING.fullmatch(text):
            continue
        # A list's item may be wrapped, or have items under it. What stands above it is a title.
        is_more = is_list and not _LABEL.match(text) and (not is_item or indent > margin + 1)
        if events and (is_more or _LABEL.fullmatch(events[-1])):
            events[-1] += f"; {_unmarked(text)}" if is_item else f" {text}"
        elif is_item or not is_list or _LABEL.match(text):
            events, margin = [*events, text], indent
    return events or [line.strip("#* ") for line in lines if line.startswith(("#", "**"))]


def _unmarked(text: str) -> str:
    return text[mark.end() :] if (mark := LIST_MARK.match(text)) else text


def _event(line: str) -> str:
    text, labels = _LABEL_AT_END.subn("", _unmarked(" ".join(line.split())))
    if label := _LABEL.match(text):
        when = f" ({label[1]})" if label[1] else ""
        text = text[label.end() :].removesuffix("." if when else "") + when
    return FLASHBACK * bool(label or labels) + text if any(map(str.isalnum, text)) else ""
