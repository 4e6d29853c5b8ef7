"""Read a corpus to train on: clean the text of each record, and check its annotations."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain, groupby, islice
from pathlib import Path

from basics.errors import UserError, excerpt
from stories.readers.cells import cell_text, listed, scalar_text, whole_number
from stories.readers.columns import ReadOptions, has_text, name_key, parse_columns
from stories.readers.formats import read_records
from stories.readers.layouts import mostly
from stories.readers.limits import STORY_CHARACTERS, STORY_SENTENCES
from stories.readers.markers import remove_markers
from stories.readers.normalisation import (
    are_tokenised,
    clean,
    detokenise,
    is_tokenised,
    normalise,
    unglue,
)
from stories.readers.outlines import outline_in, tells_in
from stories.readers.paragraphs import in_paragraphs, with_blank_lines
from stories.readers.prompts import context_of, to_prompt
from stories.readers.records import (
    BAD_ANNOTATION,
    BAD_ORDER,
    MISSING_SENTENCE,
    NO_TEXT,
    NOT_A_STORY,
    BadRecord,
    Found,
    FoundPrompt,
    RawRecord,
    Records,
    Skipped,
)
from stories.readers.tables import SAMPLE_ROWS
from stories.readers.trimmings import take_title, without_html, without_scene_marks
from stories.sentences import has_several, is_prose, split
from stories.story import Event, Order, Story, parse_order, squeeze

_LABEL_WORDS, _LABEL_CHARACTERS = 4, 60
_EVERY_STOP = re.compile(r"(?<=[.!?]) |(?<=[.!?][\"']) ")


def read(
    paths: Sequence[Path], columns: str | None = None, bare_events: bool = False
) -> Iterator[Found | Skipped]:
    """Stream the stories of files and folders. A bad row is `Skipped`, and a bad file is refused.

    `columns` is the `--columns` option, such as `title=2,sentences=3-7`. With `bare_events`, a
    JSON object may have events and no text.
    """
    options = ReadOptions(parse_columns(columns), bare_events)
    if options.skips_stories:
        raise UserError("This needs stories, so it cannot take --columns story=none.")
    records = with_habits(read_records(paths, options))
    return (to_story(record) if isinstance(record, RawRecord) else record for record in records)


def read_rows(
    paths: Sequence[Path], columns: str | None = None
) -> Iterator[Found | FoundPrompt | Skipped]:
    """As `read`, and a row may also be a prompt without a story."""
    options = ReadOptions(parse_columns(columns), prompts=True)
    return (
        record
        if isinstance(record, Skipped)
        else (to_story if has_text(record.fields) else to_prompt)(record)
        for record in with_habits(read_records(paths, options))
    )


def to_story(record: RawRecord) -> Found | Skipped:
    try:
        given = scalar_text(record.fields.get("split"))
        return Found(
            _story(record), record.file, record.line, record.assumed, given, context_of(record)
        )
    except BadRecord as bad:
        return Skipped(bad.args[0], bad.args[1], record.file, record.line)


def with_habits(records: Records) -> Records:
    """Tell each record what its file is like, of which one line may give too few signs."""
    for _, own in groupby(records, lambda record: record.file):
        sample = list(islice(own, SAMPLE_ROWS))
        texts = [text for each in sample if isinstance(each, RawRecord) and (text := _whole(each))]
        is_penn, prose = are_tokenised(texts), mostly(texts, is_prose)
        for record in chain(sample, own):
            if isinstance(record, RawRecord):
                record = replace(record, tokenised=record.tokenised or is_penn, among_prose=prose)
            yield record


def _whole(record: RawRecord) -> str:
    text = story_field(record)
    pieces = text if isinstance(text, list | tuple) else [text]
    return " ".join(map(scalar_text, pieces))[: STORY_CHARACTERS.most].strip()


def story_field(record: RawRecord) -> object:
    """The field that holds the text, which should be a string or a list of sentences."""
    fields = record.fields
    given = (listed(fields.get(name)) for name in ("sentences", "parts", "story", "messages"))
    text = next(filter(None, given), listed(fields.get("story")))
    if isinstance(text, tuple):  # Each of several columns may hold a list.
        cells = map(listed, text)
        return tuple(chain.from_iterable(c if isinstance(c, list) else [c] for c in cells))
    if isinstance(text, list) and len(text) == 1 and "sentences" not in fields:
        return text[0]
    return text


def _story(record: RawRecord) -> Story:
    fields, where = record.fields, f"{record.file}, line {record.line}"
    text = story_field(record)
    title, prompt = scalar_text(fields.get("title")), scalar_text(fields.get("prompt"))
    check_size(text, title, prompt, where)
    events, order = _events(fields.get("events")), _order(fields.get("order"))
    phrases = _phrases(fields.get("phrases"))
    expected = len(events) if events else len(order) + 1 if order else None

    if not has_text(fields):  # Bare events get sentences that only spell them out.
        text = [f"{event.arg0} {event.verb} {event.arg1}".strip() + "." for event in events or []]
        phrases = phrases or []
    pieces = [cell_text(text)] if isinstance(text, str) else _given_sentences(text)
    is_running = isinstance(text, str) or _is_running_text(pieces, fields, expected)
    pieces = pieces if is_running else list(map(squeeze, pieces))
    # A row with sentences may have its paragraphs in a text beside them.
    laid_out = normalise(scalar_text(fields.get("story")))
    # Sentences that come with their annotations are kept as they were annotated.
    if is_running or expected is None:
        is_penn = record.tokenised or mostly(pieces, is_tokenised)
        is_penn = is_penn or (is_running and is_tokenised(prompt))
        tidy = (lambda text: detokenise(remove_markers(text))) if is_penn else remove_markers
        title, prompt, *pieces = (without_html(tidy(each)) for each in (title, prompt, *pieces))
        headline, body = take_title(normalise("\n\n".join(pieces)))
        title, body = title or headline, without_scene_marks(body)
        pieces = [body] if is_running else body.split("\n\n")
    if is_running:
        laid_out = unglue(with_blank_lines(pieces[0]))
        sentences = _split(laid_out, expected)
    else:
        sentences = list(filter(None, map(squeeze, pieces)))
    if not any(character.isalpha() for sentence in sentences for character in sentence):
        raise BadRecord(NO_TEXT, "There are no words where the story should be.")
    if expected is None and is_label(whole := " ".join(sentences), record.among_prose):
        raise BadRecord(NOT_A_STORY, f"{excerpt(whole)} is only a label, as of a row of totals.")
    sentences += _right_ending(fields)
    STORY_SENTENCES.check(count := len(sentences), where)

    if events and len(events) != count:
        raise BadRecord(BAD_ANNOTATION, f"{count} sentences have {len(events)} events.")
    if order and len(order) != count - 1:
        raise BadRecord(BAD_ANNOTATION, f"{count} sentences have {len(order)} order labels.")
    outline = outline_in(fields)
    return Story(
        id=clean(scalar_text(fields.get("id"))) or None,
        title=clean(title) or None,
        prompt=clean(prompt) or None,
        sentences=sentences,
        events=events or None,
        order=order if order or count == 1 else None,
        phrases=phrases,
        verbatim=in_paragraphs(sentences, laid_out),
        outline=outline,
        tells=tells_in(fields, len(outline), sentences) if outline else None,
    )


def is_label(text: str, among_prose: bool) -> bool:
    """One word is no story. Among stories, neither are a few words that end no sentence."""
    if len(text) > _LABEL_CHARACTERS:
        return False
    words = sum(any(map(str.isalpha, word)) for word in text.split())
    has_stop = any(stop in text[-2:] for stop in ".!?…")
    return words == 1 or (among_prose and words <= _LABEL_WORDS and not has_stop)


def check_size(text: object, title: str, prompt: str, where: str) -> None:
    items = text if isinstance(text, list | tuple) else [text]
    length = sum(len(item) for item in items if isinstance(item, str))
    STORY_CHARACTERS.check(max(len(title), len(prompt), length), where)
    STORY_SENTENCES.check(len(items), where)


def _is_running_text(pieces: list[str], fields: Mapping[str, object], expected: int | None) -> bool:
    """Whether a list holds paragraphs. One that is named as sentences is taken at its word."""
    if fields.get("sentences") or expected == len(pieces):
        return False
    return (
        "parts" in fields
        or "passages" in fields
        or 2 * sum(map(has_several, pieces)) >= len(pieces)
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
        raise BadRecord(NOT_A_STORY, f"{excerpt(value)} is neither text nor a list of sentences.")
    sentences = [normalise(cell_text(item)).strip() for item in value]
    present = [sentence for sentence in sentences if sentence]
    if isinstance(value, tuple) and sentences[: len(present)] != present:
        raise BadRecord(MISSING_SENTENCE, f"Sentence {sentences.index('') + 1} is empty.")
    return present


def _right_ending(fields: Mapping[str, object]) -> list[str]:
    """Story Cloze gives four sentences, two endings, and the number of the right one."""
    endings, answer = fields.get("endings"), whole_number(fields.get("answer")) or 0
    if not isinstance(endings, tuple):
        return []
    if answer not in (1, 2) or not (ending := clean(cell_text(endings[answer - 1]))):
        raise BadRecord(MISSING_SENTENCE, "The row does not say which ending is the right one.")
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
        raise BadRecord(BAD_ANNOTATION, f"{excerpt(item)} is not an event: [verb, arg0, arg1].")
    return Event(**{name: clean(part or "") for name, part in zip(names, parts, strict=True)})


def _order(value: object) -> list[Order] | None:
    value = listed(value)
    if not isinstance(value, list | dict):
        # A number in a column named "order" sorts the rows, and is no annotation.
        if not (words := re.findall(r"[^\W\d_]+", cell_text(value))):
            return None
        value = words
    labels = _annotation(value, "order") or []
    try:
        return [parse_order(name_key(each) if isinstance(each, str) else each) for each in labels]
    except UserError as error:
        raise BadRecord(BAD_ORDER, str(error)) from None


def _phrases(value: object) -> list[str] | None:
    items = _annotation(value, "phrases")
    if items is not None and not all(isinstance(item, str) for item in items):
        raise BadRecord(BAD_ANNOTATION, f"The phrases {excerpt(items)} are not all text.")
    return None if items is None else [clean(str(item)) for item in items]


def _annotation(value: object, name: str) -> list[object] | None:
    value = listed(value)
    if isinstance(value, list):
        return value
    if isinstance(value, dict) or cell_text(value).strip():
        raise BadRecord(BAD_ANNOTATION, f"The {name} field holds {excerpt(value)}, not a list.")
    return None
