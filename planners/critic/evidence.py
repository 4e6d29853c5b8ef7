"""Gather what a critic is fitted to: ratings, judges' sheets, and real and damaged stories."""

import math
from collections.abc import Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import fmean

from basics.errors import UserError, excerpt
from planners.critic.fitting import SAMPLE, Evidence, Rated
from planners.critic.tricks import TRICKS, damaged
from stories.annotation import Annotator
from stories.annotation.flashbacks import make_flashbacks
from stories.human_eval.answers import read_judges
from stories.human_eval.key import SheetKey
from stories.readers import read_texts
from stories.readers.columns import ReadOptions, parse_columns
from stories.readers.corpora import is_label
from stories.readers.formats import read_records
from stories.readers.records import RawRecord
from stories.story import MADE_FLASHBACK, Story, heading, untitled

FEWEST_RATINGS, FEWEST_REAL = 20, 20
TITLED = 4
"""One real story in this many keeps its title or prompt, so that the critic learns to heed one."""


def read_ratings(path: Path, columns: str | None = None) -> list[Rated]:
    """The stories of a file that has a `rating` for each. Higher must be better."""
    stories = [text.as_story() for text in read_texts(path, columns=columns)]
    rows = read_records([path], ReadOptions(parse_columns(columns), verbatim=True))
    records = [row for row in rows if isinstance(row, RawRecord)]
    if len(stories) != len(records):
        raise UserError(f"Rows of {path} share an id. Give each story a row and an id of its own.")
    for story, record in zip(stories, records, strict=True):
        if not any(story.sentences) or is_label(story.text, among_prose=True):  # As of totals.
            raise UserError(f"{record.file}, line {record.line} has no story. Remove that row.")
    return list(map(Rated, stories, map(_rating, records)))


def _rating(record: RawRecord) -> float:
    given = record.fields.get("rating")
    try:
        if math.isfinite(rating := float(str(given).replace(",", "."))):
            return rating
    except ValueError:
        pass
    found = "has no `rating`" if given in (None, "") else f"has the rating {excerpt(given)}"
    raise UserError(
        f"{record.file}, line {record.line} {found}. Each story needs a number, whose column "
        "--columns rating=NAME can name."
    )


def read_sheets(key_file: Path, sheets: Sequence[Path]) -> list[Rated]:
    """Each judged story, rated by its mean mark. A rank counts against it."""
    key = SheetKey.read(key_file)
    judges = read_judges(sheets, key)

    def rated(system: str, file: str) -> Iterator[Rated]:
        texts = {text.line: text for text in reversed(read_texts(Path(file)))}
        for entry in (item[system] for item in key.items):
            marks = [
                mark if criterion.rated else -mark
                for judge in judges
                for criterion in key.criteria
                if (mark := judge.marks.get((entry.code, criterion.name))) is not None
            ]
            if entry.line not in texts:
                raise UserError(f"{file} has changed since the sheet was made from it.")
            if marks:
                yield Rated(texts[entry.line].as_story(), fmean(marks))

    return [each for system, file in key.systems.items() for each in rated(system, file)]


def gather(
    ratings: dict[str, list[Rated]], corpus: Sequence[Story], count: int, worse: Sequence[Story]
) -> Evidence:
    """Damage `count` stories of the corpus. Each of `worse` opens as a story of the corpus."""
    for name, own in ratings.items():
        if len(own) < FEWEST_RATINGS or len({each.rating for each in own}) == 1:
            raise UserError(f"{name} needs {FEWEST_RATINGS} rated stories, not all rated alike.")
    told = [s for s in corpus if len(s.sentences) > 2 and MADE_FLASHBACK not in (s.id or "")]
    if len(told) < FEWEST_REAL:
        raise UserError(f"The data needs {FEWEST_REAL} stories of three sentences or more.")
    real = [s if n % TITLED == 0 else untitled(s) for n, s in enumerate(told[:count])]
    twins = list(zip(real, damaged(real), strict=True))
    pairs = {name: [(story, own[name]) for story, own in twins if name in own] for name in TRICKS}

    titled = [story for story in real if heading(story)]
    pairs["wrong_title"] = [
        (story, other.model_copy(update={"sentences": story.sentences}))
        for story, other in pairwise(titled)
    ]
    by_opening = {story.sentences[0]: untitled(story) for story in told}
    if unmatched := [story for story in worse if story.sentences[0] not in by_opening]:
        raise UserError(f"No story of the data opens with {excerpt(unmatched[0].sentences[0])}.")
    pairs[SAMPLE] = [(by_opening[story.sentences[0]], untitled(story)) for story in worse]
    return Evidence(ratings, pairs, _with_flashbacks(told[: 20 * count]), real)


def _with_flashbacks(stories: Sequence[Story]) -> list[tuple[Story, Story]]:
    numbered = [untitled(s).model_copy(update={"id": str(n)}) for n, s in enumerate(stories)]
    made = make_flashbacks(Annotator()(numbered))
    return [(numbered[int(str(s.id).removesuffix(MADE_FLASHBACK))], s) for s in made]
