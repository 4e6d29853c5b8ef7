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
_SPAN = r"(?:year|month|week|day|night|spring|summer|autumn|winter)"
_EARLIER_TIME = re.compile(
    r"\b(?:ago|earlier|back (?:then|in|when)|remember(?:s|ed)|recall(?:s|ed)|thought back|childhood"
    rf"|as a (?:child|boy|girl|young)|(?:{_SPAN}s?|long) before|last {_SPAN}|at the age of|in 1\d+"
    r"|when \w+ (?:was|were|had been) (?:a |just |only )?(?:young|little|small|child|boy|girl|baby"
    r"|five|six|seven|eight|nine|ten|twelve|\w+teen|twenty|\d+)|had once|once,? when)\b"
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
        "copied_4": share(copied(s) if s else () for s in told),
        "repeated_4": share(repeats(s.text) if s else () for s in told),
    }


def _in_order(story: Story) -> list[bool]:
    """For each two passages, whether they stand as their events do in the outline."""
    numbers = list(story.passages)
    return [a < b for at, a in enumerate(numbers) for b in numbers[at + 1 :]]


def _in_the_past(story: Story) -> list[bool]:
    events, passages = enumerate(story.outline or (), start=1), story.passages
    return [is_told_as_past(passages.get(n, "")) for n, event in events if is_flashback(event)]


def copied(story: Story) -> list[bool]:
    """For each run of four words, whether the outline has it."""
    given = {gram for event in story.outline or () for gram in _grams(event)}
    return [gram in given for gram in _grams(story.text)]


def repeats(text: str, size: int = 4) -> list[bool]:
    """For each run of this many words, whether the text has had it before."""
    first: dict[Gram, int] = {}
    return [first.setdefault(gram, at) < at for at, gram in enumerate(_grams(text, size))]


def _grams(text: str, size: int = 4) -> list[Gram]:
    return ngrams(re.findall(r"[\w']+", text.lower()), size)
