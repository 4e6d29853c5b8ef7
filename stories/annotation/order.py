"""The order in time of neighbouring sentences, from tense, aspect, connectives and time words.

Narration moves forward unless it says otherwise, so `before` is the default. A sentence that
steps back from the time the story has reached is a flashback, and makes its pair `after`. States,
habits and actions in progress overlap their neighbours, and make it `vague`.

A model learns to write flashbacks from these labels, so `after` needs a mark in the main clause.
"She saw that he had left" tells of her seeing, which is no flashback.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from spacy.tokens import Doc, Token

from stories.annotation import clause
from stories.annotation.clause import child
from stories.annotation.lexicon import SENSES, STATIVE, TIMES
from stories.story import Order


def _any_of(*phrases: str) -> re.Pattern[str]:
    return re.compile(rf"\b(?:{'|'.join(phrases)})\b")


_UNIT = f"(?:{'|'.join(sorted(TIMES))})"
_BACKWARD = _any_of(
    "ago|previously|beforehand|originally|formerly|in the past|back (?:then|in [12][0-9]+)",
    f"^earlier|(?:{_UNIT}s?|much) earlier|earlier (?:that|this|in the|today)|previous {_UNIT}",
    "(?<!than )before(?! long)|prior to (?:that|this)|^(?:this|that|it) was because",
    "^as an? (?:child|kid|boy|girl|baby|teen|teenager)|^growing up",
)
_FORWARD = _any_of(
    "then|later|finally|eventually|soon|suddenly|immediately|afterwards?|next|now|at last",
    f"in the end|before long|by the (?:time|end)|following {_UNIT}|ever since",
    "^(?:so|after|when|once|upon|as soon as|by|within)",
    rf"^in (?:an?|\d+|two|three|a few|just \w+) {_UNIT}s?",
)
_OCCASION = _any_of(f"(?:one|^that) {_UNIT}")
_MEANWHILE = _any_of("meanwhile|at the same time|in the meantime|all the while|the whole time")
_HABIT = _any_of(f"always|usually|often|sometimes|every {_UNIT}|all the time")
_TODAY = _any_of(f"today|tonight|now|this {_UNIT}")
_YESTERDAY = _any_of(f"^(?:yesterday|last {_UNIT})")
_ALREADY = _any_of("already|just|recently|never")
_NO_SOONER = re.compile(
    r"\b(?:(?:no sooner|hardly|scarcely|barely) had|(?:had|'d) no sooner"
    r"|(?:had|'d) (?:hardly|scarcely|barely|only just|just)\b.*\b(?:when|than))\b"
)


@dataclass(frozen=True)
class ClauseTime:
    """What a sentence's main clause says about when it holds."""

    words: str = ""
    past: bool = False
    perfect: bool = False
    state: bool = True
    ongoing: bool = False
    bygone: bool = False

    def says(self, cue: re.Pattern[str]) -> bool:
        return cue.search(self.words) is not None


def order_of(sentences: Sequence[Doc]) -> list[Order]:
    return [_label(first, second) for first, second in pairwise(map(_time_of, sentences))]


def _label(first: ClauseTime, second: ClauseTime) -> Order:
    if second.bygone and not first.bygone:
        return "after"
    # "Tom loves to fish. Last week he caught a pike" has no earlier time to go back from.
    dated = first.says(_TODAY) or (first.past and not first.state and not first.says(_YESTERDAY))
    if dated and second.says(_YESTERDAY):
        return "after"
    if second.says(_MEANWHILE):
        return "vague"
    if second.says(_FORWARD) or first.perfect:
        return "before"
    if second.perfect and second.past:
        return "after"
    if second.perfect:
        # The present perfect runs up to now: on from a past tense, alongside a present one, and
        # back from an occasion dated today.
        if first.past:
            return "before"
        return "after" if first.says(_TODAY) or second.says(_ALREADY) else "vague"
    if second.says(_OCCASION):
        return "before"
    if second.ongoing or (first.state and second.state):
        return "vague"
    return "before"


def _time_of(sentence: Doc) -> ClauseTime:
    verb = clause.main_verb(sentence)
    if verb is None:
        return ClauseTime()
    if (clause.lemma(verb), clause.particle(verb)) == ("turn", "out"):
        verb = child(verb, "ccomp") or verb
    words = " ".join(token.lower_ for token in sentence if _in_clause(token, verb))
    finite = next(iter(clause.auxiliaries(verb)), verb)
    perfect = clause.perfect(verb)
    progressive = verb.tag_ == "VBG" and finite != verb
    ongoing = progressive or bool(_HABIT.search(words))
    return ClauseTime(
        words=words,
        past=finite.tag_ == "VBD" or clause.spelled_out(finite) in ("had", "could", "would"),
        # "Would have left" is no time at all, so the perfect must carry the tense.
        perfect=perfect is not None and perfect == finite and _looks_back(perfect, verb),
        state=ongoing or _is_state(verb),
        ongoing=ongoing,
        bygone=bool(_BACKWARD.search(words)) or _used_to(verb),
    )


def _looks_back(perfect: Token, verb: Token) -> bool:
    """Not in "No sooner had he gone than...", which tells what came next, nor in other inversions.

    Those ask, suppose or compare: "Never had she seen such rain". "Not only had he lost it" tells.
    """
    text, subject = perfect.doc.text.lower(), clause.subject(verb)
    if _NO_SOONER.search(text):
        return False
    return subject is None or subject.i < perfect.i or "not only" in text


def _is_state(verb: Token) -> bool:
    """What does not happen is a state too. "She had to walk" is not: she walked."""
    lemma = clause.lemma(verb)
    if clause.negation(verb):
        return True
    if lemma in SENSES:
        return clause.predicate(verb) is not None
    return lemma in STATIVE and not (lemma == "have" and child(verb, "xcomp"))


def _in_clause(token: Token, verb: Token) -> bool:
    """Whether a word is in the verb's own clause, or opens the sentence as "when" may."""
    if token.is_punct or (token.lower_ == "before" and not _stands_alone(token)):
        return False
    owner = next((t for t in (token, *token.ancestors) if t == verb or t.pos_ == "VERB"), verb)
    return owner == verb or token.i == 0


def _stands_alone(before: Token) -> bool:
    """The story's "night before" is past; "the night before the test" may be still to come."""
    rest = before.doc[before.i + 1 :]
    if not rest or rest[0].is_punct or rest[0].dep_ == "cc":
        return True
    return rest[0].lower_ in ("that", "this", "then", "long") and rest[0].dep_ != "det"


def _used_to(verb: Token) -> bool:
    habit = None if child(verb, "dobj") else child(verb, "xcomp")
    return verb.lower_ == "used" and habit is not None and not clause.is_passive(verb)
