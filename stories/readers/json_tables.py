"""JSON that is a table and not a list of records, as from `to_dict()` and pandas' `to_json`."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

from stories.readers.cells import scalar_text
from stories.readers.columns import ReadOptions, has_text, layout_by_name
from stories.readers.layouts import mostly
from stories.readers.tables import SAMPLE_ROWS, Table, TableRow
from stories.sentences import ends_sentence, has_several, is_prose


def as_table(document: object, name: str, options: ReadOptions) -> Table | None:
    match document:
        case {"columns": list(names), "data": list(rows)} if _are_lists(rows):
            return _table(name, names, rows)
        case dict() if columns := _columns(document, options):
            return _table(name, list(columns), zip(*columns.values(), strict=True))
        case list() if _are_lists(document) and _are_rows(document[:SAMPLE_ROWS]):
            return _table(name, [], document)
    return None


def _table(name: str, names: Sequence[object], rows: Iterable[Sequence[object]]) -> Table:
    has_header = not all(str(column).isdecimal() for column in names)  # Or pandas numbered them.
    body = (TableRow(number, cells) for number, cells in enumerate(rows, start=1))
    return Table(name, "json", chain([TableRow(0, names)] * has_header, body))


def _columns(document: dict[str, Any], options: ReadOptions) -> dict[str, list[object]]:
    """The columns of an object that has one under each key, as a list or by row label."""
    layout, names = layout_by_name(tuple(document)), list(document)
    is_named = has_text(layout) or options.names_any_of(names) or options.asks(layout)
    if all(isinstance(column, dict) for column in document.values()):
        labels = list(dict.fromkeys(chain.from_iterable(document.values())))
        if all(map(str.isdecimal, labels)):
            labels.sort(key=lambda label: (len(label), label))
        elif not is_named:
            return {}
        return {name: list(map(column.get, labels)) for name, column in document.items()}

    lists = {name: column for name, column in document.items() if isinstance(column, list)}
    fields = {names[at] for positions in layout.values() for at in positions}
    if len(set(map(len, lists.values()))) != 1 or not fields <= lists.keys():
        return {}
    cells = [cell for column in lists.values() for cell in column[:SAMPLE_ROWS]]
    if not is_named:
        is_wrapper = len(lists) == 1 and not lists.keys().isdisjoint(("stories", "data"))
        return {} if is_wrapper or any(isinstance(cell, dict) for cell in cells) else lists
    # One story's own lists hold its sentences, events or turns, and it has only one title.
    if not layout.keys().isdisjoint(("id", "title")) or len(layout.get("sentences", ())) > 1:
        return lists
    if options.asks(layout) and not has_text(layout):
        return {} if any(isinstance(cell, dict) for cell in cells) else lists
    columns = (lists[name][:SAMPLE_ROWS] for name in lists.keys() - {"events"})
    return lists if any(mostly(column, _is_story) for column in columns) else {}


def _is_story(cell: object) -> bool:
    return isinstance(cell, list) or (isinstance(cell, str) and has_several(cell))


def _are_lists(items: list[object]) -> bool:
    return bool(items) and all(isinstance(item, list) for item in items)


def _are_rows(rows: list[list[object]]) -> bool:
    """Lists of sentences are alike throughout, and rows have a title or a prompt by their story."""
    if len(set(map(len, rows))) != 1:
        return False
    columns = [list(map(scalar_text, column)) for column in zip(*rows, strict=True)]
    if len(columns) == 2 and [mostly(column, has_several) for column in columns] == [False, True]:
        return True
    labels = [c for c in columns if all(c) and not any(is_prose(t) or ends_sentence(t) for t in c)]
    return bool(labels) and any(mostly(column, ends_sentence) for column in columns)
