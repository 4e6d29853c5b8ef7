"""From the fields of one row, object or passage to a Story. Every format ends here."""

import ast
import json
import re
from collections.abc import Mapping, Sequence

from basics.errors import UserError, excerpt
from stories.readers import limits
from stories.readers.cleaning import clean, detokenise, is_tokenised, normalise
from stories.readers.columns import Layout
from stories.readers.results import (
    BAD_ANNOTATION,
    BAD_ORDER,
    MISSING_SENTENCE,
    NO_TEXT,
    NOT_A_STORY,
    BadRow,
    Found,
    Skipped,
)
from stories.sentences import split
from stories.story import Event, Order, Story, parse_order

Fields = Mapping[str, object]

# What spreadsheets and data frames write into an empty cell.
_PLACEHOLDERS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"})
_EVERY_STOP = re.compile(r"(?<=[.!?]) |(?<=[.!?][\"']) ")


def pick(layout: Layout, cells: Sequence[object]) -> Fields:
    """A row's fields. Numbered columns give a tuple, which tells them from a list in one cell."""
    return {
        name: cells[positions[0]] if len(positions) == 1 else tuple(cells[at] for at in positions)
        for name, positions in layout.items()
    }


def build(fields: Fields, file: str, line: int, *, tokenised: bool = False) -> Found | Skipped:
    """The story in these fields. Unless known to be `tokenised`, its text decides."""
    try:
        return Found(_story(fields, f"{file}, line {line}", tokenised), file, line)
    except BadRow as bad:
        return Skipped(bad.reason, bad.detail, file, line)


def build_from_events(fields: Fields, file: str, line: int) -> Found | Skipped:
    """An event sequence as a story, whose sentences only spell its events out."""
    try:
        events = _events(fields.get("events")) or []
    except BadRow as bad:
        return Skipped(bad.reason, bad.detail, file, line)
    sentences = [f"{event.arg0} {event.verb} {event.arg1}".strip() + "." for event in events]
    return build({"phrases": [], **fields, "sentences": sentences}, file, line)


def _story(fields: Fields, where: str, tokenised: bool) -> Story:
    text = listed(fields.get("sentences")) or listed(fields.get("story"))
    title, prompt = _scalar(fields.get("title")), _scalar(fields.get("prompt"))
    limits.check_story(max(len(title), len(prompt), _length(text)), where)
    events, order = _events(fields.get("events")), _order(fields.get("order"))

    if tokenised or (isinstance(text, str) and (is_tokenised(text) or is_tokenised(prompt))):
        title, prompt = detokenise(title), detokenise(prompt)
        text = detokenise(text) if isinstance(text, str) else text
    if isinstance(text, str):
        expected = len(events) if events else len(order) + 1 if order else None
        sentences = _split(normalise(_scalar(text)), expected)
    else:
        sentences = _given_sentences(text)
    if not any(character.isalpha() for sentence in sentences for character in sentence):
        raise BadRow(NO_TEXT, "There are no words where the story should be.")
    sentences += _right_ending(fields)
    limits.check_story(0, where, len(sentences))

    phrases = _phrases(fields.get("phrases"))
    if events and len(events) != len(sentences):
        raise BadRow(BAD_ANNOTATION, f"{len(sentences)} sentences have {len(events)} events.")
    if order and len(order) != len(sentences) - 1:
        raise BadRow(BAD_ANNOTATION, f"{len(sentences)} sentences have {len(order)} order labels.")
    return Story(
        id=clean(_scalar(fields.get("id"))) or None,
        title=clean(title) or None,
        prompt=clean(prompt) or None,
        sentences=sentences,
        events=events or None,
        order=order if order or len(sentences) == 1 else None,
        phrases=phrases,
    )


def _split(text: str, expected: int | None) -> list[str]:
    """Split a story; if its annotations count otherwise, try the plain rule that made them."""
    sentences = split(text)
    if expected in (None, len(sentences)):
        return sentences
    plain = _EVERY_STOP.split(" ".join(sentences))
    return plain if len(plain) == expected else sentences


def _given_sentences(value: object) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list | tuple) or any(isinstance(item, list | dict) for item in value):
        raise BadRow(NOT_A_STORY, f"{excerpt(value)} is neither text nor a list of sentences.")
    sentences = [clean(_scalar(item)) for item in value]
    present = [sentence for sentence in sentences if sentence]
    if isinstance(value, tuple) and sentences[: len(present)] != present:
        raise BadRow(MISSING_SENTENCE, f"Sentence {sentences.index('') + 1} is empty.")
    return present


def _right_ending(fields: Fields) -> list[str]:
    """Story Cloze gives four sentences, two endings, and the number of the right one."""
    endings, answer = fields.get("endings"), _scalar(fields.get("answer")).strip()
    if not isinstance(endings, tuple):
        return []
    if answer not in ("1", "2") or not (ending := clean(_scalar(endings[int(answer) - 1]))):
        raise BadRow(MISSING_SENTENCE, "The row does not say which ending is the right one.")
    return [ending]


def _events(value: object) -> list[Event] | None:
    items = _annotation(value, "events")
    return None if items is None else [_event(item) for item in items]


def _event(item: object) -> Event:
    """An event as this project writes it, or as Han et al. do: `[verb, arg0, arg1]`."""
    names = ("verb", "arg0", "arg1")
    if not item:
        return Event()
    parts = [item.get(name) for name in names] if isinstance(item, dict) else item
    if (
        not isinstance(parts, list | tuple)
        or len(parts) != len(names)
        or not all(isinstance(part, str | None) for part in parts)
        or (isinstance(item, dict) and item.keys().isdisjoint(names))
    ):
        raise BadRow(BAD_ANNOTATION, f"{excerpt(item)} is not an event: [verb, arg0, arg1].")
    return Event(**{name: clean(part or "") for name, part in zip(names, parts, strict=True)})


def _order(value: object) -> list[Order] | None:
    value = listed(value)
    if not isinstance(value, list | dict):
        # A number in a column named "order" sorts the rows, and is no annotation.
        if not (words := re.findall(r"[^\W\d_]+", _scalar(value))):
            return None
        value = words
    try:
        return [parse_order(label) for label in _annotation(value, "order") or []]
    except UserError as error:
        raise BadRow(BAD_ORDER, str(error)) from None


def _phrases(value: object) -> list[str] | None:
    items = _annotation(value, "phrases")
    if items is not None and not all(isinstance(item, str) for item in items):
        raise BadRow(BAD_ANNOTATION, f"The phrases {excerpt(items)} are not all text.")
    return None if items is None else [clean(str(item)) for item in items]


def _annotation(value: object, name: str) -> list[object] | None:
    value = listed(value)
    if isinstance(value, list):
        return value
    if isinstance(value, dict) or _scalar(value).strip():
        raise BadRow(BAD_ANNOTATION, f"The {name} field holds {excerpt(value)}, not a list.")
    return None


def listed(value: object) -> object:
    """The list that a cell spells out, in JSON or as pandas writes it; else the value itself."""
    if not isinstance(value, str) or not re.match(r"\s*\[\s*[\[\]{(\"']", value):
        return value
    for parse in (json.loads, ast.literal_eval):
        try:
            parsed = parse(value.strip())
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        if isinstance(parsed, list):
            return parsed
    return value


def _scalar(value: object) -> str:
    """A cell as text: spreadsheets turn the title 1984 into a number, and the id 7 into 7.0."""
    if isinstance(value, list | dict):
        raise BadRow(NOT_A_STORY, f"{excerpt(value)} stands where text should be.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value)
    return "" if text.strip() in _PLACEHOLDERS else text


def _length(text: object) -> int:
    items = text if isinstance(text, list | tuple) else [text]
    return sum(len(item) for item in items if isinstance(item, str))
