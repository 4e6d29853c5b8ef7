"""JSON and JSON Lines, whose items are objects, strings or lists of sentences."""

import json
import re
from collections.abc import Iterator
from itertools import islice

from basics.errors import UserError, excerpt
from stories.readers import limits, records
from stories.readers.columns import Choice, by_name, has_text
from stories.readers.results import BROKEN_JSON, NO_TEXT, NOT_A_STORY, Found, NotACorpus, Skipped
from stories.readers.source import Source, suffix

_LINES_SUFFIXES = (".jsonl", ".ndjson")
_OPENING = re.compile(r'\s*(?:\{\s*"|\[\s*(?:"|\{\s*"|\[\s*["\[]))')
_SPACE = re.compile(r"\s*")
# Not strict: people paste tabs and line breaks into strings.
_DECODER = json.JSONDecoder(strict=False)


def is_json(source: Source) -> bool:
    return suffix(source.path) in (".json", *_LINES_SUFFIXES) or bool(_OPENING.match(source.head))


def read_json(source: Source, choice: Choice) -> Iterator[Found | Skipped]:
    if _is_lines(source):
        yield from _read_lines(source, choice)
        return
    number = 0
    for number, item in enumerate(_document_items(source, choice), start=1):
        yield _read_item(item, source.name, number, choice)
    if not number:
        raise NotACorpus(f"{source.name} is an empty list. Give a file that holds stories.")


def _is_lines(source: Source) -> bool:
    """Go by the content where it tells, since each kind is often given the other's suffix."""
    lines = list(islice(filter(None, map(str.strip, source.head.split("\n"))), 2))
    if not lines or lines[0] in ("[", "{") or re.match(r"\[\s*\{", lines[0]):
        return False
    if suffix(source.path) in _LINES_SUFFIXES:
        return True
    try:
        _DECODER.decode(lines[0])
    except (ValueError, RecursionError):
        return len(lines) > 1 and all(line.startswith("{") for line in lines)
    return len(lines) > 1


def _read_lines(source: Source, choice: Choice) -> Iterator[Found | Skipped]:
    for number, line in source.lines():
        if not line.strip():
            continue
        try:
            item = _DECODER.decode(line.strip().removesuffix(","))
        except RecursionError:
            raise _too_deep(f"{source.name}, line {number}") from None
        except ValueError as error:
            detail = f"{getattr(error, 'msg', error)}: {excerpt(line.strip())}"
            yield Skipped(BROKEN_JSON, detail, source.name, number)
        else:
            yield _read_item(item, source.name, number, choice)


def _read_item(item: object, file: str, line: int, choice: Choice) -> Found | Skipped:
    where = f"{file}, line {line}"
    _check_depth(item, where)
    if isinstance(item, str | list):
        return records.build({"story": item}, file, line)
    if not isinstance(item, dict):
        return Skipped(NOT_A_STORY, f"{excerpt(item)} is no object, text or list.", file, line)
    # An object may lack a chosen key, as a row may have an empty cell.
    item = item | dict.fromkeys(choice.missing_from(list(item)))
    layout = choice.apply(list(item), where)
    if choice.bare_events and "events" in layout and not has_text(layout):
        return records.build_from_events(records.pick(layout, list(item.values())), file, line)
    if not has_text(layout):
        detail = f"None of the keys {excerpt(list(item))} names a story; give --columns story=KEY"
        return Skipped(NO_TEXT, detail, file, line)
    return records.build(records.pick(layout, list(item.values())), file, line)


def _document_items(source: Source, choice: Choice) -> Iterator[object]:
    scanner = _Scanner(source)
    while scanner.peek():
        if scanner.take("["):
            while not scanner.take("]"):
                yield scanner.value(limits.MAX_RECORD_CHARACTERS)
                if not scanner.take(",") and scanner.peek() != "]":
                    raise scanner.broken("Expecting ',' or ']'")
        else:
            yield from unwrap(scanner.value(limits.MAX_JSON_OBJECT_CHARACTERS), choice)


def unwrap(value: object, choice: Choice) -> list[object]:
    """The stories of a top-level object: itself, `{"stories": [...]}`, or an object for each id."""
    if not isinstance(value, dict) or _is_story(value, choice):
        return [value]
    for key in ("stories", "data"):
        if isinstance(value.get(key), list):
            return value[key]
    lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
    if stories := [item for items in lists if _is_story(items[0], choice) for item in items]:
        return stories
    if value and all(_is_story(inner, choice) for inner in value.values()):
        return [{"id": key} | inner for key, inner in value.items()]
    return [value]


def _is_story(value: object, choice: Choice) -> bool:
    if not isinstance(value, dict):
        return False
    return has_text(by_name(tuple(value))) or choice.is_among(list(value))


class _Scanner:
    """Reads a document's values one by one, so that a long list is never in memory whole."""

    def __init__(self, source: Source) -> None:
        self._file = source.name
        self._chunks = source.chunks(limits.MAX_RECORD_CHARACTERS)
        self._text, self._at, self._lines_before = "", 0, 0

    def peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            space = _SPACE.match(self._text, self._at)
            self._at = space.end() if space else self._at
            if self._at < len(self._text) or not self._fill(1):
                return self._text[self._at : self._at + 1]

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._at += found
        return found

    def value(self, limit: int) -> object:
        self.peek()
        more = self._fill(limit + 1)
        try:
            value, self._at = _DECODER.raw_decode(self._text, self._at)
        except RecursionError:
            raise _too_deep(self._file) from None
        except ValueError as error:
            cause = getattr(error, "msg", "A number is too long")
            start, self._at = self._at, getattr(error, "pos", self._at)
            if more and (self._at - start >= limit - 10 or cause.startswith("Unterminated")):
                raise UserError(
                    f"{self._file} has a JSON value past the limit of {limit:,} characters."
                    " Save it as JSON Lines, one story a line."
                ) from None
            raise self.broken(cause) from None
        return value

    def broken(self, cause: str) -> UserError:
        line = self._lines_before + self._text.count("\n", 0, self._at) + 1
        return UserError(
            f"{self._file}, line {line}: the JSON is broken or truncated ({cause})."
            " Mend it there, or copy the file again."
        )

    def _fill(self, size: int) -> bool:
        """Read until `size` characters lie ahead; false if the file ends first."""
        ahead, chunks = len(self._text) - self._at, []
        while ahead < size and (chunk := next(self._chunks, "")):
            chunks.append(chunk)
            ahead += len(chunk)
        if chunks:
            self._lines_before += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([self._text[self._at :], *chunks]), 0
        return ahead >= size


def _check_depth(item: object, where: str) -> None:
    level = [item]
    for _ in range(limits.MAX_JSON_DEPTH + 1):
        nested = [value for value in level if isinstance(value, list | dict)]
        if not nested:
            return
        level = [
            v for value in nested for v in (value.values() if isinstance(value, dict) else value)
        ]
    raise _too_deep(where)


def _too_deep(where: str) -> UserError:
    return UserError(
        f"{where}: the JSON is nested past the limit of {limits.MAX_JSON_DEPTH} levels."
        " Give a list of stories, each an object, a string or a list of sentences."
    )
