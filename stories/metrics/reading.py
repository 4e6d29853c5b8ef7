"""Read a file to score.

The corpus readers detokenise, clean and skip, which is right for training. Here it would change
the figures, or shift stories against their references.
"""

from dataclasses import dataclass
from pathlib import Path

from basics.errors import UserError
from basics.terminal import warn
from stories import readers
from stories.metrics import tables
from stories.metrics.entries import Entry, refusal
from stories.metrics.json_files import read_json
from stories.readers.columns import Choice
from stories.readers.delimited import is_table
from stories.readers.json_files import is_json
from stories.readers.releases import is_plan_and_write
from stories.readers.results import NO_TEXT, NOT_A_CORPUS
from stories.readers.source import Source, magic, suffix

# With fewer stories than this, a blank line between each two may well be an empty story.
_FEWEST_SPACED = 3


@dataclass(frozen=True)
class Reading:
    path: Path
    groups: list[list[Entry]]
    """For each input, the stories written for it, which share a reference."""
    last_blanks: int = 0
    """Blank lines at the end of a text file: an editor's, unless the other file has as many."""

    def padded_to(self, count: int) -> list[list[Entry]]:
        missing = range(len(self.groups), count)
        if len(missing) > self.last_blanks:
            return self.groups
        return self.groups + [[Entry("", at + 1)] for at in missing]


def read(path: Path) -> Reading:
    corpus = readers.read([path])  # This checks the path, and reads nothing yet.
    reading = _as_it_stands(path)
    if reading is None:
        rows = [row for row in corpus if getattr(row, "reason", None) != NOT_A_CORPUS]
        reading = Reading(path, [[_entry(row)] for row in rows])
        warn(
            f"{path} was read as a corpus, which straightens quotes, undoes tokenisation and skips"
            " blank rows. To score text as it stands, give JSON, lines, or CSV headed 'story'."
        )
    if not reading.groups:
        raise UserError(f"{path} holds no stories. Give a file that holds some.")
    return reading


def _as_it_stands(path: Path) -> Reading | None:
    """`None` for what only the corpus readers open: folders, workbooks and unnamed columns."""
    if path.is_dir() or magic(path).startswith(b"PK\x03\x04"):
        return None
    if magic(path).startswith(b"PAR1"):
        entries = tables.read_parquet(path)
    elif is_json(source := Source(path)):
        return Reading(path, read_json(source))
    elif is_plan_and_write(source):  # Its keywords may have tabs between them, as a table does.
        return _read_lines(source)
    elif suffix(path) in (".csv", ".tsv") or is_table(source, Choice()):
        entries = tables.read_delimited(source)
    else:
        return _read_lines(source)
    return None if entries is None else Reading(path, [[entry] for entry in entries])


def _read_lines(source: Source) -> Reading:
    lines = [(number, line.strip()) for number, line in source.lines()]
    filled = [number for number, line in lines if line]
    last = max(filled, default=0)
    kept = lines[:last]
    if len(filled) >= _FEWEST_SPACED and filled == list(range(1, last + 1, 2)):
        kept = kept[::2]
    marked = is_plan_and_write(source)
    groups = [[Entry(_marked_story(line) if marked else line, number)] for number, line in kept]
    return Reading(source.path, groups, len(lines) - last)


def _marked_story(line: str) -> str | list[str]:
    """The story in a line of Plan-and-Write."""
    text = line.split("<EOL>", 1)[-1].strip()
    return text.removeprefix("</s>").split("</s>") if "</s>" in text else text


def _entry(row: readers.Found | readers.Skipped) -> Entry:
    if isinstance(row, readers.Found):
        return Entry(row.story.sentences, row.line, row.story)
    if row.reason != NO_TEXT:
        raise refusal(row)
    return Entry("", row.line)
