"""What reading yields: each story, or the reason there is none, with where it starts."""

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


@dataclass(frozen=True)
class Found:
    """A story, and the line, row or list item where it starts, counted from 1."""

    story: Story
    file: str
    line: int


@dataclass(frozen=True)
class Skipped:
    """A row or file that gave no story. `reason` is one of this module's constants."""

    reason: str
    detail: str
    file: str
    line: int


class BadRow(Exception):
    """One record is no story; the rest of its file may be fine."""

    def __init__(self, reason: str, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


class NotACorpus(UserError):
    """A file holds no stories: an error if the user named it, a `Skipped` if it is in a folder."""
