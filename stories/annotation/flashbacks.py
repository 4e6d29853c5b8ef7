"""Make true flashbacks from stories that are told in order, by telling a cause after its effect.

    Ana lost her key. She had to wait outside.  →  Ana had to wait outside. She had lost her key.

Corpora have few flashbacks, and repeating those teaches a model the tense alone. The rules here
give up on most stories, because one awkward example teaches more than several missing ones.
"""

import random
from collections.abc import Sequence
from itertools import islice

from lemminflect import getInflection
from spacy.tokens import Doc, Token

from stories.annotation import clause, parser
from stories.annotation.clause import child
from stories.annotation.events import event_of
from stories.annotation.lexicon import STATIVE, TIMES, words
from stories.annotation.order import order_of
from stories.annotation.phrases import phrases_of
from stories.story import MADE_FLASHBACK, Story

# An effect is a sentence that makes the reader ask why: a feeling, a reaction or an outcome.
FEELINGS = words("""
    afraid amazed angry annoyed anxious ashamed awful bad confident confused delighted depressed
    devastated disappointed disgusted dizzy drunk ecstatic elated embarrassed excited exhausted
    frightened frustrated full furious glad good grateful great guilty happy heartbroken horrible
    horrified humiliated hurt impressed late livid mad miserable mortified nervous overjoyed pleased
    proud ready relieved sad satisfied scared shocked sick soaked sore sorry stunned stupid
    surprised terrible terrified thankful thrilled tired unhappy upset worried
""")
REACTIONS = words("""
    apologize arrest blush celebrate cheer cry fail fire gasp ground groan panic pass promote
    punish regret scold scream sigh sob suspend vomit weep win yell
""")
# A cause is something that was done or that happened, not begun, thought or perceived.
NO_EVENTS = STATIVE | words("""
    agree appear arrive ask become begin call come consider continue decide end expect figure go
    keep laugh look notice plan proceed promise realize refuse remember say see serve sit smile
    sound stand start stay surprise taste think try turn wait watch wonder worry
""")
# Words that lean on the sentence just before, and would lean on the wrong one after the move.
BACK_REFERENCES = words("""
    afterward afterwards again also another anyway back both but either however instead it its
    later next now one other others rest same still that their them then there these they this those
    though too yet
""")
CONNECTIVES = words("""
    and but eventually finally fortunately however luckily sadly so soon suddenly then today
    unfortunately yesterday
""")
SEQUELS = words("also instead later next now then this usually")
"""A sentence with one of these is tied to its place in the story."""
GENDERS = {"he": words("he him his himself"), "she": words("she her hers herself")}
PEOPLE = words("""
    aunt baby boss boy boyfriend brother cousin dad daughter doctor father friend girl girlfriend
    grandfather grandma grandmother grandpa husband lady man mom mother neighbor sister son teacher
    uncle wife woman
""")
PARTICIPLES = {"get": "gotten", "wake": "woken"}
TIME_PHRASES = ("Earlier,", "A little earlier,", "Just before that,")
TIME_PHRASE_SHARE = 0.2

_EFFECT_WORDS = FEELINGS | {getInflection(verb, "VBD")[0] for verb in REACTIONS}


def make_flashbacks(stories: Sequence[Story]) -> list[Story]:
    """A new story for each of these annotated ones that allows a flashback."""
    candidates = [story for story in stories if not story.flashbacks and _may_have_effect(story)]
    parses = parser.parse(sentence for story in candidates for sentence in story.sentences)
    made = (_retold(story, list(islice(parses, len(story.sentences)))) for story in candidates)
    return list(filter(None, made))


def _may_have_effect(story: Story) -> bool:
    """A test on the annotations, which saves parsing most stories again."""
    said = (f"{event.verb} {event.arg1}".lower() for event in (story.events or ())[2:])
    return any(
        each.startswith(("had to", "could not")) or _EFFECT_WORDS.intersection(each.split()[:4])
        for each in said
    )


def _retold(story: Story, parses: list[Doc]) -> Story | None:
    chance = random.Random(story.text)
    for at in range(1, len(parses) - 1):  # The earliest, since feelings gather at a story's end.
        before, cause, effect = parses[:at], parses[at], parses[at + 1]
        if not (_is_cause(cause) and _is_effect(effect) and _stands_alone(effect, cause, before)):
            continue
        told = [_mend_effect(effect, cause), _mend_cause(cause, effect, chance)]
        parses[at : at + 2] = parser.parse(told)
        order = order_of(parses)
        if order[at] != "after" or order.count("after") > 1:
            return None
        return story.model_copy(
            update=dict.fromkeys(("verbatim", "outline", "tells", "is_outline_made"))
            | {
                "id": f"{story.id}{MADE_FLASHBACK}",
                "sentences": [*story.sentences[:at], *told, *story.sentences[at + 2 :]],
                "events": list(map(event_of, parses)),
                "order": order,
                "phrases": [phrase for parse in parses for phrase in phrases_of(parse)],
            }
        )
    return None


def _is_cause(sentence: Doc) -> bool:
    """Whether it tells one or more events in the simple past, and starts with who did them."""
    verb = clause.main_verb(sentence)
    subject = verb and clause.subject(verb)
    if verb is None or subject is None or subject.left_edge.i != _start(sentence):
        return False
    verbs = [verb, *verb.conjuncts]
    return (
        all(v.tag_ == "VBD" and not clause.auxiliaries(v) for v in verbs)
        and all(clause.lemma(v) not in NO_EVENTS for v in verbs)
        and not any(child(v, *clause.SUBJECTS) for v in verb.conjuncts)
        and verb.dep_ == "ROOT"
        and not any(t.is_quote or t.lower_ in SEQUELS for t in sentence[subject.i :])
    )


def _is_effect(sentence: Doc) -> bool:
    verb = clause.main_verb(sentence)
    subject = verb and clause.subject(verb)
    if verb is None or subject is None or subject.left_edge.i != _start(sentence):
        return False
    finite = next(iter(clause.auxiliaries(verb)), verb)
    if clause.perfect(verb) or not (finite.tag_ == "VBD" or finite.norm_ == "could"):
        return False
    state = clause.predicate(verb) or verb
    infinitive = child(verb, "xcomp")
    is_forced = clause.lemma(verb) == "have" and infinitive is not None
    is_prevented = finite.norm_ == "could" and bool(clause.negation(verb))
    if clause.negation(verb):
        return is_prevented
    is_felt = state.lower_ in FEELINGS and not child(state, "ccomp", "xcomp", "advcl")
    is_felt &= not child(verb, "ccomp", "xcomp", "advcl")  # It would give its own reason.
    return is_felt or is_forced or clause.lemma(verb) in REACTIONS


def _stands_alone(effect: Doc, cause: Doc, before: Sequence[Doc]) -> bool:
    """Whether the effect makes sense before the cause has introduced its people and things."""
    known = {clause.lemma(token) for sentence in before for token in sentence}
    introduced = {clause.lemma(t) for t in cause if t.pos_ in ("NOUN", "PROPN", "VERB")} - known
    rest = effect[_start(effect) :]
    if any(t.lower_ in BACK_REFERENCES or clause.lemma(t) in introduced for t in rest):
        return False
    # After the move, a pronoun might stand for someone else, or for someone not yet named.
    names = {t.text for sentence in (*before, cause) for t in sentence if t.pos_ == "PROPN"}
    own, other = _subject(effect).lower_, _subject(cause).lower_
    if own in GENDERS and own != other:
        told = {token.lower_ for sentence in (*before, cause) for token in sentence}
        rival = GENDERS["she" if own == "he" else "he"]
        if len(names) != 1 or told & rival or any(clause.lemma(t) in PEOPLE for t in cause):
            return False
    pronouns = {clause.lemma(t) for t in rest if t.lower_ in ("he", "she", "him", "her", "his")}
    has_new_subject = clause.lemma(_subject(cause)) in introduced
    return not (pronouns - known and has_new_subject)


def _mend_effect(effect: Doc, cause: Doc) -> str:
    pieces = [token.text_with_ws for token in effect]
    if _swaps_name(effect, cause):
        pieces[_subject(effect).i] = _subject(cause).text_with_ws
    return _capitalised("".join(pieces[_start(effect) :]))


def _mend_cause(cause: Doc, effect: Doc, chance: random.Random) -> str:
    pieces, subject = [token.text_with_ws for token in cause], _subject(cause)
    verb, start = subject.head, _start(cause)
    for each in (verb, *verb.conjuncts):
        participles = getInflection(each.lemma_, "VBN")
        pieces[each.i] = PARTICIPLES.get(each.lemma_, participles[0]) + each.whitespace_
    after_subject = subject.right_edge.i + 1
    pieces[after_subject] = f"had {pieces[after_subject]}"
    if _swaps_name(effect, cause):
        pieces[subject.i] = _subject(effect).text_with_ws
    text = "".join(pieces[start:])
    if chance.random() >= TIME_PHRASE_SHARE or any(clause.lemma(t) in TIMES for t in cause[start:]):
        return _capitalised(text)
    is_name = text.startswith(cause[start].text) and (
        cause[start].pos_ == "PROPN" or text[:2] == "I "
    )
    return f"{chance.choice(TIME_PHRASES)} {text if is_name else text[0].lower() + text[1:]}"


def _swaps_name(effect: Doc, cause: Doc) -> bool:
    """Whether a name and its pronoun change places, so that the name still comes first."""
    name = _subject(cause)
    is_bare = name.pos_ == "PROPN" and not list(name.children)
    return is_bare and _subject(effect).lower_ in ("he", "she")


def _subject(sentence: Doc) -> Token:
    verb = clause.main_verb(sentence)
    subject = verb and clause.subject(verb)
    assert subject is not None
    return subject


def _start(sentence: Doc) -> int:
    """Where the sentence starts without an opening "Then," or "One day"."""
    at = 2 if sentence[0].lower_ == "one" and sentence[1:2].text in TIMES else 0
    while at < len(sentence) - 1 and sentence[at].lower_ in CONNECTIVES | {","}:
        at += 1
    return at


def _capitalised(text: str) -> str:
    return text[0].upper() + text[1:]
