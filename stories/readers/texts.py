"""Read a system's stories in order to measure them.

Nothing is cleaned, since that would change the scores, and no story is skipped, since that would
pair every later story with the wrong reference.
"""

import re
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path
from typing import Any

from basics.errors import UserError, excerpt
from basics.terminal import warn
from stories.readers.binary_tables import is_workbook
from stories.readers.cells import scalar_text
from stories.readers.columns import ReadOptions, parse_columns
from stories.readers.corpora import check_size, story_field, to_story, with_habits
from stories.readers.formats import read_records
from stories.readers.limits import STORY_SENTENCES
from stories.readers.outlines import outline_in, words_in
from stories.readers.paragraphs import in_paragraphs, with_blank_lines
from stories.readers.records import (
    FRONT_MATTER,
    NO_TEXT,
    NOT_A_CORPUS,
    TRAILING_BLANK,
    BadRecord,
    Found,
    RawRecord,
    Skipped,
)
from stories.sentences import split
from stories.story import Story


@dataclass(frozen=True)
class StoryText:
    """A story as its file has it. Unlike a `Story`, it may be empty."""

    content: str | list[str]
    """One string, or a list of sentences if the file gives them."""
    file: str
    line: int
    """Stories that were written for the same input share a line."""
    title: str | None = None
    prompt: str | None = None
    annotated: Story | None = None
    """The story with its events and order, if the file gives either."""
    reference: "StoryText | None" = None
    outline: list[str] | None = None
    words: int | None = None
    """The length that was asked for."""
    laid_out: str = ""
    """The text with its line breaks, if the file has that."""

    @property
    def text(self) -> str:
        return self.content if isinstance(self.content, str) else " ".join(self.content)

    @property
    def sentences(self) -> list[str]:
        if self.annotated:
            return self.annotated.sentences
        is_text = isinstance(self.content, str)
        return split(with_blank_lines(self.text)) if is_text else list(self.content)

    def as_story(self) -> Story:
        """An empty story has one empty sentence."""
        sentences = self.sentences or [""]
        text = all(sentences) and in_paragraphs(sentences, with_blank_lines(self.laid_out))
        asked: dict[str, Any] = {
            k: getattr(self, k) for k in ("title", "prompt", "outline", "words")
        }
        return Story(sentences=sentences, verbatim=text or None, **asked)

    @property
    def after_opening(self) -> str:
        """The text without its first sentence, which in a string ends at the first stop."""
        if isinstance(self.content, list):
            return " ".join(self.content[1:])
        return "".join(re.split(r"[.!?]\s", self.content, maxsplit=1)[1:])


def read_texts(
    path: Path, references: Path | None = None, columns: str | None = None
) -> list[StoryText]:
    """Every story in a file, in order, with its title or prompt if the file gives one.

    `references` holds one story for each input, which all the stories for that input share.
    """
    texts, blanks = _read(path, columns)
    if references is None:
        return texts
    gold, gold_blanks = _read(references)
    groups = group_by_input(texts)
    if several := next((group for group in group_by_input(gold) if len(group) > 1), None):
        raise UserError(
            f"{references}, line {several[0].line} has {len(several)} stories."
            " Give one reference on each line."
        )
    # Blank lines at the end of a file are empty stories only if the other file needs them.
    if 0 < len(gold) - len(groups) <= len(blanks):
        groups += [[blank] for blank in blanks[: len(gold) - len(groups)]]
    if 0 < len(groups) - len(gold) <= len(gold_blanks):
        gold += gold_blanks[: len(groups) - len(gold)]
    if len(groups) != len(gold):
        unit = "stories" if len(groups) == len(texts) else "lines of stories"
        raise UserError(
            f"{path} has {len(groups):,} {unit} and {references} has {len(gold):,} references."
            " Give one reference for each, in the same order."
        )
    pairs = zip(groups, gold, strict=True)
    return [replace(text, reference=reference) for group, reference in pairs for text in group]


def group_by_input(texts: list[StoryText]) -> list[list[StoryText]]:
    return [list(group) for _, group in groupby(texts, lambda text: (text.file, text.line))]


def _read(path: Path, columns: str | None = None) -> tuple[list[StoryText], list[StoryText]]:
    """The stories of a file, and the blank lines that end it."""
    verbatim = path.is_file() and not is_workbook(path)
    records = list(read_records([path], ReadOptions(parse_columns(columns), verbatim=verbatim)))
    if not verbatim or any(isinstance(record, RawRecord) and record.guessed for record in records):
        verbatim = False
        warn(
            f"{path} was read as a corpus, which straightens quotes, undoes tokenisation and skips"
            " blank rows. To keep the text as it is, give JSON, a story a line, or a CSV file with"
            " a column named 'story'."
        )
    texts, blanks = [], []
    for record in records if verbatim else with_habits(iter(records)):
        if isinstance(record, RawRecord):
            texts.append(_verbatim(record) if verbatim else _cleaned(record))
        elif record.reason == TRAILING_BLANK:
            blanks.append(StoryText("", record.file, record.line))
        elif record.reason not in (NOT_A_CORPUS, FRONT_MATTER):
            raise _refusal(record)
    return texts, blanks


def _verbatim(record: RawRecord) -> StoryText:
    fields, where = record.fields, f"{record.file}, line {record.line}"
    if "plans" in fields:
        raise UserError(f"{where} holds plans, not stories. Run generate without --plan-only.")
    if "endings" in fields or isinstance(fields.get("passages"), list):
        return replace(_cleaned(record), annotated=None)
    given, annotated = story_field(record), None
    title, prompt = scalar_text(fields.get("title")), scalar_text(fields.get("prompt"))
    check_size(given, title, prompt, where)
    if isinstance(given, str) and len(given) > 2 * STORY_SENTENCES.most:
        STORY_SENTENCES.check(len(split(given)), where)
    is_split = isinstance(given, list | tuple)
    parts = [_text(part, where) for part in (given if isinstance(given, list | tuple) else [given])]
    if fields.get("events") or fields.get("order"):
        # Cleaning drops an empty sentence, which would part the others from their events.
        stand_in = {"sentences": ["Some words."] * len(parts)} if is_split else {}
        annotated = _cleaned(replace(record, fields={**fields, **stand_in})).annotated
        if annotated and is_split:
            annotated.sentences = parts
    content = parts if is_split else parts[0]
    found = StoryText(content, record.file, record.line, title or None, prompt or None, annotated)
    try:
        outline = outline_in(fields)
    except BadRecord as bad:
        raise UserError(f"{where}: {bad.args[1]}") from None
    laid_out = scalar_text(fields.get("story"))
    return replace(found, outline=outline, words=words_in(fields), laid_out=laid_out)


def _cleaned(record: RawRecord) -> StoryText:
    match to_story(record):
        case Found(story, file, line):
            found = StoryText(story.sentences, file, line, story.title, story.prompt, story)
            words = words_in(record.fields)
            return replace(found, outline=story.outline, words=words, laid_out=story.text)
        case Skipped() as skipped if skipped.reason != NO_TEXT:
            raise _refusal(skipped)
    return StoryText("", record.file, record.line)


def _text(value: object, where: str) -> str:
    if value is None or value != value:  # Data frames write an empty cell as NaN.
        return ""
    if not isinstance(value, str):
        raise UserError(
            f"{where}: {excerpt(value)} stands where text should be."
            " Give each story as a string, or as a list of sentences."
        )
    return value


def _refusal(row: Skipped) -> UserError:
    return UserError(
        f"{row.file}, line {row.line} cannot be scored ({row.reason}): {row.detail.rstrip('.')}."
        " Correct it, or remove both it and its reference."
    )
