"""What the readers yield. Each value says at which line, row or list item it starts, from 1."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from basics.errors import UserError
from stories.story import Story

NO_TEXT = "no text"
MISSING_SENTENCE = "missing sentence"
BROKEN_JSON = "broken JSON"
RAGGED_ROW = "ragged row"
BAD_ORDER = "bad order label"
BAD_ANNOTATION = "bad annotation"
NOT_A_STORY = "not a story"
NOT_A_CORPUS = "not a corpus"
FRONT_MATTER = "front or back matter"
TRAILING_BLANK = "blank line at the end"


@dataclass(frozen=True)
class RawRecord:
    """The fields of one story, such as `title` and `sentences`, exactly as the file has them."""

    fields: Mapping[str, object]
    file: str
    line: int
    tokenised: bool = False
    """Whether the format is known to hold tokenised text."""
    guessed: bool = False
    """Whether the fields were told apart by what they hold, because no header names them."""
    assumed: str | None = None
    """If the file can be read in several ways: which was taken, and the option that settles it."""


@dataclass(frozen=True)
class Found:
    story: Story
    file: str
    line: int
    assumed: str | None = None


@dataclass(frozen=True)
class Skipped:
    """A row or file that gave no story. Reports group these by `reason`."""

    reason: str
    detail: str
    file: str
    line: int


Records = Iterator[RawRecord | Skipped]


class BadRecord(Exception):
    """One record is no story. The arguments are the reason and the detail of a `Skipped`."""


class NotACorpus(UserError):
    """A file holds no stories. Inside a folder, such a file is skipped instead of refused."""
