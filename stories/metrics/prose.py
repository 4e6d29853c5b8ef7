"""Measures of prose against its outline."""

import re
from collections.abc import Sequence, Set
from statistics import fmean

from stories.metrics.intervals import Metric, mean, ngrams, share
from stories.outline import TOLD, is_flashback
from stories.story import Story

Gram = tuple[str, ...]

_PAST_PERFECT = re.compile(
    r"(?:\bhad(?:n't)?|'d) (?:(?:not|never|once|always|just|still|\w+ly) )?(?:\w+(?:ed|en|wn|ght)"
    r"|been|gone|done|made|left|lost|told|said|found|met|come|run|won|kept|held|put|set|sat|stood"
    r"|had|paid|sent|spent|built|sold|heard|begun|sworn|torn|worn|let|cut|hit|felt|fed|led|dug)\b"
)
_EARLIER_TIME = re.compile(
    r"\b(?:ago|earlier|back (?:then|in|when)|remember(?:s|ed)|recall(?:s|ed)|thought back|as a"
    r" (?:child|boy|girl|young)|(?:year|month|week|day|night|spring|summer|autumn|winter)s? before"
    r"|last (?:year|month|week|spring|summer|autumn|winter)|when \w+ (?:was|were) "
    r"(?:a |young|little|small|\w+,)|childhood|once|at the age of)"
)


def grams(text: str) -> set[Gram]:
    """Its runs of four words, without case or punctuation."""
    return set(_grams(text))


def share_of(own: Set[Gram], others: Set[Gram]) -> float:
    return len(own & others) / max(len(own), 1)


def is_told_as_past(passage: str) -> bool:
    """Whether a passage starts by naming an earlier time, or keeps to the past perfect."""
    start = " ".join(passage.lower().split()[:45])
    return bool(_EARLIER_TIME.search(start)) or len(_PAST_PERFECT.findall(start)) > 1


def prose_metrics(stories: Sequence[Story | None]) -> dict[str, Metric]:
    """All are in per cent. Each story is aligned whole, whatever its writer has said of it."""
    if not (outlined := [story for story in stories if story and story.outline]):
        return {}
    from stories.alignment import load_aligner

    aligned = iter(load_aligner().aligned(outlined))
    told = [next(aligned) if story and story.outline else None for story in stories]
    return {
        "events_told": share([d >= TOLD for d in s.delivered or ()] if s else () for s in told),
        "delivery": mean(100 * fmean(s.delivered) if s and s.delivered else None for s in told),
        "events_in_order": share(_in_order(s) if s else () for s in told),
        "flashbacks_past": share(_in_the_past(s) if s else () for s in told),
        "length_error": mean(
            100 * abs(len(s.text.split()) / s.words - 1) if s and s.words else None for s in told
        ),
        "copied_4": share(_copied(s) if s else () for s in told),
        "repeated_4": share(_repeated(s) if s else () for s in told),
    }


def _in_order(story: Story) -> list[bool]:
    """For each two passages, whether they stand as their events do in the outline."""
    numbers = list(story.passages)
    return [a < b for at, a in enumerate(numbers) for b in numbers[at + 1 :]]


def _in_the_past(story: Story) -> list[bool]:
    events, passages = enumerate(story.outline or (), start=1), story.passages
    return [is_told_as_past(passages.get(n, "")) for n, event in events if is_flashback(event)]


def _copied(story: Story) -> list[bool]:
    given = {gram for event in story.outline or () for gram in _grams(event)}
    return [gram in given for gram in _grams(story.text)]


def _repeated(story: Story) -> list[bool]:
    first: dict[Gram, int] = {}
    return [first.setdefault(gram, at) < at for at, gram in enumerate(_grams(story.text))]


def _grams(text: str) -> list[Gram]:
    return ngrams(re.findall(r"[\w']+", text.lower()), 4)
