"""Outlines in a file of their own, and in the rows of a corpus."""

import json
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

from basics.errors import UserError, excerpt
from stories.outline import parse_outline
from stories.readers.cells import listed, scalar_text, typed, whole_number
from stories.readers.columns import name_key
from stories.readers.json_files import is_json
from stories.readers.normalisation import normalise
from stories.readers.records import BAD_OUTLINE, BadRecord
from stories.readers.text_files import TextFile
from stories.story import letters


def read_outline(path: Path) -> list[str]:
    """A file with an event on each line, or JSON with a list of them or an `outline`."""
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.", "outline")
    given: Any = read_answer(path) if is_json(file := TextFile(path)) else file.read()
    if file.head.startswith("{\\rtf"):
        raise UserError(f"{path} is rich text. Save it as plain text.", "outline")
    try:
        if isinstance(given, dict):
            return outline_of(given.get("outline"), filter(None, _numbers(given.get("flashbacks"))))
        return outline_of(given)
    except UserError as error:
        raise UserError(f"{path}: {error}", "outline") from None


def read_answer(path: Path) -> Any:
    """The JSON in a file. Of what `generate --json` prints, it is the one story or plan."""
    try:
        found = json.loads(TextFile(path).read())
    except (json.JSONDecodeError, RecursionError) as error:
        raise UserError(f"{path} must hold one plan or story as JSON: {error}.") from error
    match found:
        case {"plans": [dict(only)]} | {"stories": [dict(only)]}:
            return only
        case {"plans": list(several)} | {"stories": list(several)}:
            raise UserError(f"{path} holds {len(several)} plans or stories. Keep one of them.")
    return found


def outline_of(given: object, flashbacks: Iterable[int] = ()) -> list[str]:
    if isinstance(given := listed(given), list):
        given = [normalise(each) if isinstance(each, str) else each for each in given]
    return parse_outline(normalise(given) if isinstance(given, str) else given, flashbacks)


def outline_in(fields: Mapping[str, object]) -> list[str] | None:
    """A row's outline, with the events that a `flashbacks` column names as flashbacks."""
    given = fields.get("outline")
    if not (given if isinstance(given, list | dict) else scalar_text(given)):
        return None
    try:
        return outline_of(given, filter(None, _numbers(_column(fields, "flashbacks"))))
    except UserError as error:
        raise BadRecord(BAD_OUTLINE, str(error)) from None


def words_in(fields: Mapping[str, object]) -> int | None:
    return whole_number(scalar_text(_column(fields, "words")).replace(",", ""))


def tells_in(
    fields: Mapping[str, object], events: int, sentences: Sequence[str]
) -> list[int | None] | None:
    """Each sentence's event, if the row has `tells`, or `passages` that make up its story."""
    if isinstance(passages := listed(fields.get("passages")), list) and len(passages) == events:
        ends = list(accumulate(len(letters(scalar_text(each))) for each in passages))
        starts = list(accumulate((len(letters(each)) for each in sentences), initial=0))
        if starts[-1] == ends[-1]:
            return [min(events, 1 + sum(end <= start for end in ends)) for start in starts[:-1]]
    tells = _numbers(fields.get("tells"))
    if not all(0 < number <= events for number in tells if number is not None):
        raise BadRecord(BAD_OUTLINE, f"{excerpt(tells)} names an event that the outline lacks.")
    return tells if len(tells) == len(sentences) else None


def _column(fields: Mapping[str, object], name: str) -> object:
    columns = own.items() if isinstance(own := fields.get("columns"), dict) else ()
    return next((cell for key, cell in columns if name_key(key) == name), None)


def _numbers(cell: object) -> list[int | None]:
    if isinstance(cell, str):
        cell = [typed(each.strip()) for each in cell.strip("[] ").split(",") if each.strip()]
    return list(map(whole_number, cell if isinstance(cell, list) else [cell] * bool(cell)))
