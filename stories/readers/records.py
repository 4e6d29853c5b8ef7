"""What the readers yield. Each value says at which line, row or list item it starts, from 1."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

from basics.errors import UserError
from stories.corpus import part_named
from stories.prompt import Prompt
from stories.story import Story

NO_TEXT = "no text"
MISSING_SENTENCE = "missing sentence"
BROKEN_JSON = "broken JSON"
RAGGED_ROW = "ragged row"
BAD_ORDER = "bad order label"
BAD_OUTLINE = "bad outline"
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
    """Whether its file holds tokenised text."""
    among_prose: bool = False
    """Whether most of its file's records are prose, so that a few bare words are only a label."""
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
    split: str = ""
    """What the file calls the story's split, which may or may not be the name of one."""
    context: Mapping[str, object] = field(default_factory=dict)
    """The story's `messages` and `columns`."""

    @property
    def row(self) -> Story:
        return self.story.model_copy(update=self.context) if self.context else self.story


@dataclass(frozen=True)
class FoundPrompt:
    row: Prompt
    file: str
    line: int
    assumed: str | None = None
    split: str = ""


@dataclass(frozen=True)
class Skipped:
    """A row or file that gave no story. Reports group these by `reason`."""

    reason: str
    detail: str
    file: str
    line: int


Records = Iterator[RawRecord | Skipped]


def in_split(records: Records, name: str) -> Records:
    """The records of a worksheet or a JSON list, whose name may be that of their split."""
    for record in records:
        if isinstance(record, RawRecord) and part_named(name):
            record = replace(record, fields={**record.fields, "split": name})
        yield record


class BadRecord(Exception):
    """One record is no story. The arguments are the reason and the detail of a `Skipped`."""


class NotACorpus(UserError):
    """A file holds no stories. Inside a folder, such a file is skipped instead of refused."""
