"""Story Cloze's questions: reading them, finding their phrases, and looking for leaks."""

import csv
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from basics.errors import UserError
from stories.annotation import Annotator
from stories.story import Story
from stories.words import words

CONTEXT = [f"InputSentence{number}" for number in (1, 2, 3, 4)]
ENDINGS = [f"RandomFifthSentenceQuiz{number}" for number in (1, 2)]
ID, ANSWER = "InputStoryid", "AnswerRightEnding"


class Question(NamedTuple):
    id: str
    context: list[str]
    endings: list[str]
    answer: int
    """The right ending's place, from 0."""

    @property
    def parts(self) -> list[list[str]]:
        """The sentences of the context, and of each ending."""
        return [self.context, *([ending] for ending in self.endings)]


def find_file(folder: Path, part: str) -> Path:
    """The 2016 file of `val` or `test`. Both may have "test" in their names."""
    named = sorted(folder.glob("*2016*.csv"))
    found = [path for path in named if ("val" in path.name) == (part == "val")]
    if len(found) != 1:
        raise UserError(f"{folder} must hold one file like cloze_{part}_2016.csv.")
    return found[0]


def read_questions(path: Path) -> list[Question]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    if not rows:
        raise UserError(f"{path} holds no questions.")
    for number, row in enumerate(rows, start=1):
        if missing := [key for key in (ID, *CONTEXT, *ENDINGS, ANSWER) if not row.get(key)]:
            raise UserError(f"{path}, question {number} lacks {', '.join(missing)}.")
        if row[ANSWER] not in ("1", "2"):
            raise UserError(f"{path}, question {number}: {ANSWER} must be 1 or 2.")
    return [
        Question(
            row[ID], [row[k] for k in CONTEXT], [row[k] for k in ENDINGS], int(row[ANSWER]) - 1
        )
        for row in rows
    ]


def phrases_in(questions: Sequence[Question]) -> list[list[list[str]]]:
    """[question][part]: the phrases of each context and ending."""
    parts = [Story(sentences=part) for question in questions for part in question.parts]
    annotated = iter(Annotator()(parts))
    return [[next(annotated).phrases or [] for _ in question.parts] for question in questions]


def leaks(questions: Sequence[Question], stories: Sequence[Story]) -> dict[str, int]:
    """How many questions share their id, or sentences of their context, with one of the stories."""
    holders = defaultdict(set)
    for place, story in enumerate(stories):
        for sentence in story.sentences:
            holders[tuple(words(sentence))].add(place)

    def most_shared(question: Question) -> int:
        places = (holders.get(tuple(words(sentence)), ()) for sentence in question.context)
        return max(Counter(place for own in places for place in own).values(), default=0)

    ids, shares = {story.id for story in stories}, list(map(most_shared, questions))
    return {
        "questions": len(questions),
        "same_id": sum(question.id in ids for question in questions),
        "whole_context": shares.count(len(CONTEXT)),
        "two_or_more_sentences": sum(share >= 2 for share in shares),
        "one_or_more_sentences": sum(share >= 1 for share in shares),
    }
