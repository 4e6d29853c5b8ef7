"""Join the rows of a table, or the objects of a JSON file, that are parts of one story."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby, islice, pairwise

from stories.corpus import part_named
from stories.readers.cells import listed, scalar_text, whole_number
from stories.readers.columns import ReadOptions
from stories.readers.limits import JOINED_ROWS
from stories.readers.records import RawRecord, Records, Skipped
from stories.readers.tables import SAMPLE_ROWS
from stories.sentences import has_several

_APART = "--columns id=none keeps each row apart."
_BY_ID = f"Rows that share an id are read as one story. {_APART}"
_BY_SECTION = f"Rows with section numbers that count up are read as one story. {_APART}"


def join_rows(records: Records, options: ReadOptions) -> Records:
    sample = list(islice(records, SAMPLE_ROWS))
    parts = [record for record in sample if isinstance(record, RawRecord) and _is_part(record)]
    parts, records = list(filter(_text, parts)), chain(sample, records)
    if options.verbatim or options.keeps_rows_apart:
        yield from records
    elif _are_sections(parts):
        yield from _join_neighbours(records, _is_next_section, _BY_SECTION)
    elif not any(map(_id, parts)):
        yield from records
    # Whole stories far apart share an id by accident, as when two files were put together.
    elif any(map(_place, parts)) or 2 * sum(map(has_several, map(_text, parts))) < len(parts):
        yield from _join_scattered(records)
    else:
        yield from _join_neighbours(records, lambda a, b: _id(a) == _id(b) != "", _BY_ID)


def _join_neighbours(
    records: Records, continues: Callable[[RawRecord, RawRecord], bool], assumed: str
) -> Records:
    rows: list[RawRecord] = []
    for record in records:
        if isinstance(record, Skipped):
            yield record
            continue
        if rows and not (continues(rows[-1], record) and _is_part(record) and _is_part(rows[0])):
            yield from _joined(rows, assumed)
            rows = []
        rows.append(record)
    yield from _joined(rows, assumed)


def _join_scattered(records: Records) -> Records:
    """The rows of a story may lie anywhere, so the whole file is held."""
    stories: dict[object, list[RawRecord]] = {}
    for record in records:
        if isinstance(record, Skipped):
            yield record
        else:
            key = (_is_part(record) and _id(record)) or len(stories)
            stories.setdefault(key, []).append(record)
    for rows in stories.values():
        yield from _joined(rows, _BY_ID)


def _joined(rows: list[RawRecord], assumed: str) -> Iterator[RawRecord]:
    if len(rows) < 2 or len(set(map(_text, rows))) == 1:  # Copies are reported as duplicates.
        yield from rows
        return
    # Numbers that start again, as in each scene, do not give the order.
    texts = {(_place(row), _text(row)) for row in rows}
    is_numbered = all(map(_place, rows)) and len(texts) == len(dict(texts))
    ordered = sorted(rows, key=_place) if is_numbered else rows
    # A set of questions repeats a section for each. A story may well repeat a short sentence.
    runs = groupby(ordered, lambda row: (_place(row) or has_several(_text(row)) or row, _text(row)))
    story = "\n\n".join(text for (_, text), _ in runs)
    JOINED_ROWS.check(len(story), f"{rows[0].file}, line {rows[0].line}")
    inputs: dict[str, object] = {
        name: _first(ordered, name) for name in ("id", "title", "prompt", "split")
    }
    inputs["outline"] = next(filter(None, (row.fields.get("outline") for row in ordered)), None)
    yield replace(
        rows[0],
        fields={**inputs, "story": story, "columns": rows[0].fields.get("columns")},
        assumed=assumed,
    )


def _are_sections(rows: list[RawRecord]) -> bool:
    """Whether section numbers alone tell the stories apart. An id would be the row's own."""
    numbers = [_number(row, "section") for row in rows]
    if len(rows) < 2 or numbers[0] not in (0, 1) or len(set(numbers)) == 1:
        return False
    ids = list(filter(None, map(_id, rows)))
    steps = zip(pairwise(rows), numbers[1:], strict=True)
    is_counting = all(_is_next_section(*pair) or number == numbers[0] for pair, number in steps)
    return is_counting and len(set(ids)) == len(ids)


def _is_next_section(row: RawRecord, following: RawRecord) -> bool:
    number = _number(row, "section")
    return number is not None and _number(following, "section") == number + 1


def _is_part(record: RawRecord) -> bool:
    """Only plain text is joined. A list of sentences or an annotated story is whole."""
    fields = record.fields
    if "story" not in fields or any(fields.get(name) for name in ("sentences", "events")):
        return False
    is_labelled = bool(fields.get("order")) and _number(record, "order") is None
    return not is_labelled and isinstance(listed(fields["story"]), str | None)


def _place(row: RawRecord) -> tuple[int, ...]:
    numbers = (_number(row, name) for name in ("section", "position", "order"))
    return tuple(number for number in numbers if number is not None)


def _number(row: RawRecord, name: str) -> int | None:
    return whole_number(row.fields[name]) if name in row.fields else None


def _first(rows: Iterable[RawRecord], name: str) -> str:
    return next(filter(None, (scalar_text(row.fields.get(name)) for row in rows)), "")


def _id(row: RawRecord) -> str:
    """Ids often start again in each split."""
    own, part = (scalar_text(row.fields.get(name)) for name in ("id", "split"))
    return own and f"{part_named(part)} {own}"


def _text(row: RawRecord) -> str:
    return scalar_text(row.fields["story"])
