"""Word-level measures: whether a story uses its planned verbs, and F1."""

import re
from collections.abc import Iterable, Sequence
from functools import cache
from statistics import fmean

from nltk.stem import PorterStemmer

from stories.story import ORDERS

# Words of an event's verb that plan nothing: a sentence can hardly avoid them.
_EMPTY_WORDS = re.compile(
    r"not|never|no|n't|to|am|is|are|was|were|be|been|being|has|have|had|having|'s|'d|'m|'re|'ve"
    r"|do|does|did|can|could|will|would|shall|should|may|might|must"
)
_WORD = re.compile(r"n't|'\w+|\w+(?=n't)|\w+")

stem = cache(PorterStemmer().stem)


def words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def main_verb(verb: str) -> str | None:
    """The word that carries an event's verb, unless it is only an auxiliary like "be" or "have"."""
    return next((word for word in words(verb) if not _EMPTY_WORDS.fullmatch(word)), None)


def verbs_used(verbs: Iterable[str], sentences: Sequence[str]) -> list[bool]:
    """For each planned verb that counts, whether its sentence uses it. The mean is faithfulness."""
    return [
        stem(verb) in map(stem, words(sentence))
        for verb, sentence in zip(map(main_verb, verbs), sentences, strict=False)
        if verb
    ]


def macro_f1(gold: Sequence[str], found: Sequence[str]) -> float:
    """The mean F1 of the three order labels."""
    hits = [label for label, other in zip(gold, found, strict=True) if label == other]
    return fmean(2 * hits.count(o) / max(gold.count(o) + found.count(o), 1) for o in ORDERS)
