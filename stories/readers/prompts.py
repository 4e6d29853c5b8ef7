"""Prompts without stories, and the other columns that any row passes on to the rewards."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from basics.errors import UserError
from stories.prompt import Prompt
from stories.readers import binary_tables, delimited, json_files
from stories.readers.cells import scalar_text
from stories.readers.chats import as_prompt
from stories.readers.columns import ReadOptions, parse_columns
from stories.readers.formats import read_records
from stories.readers.limits import STORY_CHARACTERS
from stories.readers.normalisation import visible
from stories.readers.outlines import outline_in, words_in
from stories.readers.records import NO_TEXT, BadRecord, FoundPrompt, RawRecord, Skipped
from stories.readers.text_files import TextFile


def to_prompt(record: RawRecord) -> FoundPrompt | Skipped:
    """A prompt keeps its line breaks and its punctuation, as a chat model is meant to read them."""
    fields, columns = record.fields, columns_of(record)
    id, title, text = (_storable(scalar_text(fields.get(k))) for k in ("id", "title", "prompt"))
    prompt = as_prompt(_storable(fields.get("prompt")))
    prompt = prompt or Prompt(text=visible(text or title), kind="prompt" if text else "title")
    size = len(prompt.text) + len(str(prompt.messages))
    STORY_CHARACTERS.check(size, f"{record.file}, line {record.line}")
    try:
        outline = outline_in(fields)
    except BadRecord as bad:
        return Skipped(bad.args[0], bad.args[1], record.file, record.line)
    if not (prompt.text.strip() or outline):
        return Skipped(NO_TEXT, "The prompt is empty.", record.file, record.line)
    own = {"id": id or None, "outline": outline, "words": words_in(fields), "columns": columns}
    prompt = prompt.model_copy(update=own)
    split = scalar_text(fields.get("split"))
    return FoundPrompt(prompt, record.file, record.line, record.assumed, split)


def context_of(record: RawRecord) -> dict[str, Any]:
    """What a story's row holds besides the story. A prepared row has both under these names."""
    columns = columns_of(record)
    columns = {name: value for name, value in columns.items() if name not in ("id", "title")}
    earlier = as_prompt(columns.pop("messages", None))
    messages = _storable(record.fields.get("chat")) or (earlier and earlier.messages)
    return {name: own for name, own in (("messages", messages), ("columns", columns)) if own}


def columns_of(record: RawRecord) -> dict[str, Any]:
    columns = _storable(record.fields.get("columns")) or {}
    return columns | columns.pop("columns") if type(columns.get("columns")) is dict else columns


def read_inputs(path: Path, columns: str | None = None) -> Sequence[Prompt | str]:
    """The prompts of a table, or else the lines of a text."""
    if not path.is_file():
        raise UserError(f"{path} does not exist. Check the path.")
    options = ReadOptions(parse_columns(columns) | {"story": []}, prompts=True)
    if not (columns or binary_tables.is_workbook(path) or binary_tables.is_arrow(path)):
        file = TextFile(path)
        if not (json_files.is_json(file) or delimited.has_header(file, options)):
            return [own for _, text in file.lines() if (own := visible(text).strip())]
    return list(_prompts(path, options))


def _prompts(path: Path, options: ReadOptions) -> Iterator[Prompt]:
    for record in read_records([path], options):
        found = to_prompt(record) if isinstance(record, RawRecord) else record
        if isinstance(found, Skipped):
            raise UserError(f"{found.file}, line {found.line}: {found.detail}")
        yield found.row


def _storable(value: object) -> Any:
    """As JSON can hold it: a date is text, and a picture is nothing."""
    if not value:
        return value
    text = json.dumps(value, ensure_ascii=False, skipkeys=True, default=_as_text)
    return json.loads(text.encode(errors="replace"))


def _as_text(value: object) -> str | None:
    return None if isinstance(value, bytes) else str(value)
