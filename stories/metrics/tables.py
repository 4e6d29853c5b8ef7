"""Tables to score: the corpus readers find the cells, and their text is left as it stands."""

from collections.abc import Iterator
from pathlib import Path

from basics.errors import UserError, excerpt
from stories.metrics.entries import Entry, entry_of, refusal
from stories.readers import Skipped, delimited, parquet, records
from stories.readers.columns import Choice, by_name
from stories.readers.results import RAGGED_ROW
from stories.readers.source import Source
from stories.readers.tables import SAMPLE_ROWS, Row, find_header


def read_delimited(source: Source) -> list[Entry] | None:
    if delimiter := delimited.delimiter_by_header(source, Choice()):
        return _read(list(delimited.read_rows(source.lines(), delimiter, source.name)), source.name)
    return None


def read_parquet(path: Path) -> list[Entry] | None:
    return _read(list(parquet.read_rows(path)), str(path), has_padding=False)


def _read(rows: list[Row], file: str, *, has_padding: bool = True) -> list[Entry] | None:
    """The stories under the header, or `None` if no header names their column."""
    at = find_header([row.texts for row in rows[:SAMPLE_ROWS]], Choice())
    if at is None:
        return None
    header, body = rows[at], rows[at + 1 :]
    if has_padding and header.width > 1:
        # Spreadsheets pad with blank rows. In a lone column, a blank is an empty story.
        body = [row for row in body if row.width or not row.cells]
    return list(_entries(header, body, file))


def _entries(header: Row, body: list[Row], file: str) -> Iterator[Entry]:
    names = header.texts[: header.width]
    layout = by_name(tuple(names))
    if len(rivals := [names[at] for at in layout.get("story", [])]) > 1:
        raise UserError(f"{file}: each of {excerpt(rivals)} could be the story. Keep only one.")
    for row in body:
        if row.width > len(names) or len(row.cells) < len(names):
            detail = f"The row has {len(row.cells)} cells, not {len(names)}."
            raise refusal(Skipped(RAGGED_ROW, detail, file, row.line))
        if row.texts[: len(names)] != names:
            cells = list(map(records.listed, row.cells))
            yield entry_of(records.pick(layout, cells), file, row.line)
