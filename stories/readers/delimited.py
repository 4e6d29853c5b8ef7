"""CSV and TSV: find the delimiter, and parse rows so that one bad quote spoils one row."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

from basics.errors import UserError
from stories.readers import limits
from stories.readers.columns import Choice
from stories.readers.results import Found, Skipped
from stories.readers.source import Line, Source
from stories.readers.tables import SAMPLE_ROWS, Row, find_header, read_table

_DELIMITERS = "\t;|,"
# A table of one column is parsed with a delimiter that text lacks, so its commas need no quotes.
_ONE_COLUMN = "\x1f"
# Prose has a space after its own commas, three digits after those in numbers, and no stop before.
_SEPARATES = r"""[{0}](?![ "']|\d\d\d\b)|\w\w[.!?][{0}]"""
_QUOTED = re.compile(r'(?<![^\n\t;|,])"[^"]*(?:""[^"]*)*"')


def read_delimited(source: Source, choice: Choice) -> Iterator[Found | Skipped]:
    delimiter = delimiter_by_header(source, choice) or _by_count(source.head) or _ONE_COLUMN
    return read_table(read_rows(source.lines(), delimiter, source.name), source.name, choice)


def is_table(source: Source, choice: Choice) -> bool:
    """Whether a file whose name does not say so is a table, as a spreadsheet's `.txt` is."""
    delimiter = _by_count(source.head)
    return delimiter == "\t" or (
        delimiter is not None and delimiter == delimiter_by_header(source, choice)
    )


def delimiter_by_header(source: Source, choice: Choice) -> str | None:
    """The delimiter that gives the widest header."""
    lines = list(islice(filter(str.strip, source.head.split("\n")), SAMPLE_ROWS))
    widths = {}
    for delimiter in _ONE_COLUMN + _DELIMITERS:
        rows = [[cell.strip(' "') for cell in line.split(delimiter)] for line in lines]
        # Below the first full stop, a word such as "story" between commas is only prose.
        stops = (at for at, row in enumerate(rows) if len(row) > 1 and "." in row[-1][-2:])
        header = find_header(rows[: next(stops, len(rows)) + 1], choice)
        if header is not None:
            widths[delimiter] = len(rows[header])
    return max(widths, key=widths.__getitem__, default=None)


def _by_count(head: str) -> str | None:
    """The delimiter that most lines have."""
    lines = [line.strip(" ") for line in _QUOTED.sub("_", head).split("\n") if line.strip()]
    lines = lines[:SAMPLE_ROWS]
    counts = {}
    for delimiter in _DELIMITERS:
        pattern = re.compile(r"\S ?\t" if delimiter == "\t" else _SEPARATES.format(delimiter))
        counts[delimiter] = sum(bool(pattern.search(line)) for line in lines)
    return next((mark for mark, count in counts.items() if 2 * count > len(lines)), None)


def read_rows(lines: Iterable[Line], delimiter: str, file: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * limits.MAX_RECORD_CHARACTERS + 2))
    feed = _Feed(lines, file)
    reader = csv.reader(feed, delimiter=delimiter, skipinitialspace=True, strict=True)
    cells_span_lines = False
    while True:
        feed.start_row()
        try:
            cells = next(reader)
            cells_span_lines = cells_span_lines or len(feed.row) > 1
        except StopIteration:
            return
        except csv.Error:
            number, line = feed.row[0]
            # Where cells hold line breaks, the rest of this one would pass for rows of its own.
            if feed.ended or (cells_span_lines and len(feed.row) > 1):
                raise UserError(
                    f"{file}, line {number}: a quote opens in this row and is not closed."
                    " Close it, or if the file is truncated, copy it again."
                ) from None
            feed.again.extendleft(reversed(feed.row[1:]))
            # Tab-separated files are often written with no quoting, so dialogue starts a cell.
            cells = line.split(delimiter) if delimiter in ("\t", _ONE_COLUMN) else []
        limits.check_columns(len(cells), f"{file}, line {feed.row[0][0]}")
        if cells or feed.row[0][1].strip():
            yield Row(feed.row[0][0], cells)


class _Feed:
    """Lines for the CSV parser, remembering those of the current row so they can be read again."""

    def __init__(self, lines: Iterable[Line], file: str) -> None:
        self._lines, self._file, self._size = iter(lines), file, 0
        self.row: list[Line] = []
        self.again: deque[Line] = deque()
        self.ended = False

    def start_row(self) -> None:
        self.row, self._size = [], 0

    def __iter__(self) -> "_Feed":
        return self

    def __next__(self) -> str:
        line = self.again.popleft() if self.again else next(self._lines, None)
        if line is None:
            self.ended = True
            raise StopIteration
        self.row.append(line)
        self._size += len(line[1])
        limits.check_record(self._size, f"{self._file}, line {self.row[0][0]}")
        return line[1].rstrip(" \n") + "\n"  # A space after the closing quote is no error.
