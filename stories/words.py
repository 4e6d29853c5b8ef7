"""Word-level measures: whether a story uses its planned verbs, and F1."""

import csv
import gzip
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache
from importlib.metadata import distribution
from statistics import fmean
from typing import Any

from stories.story import ORDERS, Event

# Words of an event's verb that plan nothing: a sentence can hardly avoid them.
_EMPTY_WORDS = re.compile(
    r"not|never|no|n't|to|am|is|are|was|were|be|been|being|has|have|had|having|'s|'d|'m|'re|'ve"
    r"|do|does|did|can|could|will|would|shall|should|may|might|must"
)
_NEGATIONS = frozenset({"not", "n't", "never", "no", "cannot"})
_FUNCTION_WORDS = frozenset(
    re.findall(
        r"\S+",
        "a an the this that these those some any all my your his her its our their i you he she it"
        " we they me him us them himself herself themselves 's to of in on at by for from with as"
        " into onto about up down out off and or but so very too be is was were had has have",
    )
)
_WORD = re.compile(r"n't|'\w+|\w+(?=n't)|\w+")


@cache
def stem(word: str) -> str:
    return _stemmer().stem(word)


@cache
def _stemmer() -> Any:
    from nltk.stem import PorterStemmer  # NLTK takes half a second to import.

    return PorterStemmer()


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


def tells(sentence: str, event: Event) -> bool:
    """Whether a sentence has an event's verb, negated or not as planned, and its object."""
    own, verb = words(sentence), main_verb(event.verb)
    found = roots(sentence)
    places = [at for at, root in enumerate(found) if verb and root == _root(verb)]
    is_negated = not _NEGATIONS.isdisjoint(words(f"{event.verb} {event.arg1}"))
    if is_negated and _NEGATIONS.isdisjoint(own):
        return False
    if not is_negated:
        places = [at for at in places if _NEGATIONS.isdisjoint(own[max(0, at - 2) : at])]
    things = [_root(w) in found for w in words(event.arg1) if w not in _FUNCTION_WORDS] or [True]
    return bool(places or not verb) and (things[-1] or 2 * sum(things) > len(things))


def roots(text: str) -> list[str]:
    """Its words without their endings, so that another tense is the same word."""
    return list(map(_root, words(text)))


def content_roots(text: str) -> set[str]:
    return {_root(word) for word in words(text) if word not in _FUNCTION_WORDS}


def _root(word: str) -> str:
    return stem(_lemmas().get(word, word))


def forms(phrase: str) -> list[str]:
    """The phrase, and the same with one of its words in another form: `dog`, `dogs`, `dogged`."""
    parts, found = phrase.lower().split(), [phrase]
    for at, word in enumerate(parts):
        others = _families().get(word) or [f"{word}s", f"{word}es"] * (word not in _FUNCTION_WORDS)
        found += (" ".join([*parts[:at], other, *parts[at + 1 :]]) for other in others)
    return list(dict.fromkeys(found))


@cache
def _families() -> dict[str, list[str]]:
    """For each word, all the forms of its lemmas."""
    of_lemma, of_form = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    pairs = [(form, lemma) for form, lemmas in _inflections() for lemma in lemmas]
    for form, lemma in pairs:
        of_lemma[lemma].append(form)
    for form, lemma in pairs:
        of_form[form] += of_lemma[lemma]
    return of_form


@cache
def _lemmas() -> dict[str, str]:
    return {form: lemmas[0] for form, lemmas in _inflections()}


def _inflections() -> list[tuple[str, list[str]]]:
    """LemmInflect's table of lemmas. Importing the library would import spaCy, which is slow."""
    table = distribution("lemminflect").locate_file("lemminflect/resources/lemma_lu.csv.gz")
    with gzip.open(str(table), "rt", encoding="utf-8") as lines:
        return [(form, lemmas.split("/")) for form, _, lemmas in csv.reader(lines)]


def macro_f1(gold: Sequence[str], found: Sequence[str]) -> float:
    """The mean F1 of the three order labels."""
    hits = [label for label, other in zip(gold, found, strict=True) if label == other]
    return fmean(2 * hits.count(o) / max(gold.count(o) + found.count(o), 1) for o in ORDERS)
