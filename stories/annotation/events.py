"""One event a sentence: the main verb with its ARG0 and ARG1, by PropBank's roles.

An event is also the plan that a sentence is written from, so two kinds of clause keep what
PropBank files under a higher number, and without which they would say nothing: a linking verb its
predicate (Dan | was | overweight), and a verb of motion its goal (Dan | went | to the gym).
"""

from spacy.tokens import Doc, Token

from stories.annotation import clause, lexicon
from stories.annotation.clause import child
from stories.story import Event


def event_of(sentence: Doc) -> Event:
    verb = clause.main_verb(sentence)
    if verb is None:
        return Event()
    arg0, arg1 = _arguments(verb)
    return Event(arg0=_text(arg0, verb), verb=verb_text(verb), arg1=_text(arg1, verb))


def verb_text(verb: Token) -> str:
    """The verb with its negation, perfect auxiliary and particle: "had not given up"."""
    negation, perfect = clause.negation(verb), clause.perfect(verb)
    word = clause.spelled_out(verb)
    if perfect is not None:
        been = "been" if any(token.lower_ == "been" for token in verb.lefts) else ""
        parts = [clause.spelled_out(perfect), negation, been, word]
    elif clause.lemma(verb) == "be" and not clause.auxiliaries(verb):
        parts = [word, negation]
    else:
        parts = [negation, word]
    return " ".join(filter(None, [*parts, clause.particle(verb)]))


def _arguments(verb: Token) -> tuple[Token | None, Token | None]:
    """The heads of ARG0 and ARG1."""
    subject, lemma = clause.subject(verb), clause.lemma(verb)
    names = {lemma, f"{lemma}_{clause.particle(verb)}"}
    if child(verb, "expl"):
        return None, child(verb, "attr") or subject
    if clause.is_passive(verb):
        # "She was given a prize": the subject only receives, and the ARG1 stays behind the verb.
        return child(verb, "agent"), _retained_object(verb) or subject
    if (predicate := clause.predicate(verb)) is not None:
        return subject, predicate
    if names & lexicon.UNACCUSATIVE:
        return None, subject
    if (theme := _object(verb)) is not None:
        return subject, theme
    if names & lexicon.ALTERNATING:
        return None, subject
    return subject, _goal(verb)


def _object(verb: Token) -> Token | None:
    """The thing acted on, said or thought, in an active clause."""
    lemma = clause.lemma(verb)
    complement = child(verb, "ccomp", "xcomp", after=True)
    if complement is not None and lemma in lexicon.TELLING:
        return complement
    if objects := [token for token in verb.children if token.dep_ == "dobj"]:
        return objects[-1]
    for token in verb.rights:
        if f"{lemma}_{token.lower_}" in lexicon.PREPOSITIONAL:
            return token
    if lemma in lexicon.REPORTING | lexicon.THINKING:
        return complement or child(verb, "ccomp") or child(verb, "advcl", after=True)
    return complement


def _retained_object(verb: Token) -> Token | None:
    message = child(verb, "ccomp", "xcomp") if clause.lemma(verb) in lexicon.TELLING else None
    return message or child(verb, "dobj", after=True)


def _goal(verb: Token) -> Token | None:
    if clause.lemma(verb) not in lexicon.MOTION:
        return None
    goals = ("to", "into", "home")
    return next((token for token in verb.rights if token.lower_ in goals), None)


def _text(head: Token | None, verb: Token) -> str:
    """The words that `head` governs, short of the verb and of adjuncts that belong to the verb."""
    if head is None:
        return ""
    start, end = head.left_edge.i, head.right_edge.i + 1
    if head.is_ancestor(verb) and head.i < verb.i:
        end = verb.left_edge.i
    elif head.dep_ == "dobj":
        adjuncts = (token for token in head.subtree if token.i > head.i and _is_adjunct(token))
        end = min((token.i for token in adjuncts), default=end)
    return head.doc[start:end].text.strip(' ,;:.!?"-–—')


def _is_adjunct(token: Token) -> bool:
    """Whether a preposition hung on an object gives a time: "bought a cake *on* Monday"."""
    noun = child(token, "pobj")
    return (
        token.head.dep_ == "dobj"
        and token.head.head.dep_ == "ROOT"
        and token.lower_ in ("on", "in", "at", "during", "after", "before", "since")
        and noun is not None
        and (clause.lemma(noun) in lexicon.TIMES or noun.like_num)
    )
