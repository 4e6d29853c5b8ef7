"""The order in time of neighbouring sentences, from tense, aspect, connectives and time words.

Narration moves forward unless it says otherwise, so `before` is the default. A sentence that
steps back from the time of the story is a flashback, and makes its pair `after`. A state has no
clear beginning or end, so a pair that holds states and no sign of sequence is `vague`.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from spacy.tokens import Doc, Token

from stories.annotation import clause
from stories.annotation.lexicon import STATIVE
from stories.story import Order

_UNIT = r"(?:second|minute|moment|hour|day|night|morning|evening|week|weekend|month|year|summer)"

_BACKWARD = re.compile(
    rf"""\b(?: ago | earlier | previously | beforehand | originally | formerly
        | {_UNIT}s?\ (?:before|prior)(?!\ \w) | the\ previous\ {_UNIT} | before\ (?:that|this|then)(?!\ \w)
        | prior\ to\ (?:that|this) | back\ (?:then|when) | in\ the\ past )\b""",
    re.VERBOSE,
)
_FORWARD = re.compile(
    rf"""\b(?: then | later | finally | eventually | soon | suddenly | afterwards? | after | next
        | now | at\ last | in\ the\ end | by\ the\ (?:time|end) | (?:one|that|following)\ {_UNIT} )\b
        | ^(?: so | when | once | upon | since\ then | ever\ since )\b""",
    re.VERBOSE,
)


@dataclass(frozen=True)
class Time:
    """What a sentence's main clause says about when it holds."""

    past: bool = False
    perfect: bool = False
    state: bool = False
    backward: bool = False
    forward: bool = False


def order_of(sentences: Sequence[Doc]) -> list[Order]:
    return [_label(first, second) for first, second in pairwise(map(_time_of, sentences))]


def _label(first: Time, second: Time) -> Order:
    if second.backward and not first.backward:
        return "after"
    if second.forward:
        return "before"
    if second.perfect and not first.perfect:
        return "after"
    if second.state and first.state:
        return "vague"
    return "before"


def _time_of(sentence: Doc) -> Time:
    verb = clause.main_verb(sentence)
    if verb is None:
        return Time(state=True)
    finite = next(iter(clause.auxiliaries(verb)), verb)
    text = sentence.text.lower()
    return Time(
        past=finite.tag_ == "VBD",
        perfect=clause.perfect(verb) is finite or clause.perfect(verb) == finite,
        state=_is_state(verb),
        backward=bool(_BACKWARD.search(text)),
        forward=bool(_FORWARD.search(text)),
    )


def _is_state(verb: Token) -> bool:
    return clause.lemma(verb) in STATIVE or verb.tag_ == "VBG" or bool(clause.negation(verb))
