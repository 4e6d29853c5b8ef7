"""One story of a file to score, with its text as it stands."""

import re
from dataclasses import dataclass

from basics.errors import UserError, excerpt
from stories.readers import Skipped, records
from stories.readers.results import NO_TEXT
from stories.story import Story

_OPENING_END = re.compile(r"[.!?]\s")


@dataclass(frozen=True)
class Entry:
    """Unlike a `Story`, it may be empty, and nothing in it is cleaned."""

    told: str | list[str]
    """The text, or its sentences where the file gives them."""
    line: int
    record: Story | None = None
    """The story with its events or order, if it has either."""

    def text(self, skip_opening: bool = False) -> str:
        if isinstance(self.told, list):
            return " ".join(self.told[skip_opening:])
        if not skip_opening:
            return self.told
        end = _OPENING_END.search(self.told)
        return self.told[end.end() :] if end else ""


def entry_of(fields: records.Fields, file: str, line: int) -> Entry:
    """The story in the fields of one row or object."""
    where = f"{file}, line {line}"
    given = fields.get("sentences") or fields.get("story")
    told: str | list[str]
    if isinstance(given, list | tuple):
        told = [_text(sentence, where) for sentence in given]
    else:
        told = _text(given, where)
    if "endings" in fields:
        story = _story(fields, file, line)
        return Entry(story.sentences if story else told, line)
    if not (fields.get("events") or fields.get("order")):
        return Entry(told, line)
    if isinstance(told, str):
        return Entry(told, line, _story(fields, file, line))
    # The corpus readers drop an empty sentence, which would part the others from their events.
    story = _story({**fields, "sentences": ["Words."] * len(told), "story": None}, file, line)
    return Entry(told, line, story and story.model_copy(update={"sentences": told}))


def refusal(row: Skipped) -> UserError:
    """Going on without a row would shift every later story against its reference."""
    return UserError(
        f"{row.file}, line {row.line} cannot be scored ({row.reason}): {row.detail.rstrip('.')}."
        " Mend it, or remove it and its reference."
    )


def _story(fields: records.Fields, file: str, line: int) -> Story | None:
    row = records.build(fields, file, line)
    if not isinstance(row, Skipped):
        return row.story
    if row.reason != NO_TEXT:
        raise refusal(row)
    return None


def _text(value: object, where: str) -> str:
    if value is None or value != value:  # Data frames write an empty cell as NaN.
        return ""
    if not isinstance(value, str):
        raise UserError(
            f"{where}: {excerpt(value)} stands where text should be."
            " Give each story as a string, or as a list of sentences."
        )
    return value
