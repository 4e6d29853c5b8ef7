"""Records from a table of any format: find the header, and read each row under it."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from statistics import median_high
from typing import Literal

from basics.errors import excerpt
from stories.readers.cells import typed, typed_columns
from stories.readers.columns import ReadOptions, has_text, layout_by_name, pick, unread_prose
from stories.readers.layouts import guess_layout
from stories.readers.records import (
    NOT_A_CORPUS,
    NOT_A_STORY,
    RAGGED_ROW,
    NotACorpus,
    RawRecord,
    Records,
    Skipped,
    in_split,
)
from stories.sentences import ends_sentence, is_prose

SAMPLE_ROWS = 50


@dataclass(frozen=True)
class TableRow:
    line: int
    cells: Sequence[object]
    """This is empty if the row's quotes could not be parsed."""

    @cached_property
    def texts(self) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self.cells]

    @property
    def width(self) -> int:
        """The number of cells, up to the last that holds something."""
        return max((at for at, text in enumerate(self.texts, start=1) if text), default=0)


@dataclass(frozen=True)
class Table:
    name: str
    format: Literal["csv", "xlsx", "arrow", "json"]
    rows: Iterable[TableRow]
    hidden: bool = False
    title: str = ""
    """A worksheet's."""


def read_table(table: Table, options: ReadOptions) -> Records:
    file = table.name
    rows = (row for row in table.rows if not _is_padding(row, table, options))
    sample = list(islice(rows, SAMPLE_ROWS))
    start = find_header([row.texts for row in sample], options)
    header, above, body = _divide(sample, start)
    if not body:
        raise NotACorpus(f"{file} has no rows of stories. Check that it is the right file.")

    width = header.width if header else median_high(row.width for row in body)
    names = header.texts[:width] if header else [""] * width
    layout = options.layout(names, file)
    texts = [row.texts for row in body]
    if guessed := not (has_text(layout) or options.skips_stories):
        with suppress(*[NotACorpus] * options.asks(layout)):
            layout = guess_layout(texts, names, layout, file)
    elif not (has_text(layout) or options.asks(layout)):
        raise NotACorpus(f"{file} names no prompts. Say where they are, as in --columns prompt=1")
    of_fields = {at for name in layout.keys() - {"rating"} for at in layout[name]}
    not_text = typed_columns(texts) - of_fields if table.format == "csv" else set()
    # With no header to count them, a row may have any number of sentences, if each is whole.
    open_ended = not header and not options.columns and width - 1 in layout.get("sentences", [])

    unread = unread_prose(layout, names, body[0].cells)
    for row in [] if options.verbatim else above:
        if sum(map(bool, row.texts)) >= max(width, 2) and any(map(is_prose, row.texts)):
            yield Skipped(NOT_A_STORY, "The row stands above the header.", file, row.line)
    for row in chain(body, rows):
        if not row.cells:
            yield Skipped(RAGGED_ROW, "A quote in the row is not closed.", file, row.line)
        elif header and row.texts[:width] == names:
            if not options.verbatim:
                yield Skipped(NOT_A_STORY, "The row repeats the header.", file, row.line)
        elif open_ended and _are_sentences(row.texts[layout["sentences"][0] : row.width]):
            longer = layout | {"sentences": list(range(layout["sentences"][0], len(row.cells)))}
            yield RawRecord(pick(longer, row.cells), file, row.line, guessed=guessed)
        # A workbook leaves out the empty cells at the end of a row.
        elif row.width > width or (len(row.cells) < width and table.format != "xlsx"):
            detail = f"The row has {len(row.cells)} cells, not {width}: {excerpt(row.texts)}"
            yield Skipped(RAGGED_ROW, detail, file, row.line)
        else:
            cells = [*row.cells, *[None] * (width - len(row.cells))]
            cells = [typed(row.texts[at]) if at in not_text else c for at, c in enumerate(cells)]
            yield RawRecord(
                pick(layout, cells, names), file, row.line, guessed=guessed, assumed=unread
            )


def read_workbook(tabs: Sequence[Table], file: str, options: ReadOptions) -> Records:
    """Read every visible worksheet. If some name a story column, the others hold only notes."""
    visible = [tab for tab in tabs if not tab.hidden]
    samples = [[row.texts for row in islice(tab.rows, SAMPLE_ROWS)] for tab in visible]
    headers = [find_header(sample, options) for sample in samples]
    named = [tab for tab, header in zip(visible, headers, strict=True) if header is not None]
    tabs_read = 0
    for tab in (tab for tab in tabs if tab.rows):
        try:
            if tab not in (named or visible):
                raise NotACorpus(f"{tab.name} is hidden, or names no story column.")
            yield from in_split(read_table(tab, options), tab.title)
            tabs_read += 1
        except NotACorpus as error:
            if len(tabs) == 1:
                raise
            yield Skipped(NOT_A_CORPUS, str(error), tab.name, 1)
    if not tabs_read:
        raise NotACorpus(f"{file} has no sheet of stories. Give their column the heading 'story'.")


def find_header(rows: Sequence[Sequence[str]], options: ReadOptions) -> int | None:
    """The index of the row that names the story's columns, if any. A title may stand above it."""

    def known_names(row: Sequence[str]) -> int:
        if any(is_prose(cell) and cell.endswith(".") and " " in cell for cell in row):
            return 0
        layout = layout_by_name(tuple(row))
        is_header = has_text(layout) or options.names_any_of(row)
        return 1 + sum(map(len, layout.values())) if is_header else 0

    counts = list(map(known_names, rows))
    if any(counts):
        return counts.index(max(counts))
    return 0 if rows and options.asks(layout_by_name(tuple(rows[0]))) else None


def _is_padding(row: TableRow, table: Table, options: ReadOptions) -> bool:
    """Spreadsheets pad tables with blank rows. Elsewhere, a blank may be an empty story."""
    is_empty_story = options.verbatim and (len(row.cells) == 1 or table.format in ("arrow", "json"))
    return bool(row.cells) and not any(row.texts) and not is_empty_story


def _divide(
    sample: list[TableRow], header: int | None
) -> tuple[TableRow | None, list[TableRow], list[TableRow]]:
    """The header, the rows above it, and the rows of stories."""
    if header is not None:
        return sample[header], sample[:header], sample[header + 1 :]
    # Unknown names still make a header, if they stand over every column of prose.
    first = next((at for at, row in enumerate(sample) if any(map(is_prose, row.texts))), 0)
    if first:
        names = dict(enumerate(sample[first - 1].texts))
        if all(names.get(at) for at, text in enumerate(sample[first].texts) if is_prose(text)):
            return sample[first - 1], sample[: first - 1], sample[first:]
    # What is left above the first story is a title if it is one cell, and otherwise a bad row.
    return None, [], [row for row in sample[:first] if row.width != 1] + sample[first:]


def _are_sentences(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(map(ends_sentence, cells))
