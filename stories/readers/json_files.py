"""Records from JSON and JSON Lines, whose items are objects, strings or lists of sentences."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

from basics.errors import UserError, excerpt
from stories.corpus import part_named
from stories.readers.cells import scalar_text
from stories.readers.chats import turns_in
from stories.readers.columns import ReadOptions, has_text, layout_by_name, pick, unread_prose
from stories.readers.json_tables import as_table
from stories.readers.limits import JSON_DEPTH, JSON_OBJECT, RECORD_CHARACTERS, STORY_CHARACTERS
from stories.readers.records import (
    BROKEN_JSON,
    NO_TEXT,
    NOT_A_CORPUS,
    NotACorpus,
    RawRecord,
    Records,
    Skipped,
    in_split,
)
from stories.readers.tables import read_table
from stories.readers.text_files import TextFile, suffix
from stories.sentences import has_several

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OPENING = re.compile(r'\s*(?:\{\s*"|\[\s*(?:"|\{\s*"|\[\s*["\[]))')
_NEXT_VALUE = re.compile(r"[^\s,\ufeff]")
# Comments and trailing commas, which people type. A string is matched only to be passed over.
_TYPED = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|//.*|,(?=\s*+[\]}])')
_MAY_BE_TYPED = re.compile(r"(?<![:/])//|,\s*+[\]}]")
_BY_COLUMN = "Each item is read as a story. --columns story=file reads them as parts of one."
# Not strict, because people paste tabs and line breaks into strings.
_DECODER = json.JSONDecoder(strict=False)


def is_json(file: TextFile) -> bool:
    return suffix(file.path) in (".json", *_LINES_SUFFIXES) or bool(_OPENING.match(file.head))


def read_json(file: TextFile, options: ReadOptions) -> Records:
    try:
        yield from (_read_lines if _is_json_lines(file) else _read_document)(file, options)
    except RecursionError:
        raise JSON_DEPTH.error(file.name) from None


def _is_json_lines(file: TextFile) -> bool:
    """Go by the content where it tells, since each kind is often given the other's suffix."""
    lines = list(islice(filter(None, map(str.strip, _standard(file.head).split("\n"))), 2))
    if not lines or lines[0] in ("[", "{") or re.match(r"\[\s*\{", lines[0]):
        return False
    if suffix(file.path) in _LINES_SUFFIXES:
        return True
    try:
        _DECODER.decode(lines[0])
    except ValueError:
        return len(lines) > 1 and all(line.startswith("{") for line in lines)
    return len(lines) > 1


def _read_lines(file: TextFile, options: ReadOptions) -> Records:
    for number, line in file.lines():
        if not (text := _standard(line).strip()):
            continue
        try:
            item = _DECODER.decode(text.removesuffix(","))
        except ValueError as error:
            detail = f"{getattr(error, 'msg', error)}: {excerpt(line.strip())}"
            yield Skipped(BROKEN_JSON, detail, file.name, number)
        else:
            yield from _read_item(item, file.name, number, options)


def _read_document(file: TextFile, options: ReadOptions) -> Records:
    try:
        values = list(_values(file.read(), file.name))
    except UserError:  # Mending is far slower than parsing, so it comes second.
        values = list(_values(_standard(file.read()), file.name))
    match values:
        case [dict(document)] if _is_by_split(document):
            for name, stories in document.items():
                if stories and isinstance(stories, list | dict) and part_named(name):
                    yield from in_split(
                        _read_values([stories], f"{file.name}[{name}]", options), name
                    )
                elif stories and isinstance(stories, list):
                    detail = f"The list {excerpt(name)} is not named as a split."
                    yield Skipped(NOT_A_CORPUS, detail, file.name, 1)
        case _:
            yield from _read_values(values, file.name, options)


def _is_by_split(document: dict[str, object]) -> bool:
    parts = {part_named(name) for name, own in document.items() if isinstance(own, list | dict)}
    return len(parts - {None}) > 1 or parts == {"train"}


def _read_values(values: list[object], name: str, options: ReadOptions) -> Records:
    if options.passage == "file":
        options = replace(
            options, columns={k: v for k, v in options.columns.items() if k != "story"}
        )
    elif len(values) == 1 and (table := as_table(values[0], name, options)):
        assumed = _BY_COLUMN if isinstance(values[0], dict) and len(values[0]) == 1 else None
        for row in read_table(table, options):
            yield replace(row, assumed=assumed) if assumed and isinstance(row, RawRecord) else row
        return
    items = [item for value in values for item in _unwrap(value, options)]
    if not items:
        raise NotACorpus(f"{name} is an empty list, so it holds no stories.")
    for number, item in enumerate(items, start=1):
        RECORD_CHARACTERS.check(len(json.dumps(item, ensure_ascii=False)), f"{name}, line {number}")
        yield from _read_item(item, name, number, options)


def _values(text: str, name: str) -> Iterator[object]:
    """The top-level values. `jq` and `cat` write several, one after another."""
    end = 0
    while start := _NEXT_VALUE.search(text, end):
        try:
            value, end = _DECODER.raw_decode(text, start.start())
        except ValueError as error:
            raise UserError(
                f"{name}, line {getattr(error, 'lineno', 1)}: the JSON is broken or truncated"
                f" ({getattr(error, 'msg', error)}). Correct it there, or copy the file again."
            ) from None
        if isinstance(value, dict):
            JSON_OBJECT.check(end - start.start(), name)
        yield value


def _standard(text: str) -> str:
    return _TYPED.sub(lambda part: part[1] or "", text) if _MAY_BE_TYPED.search(text) else text


def _unwrap(value: object, options: ReadOptions) -> list[object]:
    """The items of a list, of `{"stories": [...]}`, or of an object with a story for each key."""
    if not isinstance(value, dict):
        return value if isinstance(value, list) and not turns_in(value) else [value]
    if _is_story(value, options, or_prompt=False) or (
        options.verbatim and {"seed", "stories"} <= value.keys()
    ):
        return [value]
    for key in ("stories", "data"):
        if isinstance(value.get(key), list):
            return value[key]
    lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
    for or_prompt in (False, not _is_story(value, options)):
        if found := [
            each for own in lists if _is_story(own[0], options, or_prompt) for each in own
        ]:
            return found
    if value and all(_is_story(inner, options) for inner in value.values()):
        return [{"id": key} | inner for key, inner in value.items()]
    return list(value.values()) if value and all(map(str.isdecimal, value)) else [value]


def _is_story(value: object, options: ReadOptions, or_prompt: bool = True) -> bool:
    if not isinstance(value, dict):
        return False
    layout = layout_by_name(tuple(value))
    is_named = has_text(layout) or options.names_any_of(list(value))
    return is_named or (or_prompt and options.asks(layout))


def _read_item(item: object, file: str, line: int, options: ReadOptions) -> Records:
    JSON_DEPTH.check(_depth(item), f"{file}, line {line}")
    match item:
        # `generate --json` prints a line for each input, with all its stories or all its plans.
        case {"stories": list(stories)} if options.verbatim:
            for story in stories or [""]:
                yield from _read_item(story, file, line, options)
        case {"plans": plans} if options.verbatim and not _is_story(item, options):
            yield RawRecord({"plans": plans}, file, line)
        case dict():
            # An object may lack a chosen key, as a row may have an empty cell.
            item = item | dict.fromkeys(options.missing_from(list(item)))
            layout = options.layout(list(item), f"{file}, line {line}")
            names, cells = list(item), list(item.values())
            # Text of several sentences under another key may be the story, so the user must say.
            others = (cells[at] for at in range(len(names)) if [at] not in layout.values())
            asks = options.asks(layout) and not has_text(layout)
            is_prompt = asks and (options.skips_stories or not any(map(_may_be_story, others)))
            if has_text(layout) or is_prompt or (options.bare_events and "events" in layout):
                unread = unread_prose(layout, names, cells)
                yield RawRecord(pick(layout, cells, names), file, line, assumed=unread)
            elif options.skips_stories:
                detail = (
                    f"None of the keys {excerpt(names)} names a prompt. Use --columns prompt=KEY."
                )
                yield Skipped(NO_TEXT, detail, file, line)
            else:
                fix = "Use --columns story=KEY, or story=KEY+KEY if it is in parts."
                fix = "Rename its key to 'text'." if options.verbatim else fix
                fix += " For prompts without stories, give story=none." * asks
                detail = f"None of the keys {excerpt(list(item))} names a story. {fix}"
                yield Skipped(NO_TEXT, detail, file, line)
        case _:
            yield RawRecord({"prompt" if options.skips_stories else "story": item}, file, line)


def _may_be_story(value: object) -> bool:
    return has_several(scalar_text(value)[: STORY_CHARACTERS.most])


def _depth(value: object) -> int:
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(_depth, value.values() if isinstance(value, dict) else value), default=0)
