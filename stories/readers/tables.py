"""Stories from rows of cells, whatever file they came from: the header, then what is under it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from basics.errors import excerpt
from stories.readers import records
from stories.readers.columns import Choice, by_name, has_text
from stories.readers.guessing import guess_layout, is_prose
from stories.readers.results import NOT_A_STORY, RAGGED_ROW, Found, NotACorpus, Skipped
from stories.sentences import ends_sentence

SAMPLE_ROWS = 50


@dataclass(frozen=True)
class Row:
    """A row that is not blank. It has no cells if its quotes could not be parsed."""

    line: int
    cells: Sequence[object]

    @property
    def texts(self) -> list[str]:
        return ["" if cell is None else str(cell).strip() for cell in self.cells]

    @property
    def width(self) -> int:
        """The number of cells, up to the last that holds something."""
        return max((at for at, text in enumerate(self.texts, start=1) if text), default=0)


def read_table(
    rows: Iterable[Row], file: str, choice: Choice, *, padded: bool = False
) -> Iterator[Found | Skipped]:
    """Read a table. `padded` rows leave out their empty last cells, as a workbook's do."""
    rows = (row for row in rows if row.width or not row.cells)
    sample = list(islice(rows, SAMPLE_ROWS))
    start = find_header([row.texts for row in sample], choice)
    header, above, body = _divide(sample, start)
    if not body:
        raise NotACorpus(f"{file} has no rows of stories. Give a file that holds some.")

    width = header.width if header else _usual_width(body)
    names = header.texts[:width] if header else [""] * width
    layout = choice.apply(names, file)
    if not has_text(layout):
        layout = guess_layout([row.texts for row in body], names, layout, file)
    # With no header to count them, a row may have any number of sentences, if each is whole.
    open_ended = not header and not choice.columns and width - 1 in layout.get("sentences", [])

    for row in above:
        if sum(map(bool, row.texts)) >= max(width, 2) and any(map(is_prose, row.texts)):
            yield Skipped(NOT_A_STORY, "The row stands above the header.", file, row.line)
    for row in chain(body, rows):
        if not row.cells:
            yield Skipped(RAGGED_ROW, "A quote in the row is not closed.", file, row.line)
        elif header and row.texts[:width] == names:
            yield Skipped(NOT_A_STORY, "The row repeats the header.", file, row.line)
        elif open_ended and _are_sentences(row.texts[layout["sentences"][0] : row.width]):
            sentences = list(range(layout["sentences"][0], len(row.cells)))
            fields = records.pick(layout | {"sentences": sentences}, row.cells)
            yield records.build(fields, file, row.line)
        elif row.width > width or (len(row.cells) < width and not padded):
            detail = f"The row has {len(row.cells)} cells, not {width}: {excerpt(row.texts)}"
            yield Skipped(RAGGED_ROW, detail, file, row.line)
        else:
            cells = [*row.cells, *[None] * (width - len(row.cells))]
            yield records.build(records.pick(layout, cells), file, row.line)


def find_header(rows: Sequence[Sequence[str]], choice: Choice) -> int | None:
    """The row that names the story's columns, if one does. A title may stand above it."""

    def known_names(index: int) -> int:
        row = rows[index]
        if any(is_prose(cell) and cell.endswith(".") and " " in cell for cell in row):
            return 0
        layout = by_name(tuple(row))
        if not (has_text(layout) or choice.is_among(row)):
            return 0
        return 1 + sum(map(len, layout.values()))

    best = max(range(len(rows)), key=known_names, default=None)
    return best if best is not None and known_names(best) else None


def _divide(sample: list[Row], header: int | None) -> tuple[Row | None, list[Row], list[Row]]:
    """The header, the rows above it and the rows of stories."""
    if header is not None:
        return sample[header], sample[:header], sample[header + 1 :]
    # Unknown names still make a header, if they stand over every column of prose.
    first = next((at for at, row in enumerate(sample) if any(map(is_prose, row.texts))), 0)
    if first:
        names = dict(enumerate(sample[first - 1].texts))
        if all(names.get(at) for at, text in enumerate(sample[first].texts) if is_prose(text)):
            return sample[first - 1], sample[: first - 1], sample[first:]
    # What is left above the first story is a title if it is one cell, and else a bad row.
    body = [row for row in sample[:first] if row.width != 1] + sample[first:]
    return None, [], body


def _are_sentences(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and all(map(ends_sentence, cells))


def _usual_width(rows: Sequence[Row]) -> int:
    widths = sorted(row.width for row in rows)
    return widths[len(widths) // 2]
