"""JSON to score: lists, JSON Lines, and what `analepsis generate --json` prints."""

import json
import re
from collections.abc import Iterator

from basics.errors import UserError, excerpt
from stories.metrics.entries import Entry, entry_of
from stories.readers import records
from stories.readers.columns import Choice, by_name, has_text
from stories.readers.json_files import unwrap
from stories.readers.source import HEAD_CHARACTERS, Source, suffix

# Between values: JSON Lines with commas, and the byte order marks of files joined with `cat`.
_GAP = re.compile(r"[\s,\ufeff]*")


def read_json(source: Source) -> list[list[Entry]]:
    items = list(_values(source))
    if len(items) == 1 and not _is_one_item(items[0][1], source):
        whole = items[0][1]
        items = list(enumerate(whole if isinstance(whole, list) else unwrap(whole, Choice()), 1))
    return [
        [_entry(story, source.name, line) for story in _alternatives(item)] for line, item in items
    ]


def _values(source: Source) -> Iterator[tuple[int, object]]:
    """Each top-level value, with the line on which it starts."""
    text = "".join(source.chunks(HEAD_CHARACTERS))
    decoder = json.JSONDecoder(strict=False)
    line, start, end = 1, 0, 0
    while (gap := _GAP.match(text, end)) and gap.end() < len(text):
        line, start = line + text.count("\n", start, gap.end()), gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            cause = getattr(error, "msg", "A value is too long or too deeply nested")
            raise UserError(
                f"{source.name}, line {getattr(error, 'lineno', line)}: the JSON is broken or"
                f" truncated ({cause}). Mend it there, or copy the file again."
            ) from None
        yield line, value


def _is_one_item(value: object, source: Source) -> bool:
    """Whether a file's only value is a line of JSON Lines, and not a collection of stories."""
    if isinstance(value, list):
        are_sentences = bool(value) and all(isinstance(item, str) for item in value)
        return are_sentences and suffix(source.path) in (".jsonl", ".ndjson")
    return isinstance(value, dict) and "seed" in value and "stories" in value


def _alternatives(item: object) -> list[object]:
    """The stories written for one input."""
    if isinstance(item, dict) and isinstance(item.get("stories"), list):
        return item["stories"] or [""]
    return [item]


def _entry(item: object, file: str, line: int) -> Entry:
    if not isinstance(item, dict):
        return entry_of({"story": "" if item is None else item}, file, line)
    where = f"{file}, line {line}"
    layout = by_name(tuple(item))
    if not has_text(layout):
        fix = "Run generate without --plan-only." if "plans" in item else "Call that key 'text'."
        raise UserError(f"{where}: none of the keys {excerpt(list(item))} names a story. {fix}")
    if len(rivals := [list(item)[at] for at in layout.get("story", [])]) > 1:
        raise UserError(f"{where}: each of {excerpt(rivals)} could be the story. Keep only one.")
    return entry_of(records.pick(layout, list(item.values())), file, line)
