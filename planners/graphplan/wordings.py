"""How the stories of a topic word a phrase: `bought` as `bought some cheese`.

A wording is put together from parts that several stories share. None spells a sentence of the
corpus, or is one story's sentence with only its main character left out.
"""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from planners.graphplan.lexicon import Lexicon
from stories.story import Event, Story, letters
from stories.words import content_roots, words

SHARED_BY, MOST_WORDS = 2, 6
PEOPLE = [(name, "her") for name in ("Nora", "Priya", "Tess", "Amara", "Lena", "June")]
PEOPLE += [(name, "his") for name in ("Omar", "Felix", "Ravi", "Sam", "Theo", "Diego")]

_PERSON = re.compile(r"(?!There|Th[ia]|It$|One$|Every|No)[A-Z][a-z]*|he|she|we|they")
_THING = re.compile(r"it$|there$|(the|an?|his|her|my|our|their) ", re.IGNORECASE)
_OWNER = re.compile(r"\b(his|her|my|our|their) (?=\w)", re.IGNORECASE)
_SOMEONE = re.compile(r"[A-Z]|\b(he|she|they|we|him|her|them|me|us|you|your|\w+sel(f|ves))\b")
_SECOND_CLAUSE = re.compile(r",| (?:and|but|because|so|when|that) ")
_NEEDS_A_PLACE = re.compile(r"(put|placed|set|laid|stuck)$")
PLACES = 4
"""A wording's place runs from 0, in a story's first sentence, to this in its last."""


def learn(
    stories: Sequence[Story], topics: Sequence[int], lexicon: Lexicon
) -> tuple[list[str], np.ndarray]:
    """The parts, and rows of a topic, a phrase, a subject, a verb, an object and a place."""
    found = [list(_of_story(story, lexicon)) for story in stories]
    shared = Counter(x for own in found for x in {x for _, ps, *_ in own for x in (ps, *ps)})
    sentences = {_plain(sentence) for story in stories for sentence in story.sentences}
    kept = [
        (topic, phrase, own, place)
        for topic, wordings in zip(topics, found, strict=True)
        for phrase, own, place, is_all in wordings
        if all(shared[each] >= SHARED_BY for each in (*own, *[own] * is_all))
        and sentences.isdisjoint(map(_plain, filter(None, [" ".join(own), *own])))
    ]
    parts = sorted({part for _, _, own, _ in kept for part in own})
    numbers = {part: number for number, part in enumerate(parts)}
    rows = {(topic, phrase, *map(numbers.get, own), place) for topic, phrase, own, place in kept}
    return parts, np.array(sorted(rows), int).reshape(-1, 6)


def line(subject: str, rest: str, person: tuple[str, str], is_named: bool) -> str:
    """An outline's line about this person, who is named until the reader knows them."""
    name, owner = person
    if not subject:
        subject = ("she" if owner == "her" else "he") if is_named else name
    elif not is_named:
        subject = _OWNER.sub(f"{name}'s ", subject)
    text = _OWNER.sub(f"{owner} ", f"{subject} {rest}".strip())
    return f"{text[0].upper()}{text[1:]}."


def qualified(title: str, lines: list[str]) -> list[str]:
    """The first `a cake` becomes `a strawberry cake`, which the corpus may never have had."""
    from lemminflect import getAllLemmas

    text = "\n".join(lines)
    for word, head in pairwise(words(title)[:MOST_WORDS]):
        is_lacking = content_roots(word) - content_roots(text)
        if is_lacking and head.isalpha() and getAllLemmas(word).keys() & {"NOUN", "ADJ"}:
            thing = rf"\b(the|an?|his|her|some) ({head.removesuffix('s')}s?\.)"
            text = re.sub(thing, rf"\1 {word} \2", text, count=1)
            text = re.sub(rf"\ban? (?={word} )", "an " if word[0] in "aeiou" else "a ", text)
    return text.split("\n")


def _plain(text: str) -> str:
    return letters(_OWNER.sub("their ", text))


def _of_story(story: Story, lexicon: Lexicon) -> Iterator[tuple[int, tuple[str, ...], int, bool]]:
    """Each phrase with its parts and its place, and whether they are all of their sentence."""
    for at, (event, sentence) in enumerate(zip(story.events or (), story.sentences, strict=False)):
        is_whole = event.arg1 or letters(sentence).endswith(letters(event.verb))
        if is_whole and (phrase := lexicon.phrase_of(event)) and (parts := _parts(event, lexicon)):
            place = round(PLACES * at / max(len(story.sentences) - 1, 1))
            is_all = letters(sentence) == letters(f"{event.arg0} {event.verb} {event.arg1}")
            yield lexicon.numbers[phrase], parts, place, is_all


def _parts(event: Event, lexicon: Lexicon) -> tuple[str, ...]:
    """The main character is the empty subject. An event that speaks of anyone else has no parts."""
    subject = event.arg0[:1].lower() + event.arg0[1:]
    if _PERSON.fullmatch(event.arg0) and not lexicon.terms_of(subject):
        subject = ""
    elif not _THING.match(subject):
        return ()
    first, space, rest = event.verb.lower().partition(" ")
    verb = _past(first, is_plural=subject.endswith("s")) + space + rest
    parts = subject, verb, _SECOND_CLAUSE.split(event.arg1)[0]
    is_plain = not any(_SOMEONE.search(_OWNER.sub("", part)) for part in parts)
    if (
        not is_plain
        or _NEEDS_A_PLACE.search(verb)
        or max(p.count(" ") for p in parts) >= MOST_WORDS
    ):
        return ()
    return tuple(_OWNER.sub("their ", part) for part in parts)


def _past(verb: str, is_plural: bool) -> str:
    from lemminflect import getAllLemmas, getInflection

    root = getAllLemmas(verb).get("VERB", [verb])[0]
    if root == "be":
        return "were" if is_plural else "was"
    forms = getInflection(root, "VBD", inflect_oov=False)
    return forms[0] if forms and verb not in forms and not verb.endswith("ould") else verb
