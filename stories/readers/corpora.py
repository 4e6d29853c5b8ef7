"""Read a corpus to train on: clean the text of each record, and check its annotations."""

import ast
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from basics.errors import UserError, excerpt
from stories.readers.columns import ReadOptions, has_text, parse_columns
from stories.readers.formats import read_records
from stories.readers.limits import STORY_CHARACTERS, STORY_SENTENCES
from stories.readers.normalisation import clean, detokenise, is_tokenised, normalise
from stories.readers.records import (
    BAD_ANNOTATION,
    BAD_ORDER,
    MISSING_SENTENCE,
    NO_TEXT,
    NOT_A_STORY,
    Found,
    RawRecord,
    Skipped,
)
from stories.sentences import split
from stories.story import Event, Order, Story, parse_order

# What spreadsheets and data frames write into an empty cell.
_PLACEHOLDERS = frozenset({"NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null", "None", "\\N"})
_EVERY_STOP = re.compile(r"(?<=[.!?]) |(?<=[.!?][\"']) ")


class _BadRecord(Exception):
    """One record is no story. The arguments are the reason and the detail of a `Skipped`."""


def read(
    paths: Sequence[Path], columns: str | None = None, bare_events: bool = False
) -> Iterator[Found | Skipped]:
    """Stream the stories of files and folders. A bad row is `Skipped`, and a bad file is refused.

    `columns` is the `--columns` option, such as `title=2,sentences=3-7`. With `bare_events`, a
    JSON object may have events and no text.
    """
    records = read_records(paths, ReadOptions(parse_columns(columns), bare_events))
    return (to_story(record) if isinstance(record, RawRecord) else record for record in records)


def to_story(record: RawRecord) -> Found | Skipped:
    try:
        return Found(_story(record), record.file, record.line)
    except _BadRecord as bad:
        return Skipped(bad.args[0], bad.args[1], record.file, record.line)


def story_field(record: RawRecord) -> object:
    """The field that holds the text, which should be a string or a list of sentences."""
    return _listed(record.fields.get("sentences")) or _listed(record.fields.get("story"))


def _story(record: RawRecord) -> Story:
    fields, where = record.fields, f"{record.file}, line {record.line}"
    text = story_field(record)
    title, prompt = cell_text(fields.get("title")), cell_text(fields.get("prompt"))
    STORY_CHARACTERS.check(max(len(title), len(prompt), _length(text)), where)
    events, order = _events(fields.get("events")), _order(fields.get("order"))
    phrases = _phrases(fields.get("phrases"))

    if not has_text(fields):  # Bare events get sentences that only spell them out.
        text = [f"{event.arg0} {event.verb} {event.arg1}".strip() + "." for event in events or []]
        phrases = phrases or []
    if record.tokenised or (isinstance(text, str) and any(map(is_tokenised, (text, prompt)))):
        title, prompt = detokenise(title), detokenise(prompt)
        text = list(map(detokenise, text)) if isinstance(text, list) else detokenise(str(text))
    if isinstance(text, str):
        expected = len(events) if events else len(order) + 1 if order else None
        sentences = _split(normalise(cell_text(text)), expected)
    else:
        sentences = _given_sentences(text)
    if not any(character.isalpha() for sentence in sentences for character in sentence):
        raise _BadRecord(NO_TEXT, "There are no words where the story should be.")
    sentences += _right_ending(fields)
    STORY_SENTENCES.check(count := len(sentences), where)

    if events and len(events) != count:
        raise _BadRecord(BAD_ANNOTATION, f"{count} sentences have {len(events)} events.")
    if order and len(order) != count - 1:
        raise _BadRecord(BAD_ANNOTATION, f"{count} sentences have {len(order)} order labels.")
    return Story(
        id=clean(cell_text(fields.get("id"))) or None,
        title=clean(title) or None,
        prompt=clean(prompt) or None,
        sentences=sentences,
        events=events or None,
        order=order if order or count == 1 else None,
        phrases=phrases,
    )


def _split(text: str, expected: int | None) -> list[str]:
    """Split a story. If its annotations expect another count, try splitting at every stop."""
    sentences = split(text)
    if expected in (None, len(sentences)):
        return sentences
    plain = _EVERY_STOP.split(" ".join(sentences))
    return plain if len(plain) == expected else sentences


def _given_sentences(value: object) -> list[str]:
    if value is None:
        return []
    if not isinstance(value, list | tuple) or any(isinstance(item, list | dict) for item in value):
        raise _BadRecord(NOT_A_STORY, f"{excerpt(value)} is neither text nor a list of sentences.")
    sentences = [clean(cell_text(item)) for item in value]
    present = [sentence for sentence in sentences if sentence]
    if isinstance(value, tuple) and sentences[: len(present)] != present:
        raise _BadRecord(MISSING_SENTENCE, f"Sentence {sentences.index('') + 1} is empty.")
    return present


def _right_ending(fields: Mapping[str, object]) -> list[str]:
    """Story Cloze gives four sentences, two endings, and the number of the right one."""
    endings, answer = fields.get("endings"), cell_text(fields.get("answer")).strip()
    if not isinstance(endings, tuple):
        return []
    if answer not in ("1", "2") or not (ending := clean(cell_text(endings[int(answer) - 1]))):
        raise _BadRecord(MISSING_SENTENCE, "The row does not say which ending is the right one.")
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
        raise _BadRecord(BAD_ANNOTATION, f"{excerpt(item)} is not an event: [verb, arg0, arg1].")
    return Event(**{name: clean(part or "") for name, part in zip(names, parts, strict=True)})


def _order(value: object) -> list[Order] | None:
    value = _listed(value)
    if not isinstance(value, list | dict):
        # A number in a column named "order" sorts the rows, and is no annotation.
        if not (words := re.findall(r"[^\W\d_]+", cell_text(value))):
            return None
        value = words
    try:
        return [parse_order(label) for label in _annotation(value, "order") or []]
    except UserError as error:
        raise _BadRecord(BAD_ORDER, str(error)) from None


def _phrases(value: object) -> list[str] | None:
    items = _annotation(value, "phrases")
    if items is not None and not all(isinstance(item, str) for item in items):
        raise _BadRecord(BAD_ANNOTATION, f"The phrases {excerpt(items)} are not all text.")
    return None if items is None else [clean(str(item)) for item in items]


def _annotation(value: object, name: str) -> list[object] | None:
    value = _listed(value)
    if isinstance(value, list):
        return value
    if isinstance(value, dict) or cell_text(value).strip():
        raise _BadRecord(BAD_ANNOTATION, f"The {name} field holds {excerpt(value)}, not a list.")
    return None


def _listed(value: object) -> object:
    """The list that a cell spells out, in JSON or as pandas writes it, or else the value."""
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


def cell_text(value: object) -> str:
    """A cell as text: spreadsheets turn the title 1984 into a number, and the id 7 into 7.0."""
    if isinstance(value, list | dict):
        raise _BadRecord(NOT_A_STORY, f"{excerpt(value)} stands where text should be.")
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value)
    return "" if text.strip() in _PLACEHOLDERS else text


def _length(text: object) -> int:
    items = text if isinstance(text, list | tuple) else [text]
    return sum(len(item) for item in items if isinstance(item, str))
