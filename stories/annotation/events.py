"""Find each sentence's event: the main verb with its ARG0 and ARG1, by PropBank's roles.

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
    subject, names = clause.subject(verb), _names(verb)
    if child(verb, "expl"):
        return None, child(verb, "attr") or subject
    if (statement := _extraposed(verb)) is not None:
        return None, statement
    if clause.is_passive(verb):
        # "She was given a prize": the subject only receives, and the ARG1 stays behind the verb.
        return child(verb, "agent"), _retained_object(verb) or subject
    if (predicate := clause.predicate(verb)) is not None:
        return subject, predicate
    if names & lexicon.UNACCUSATIVE and not _prepositional_object(verb):
        return None, subject
    if (theme := _object(verb)) is not None:
        return subject, theme
    if names & lexicon.ALTERNATING:
        return None, subject
    return subject, _goal(verb)


def _names(verb: Token) -> set[str]:
    """What the lexicon may call the verb: "give", and "give_up"."""
    lemma, particle = clause.lemma(verb), clause.particle(verb)
    return {lemma, f"{lemma}_{particle}"} if particle else {lemma}


def _extraposed(verb: Token) -> Token | None:
    """The clause that an empty "it" stands for: "it seemed *that she had left*"."""
    subject = clause.subject(verb)
    empty = clause.is_passive(verb) or _names(verb) & {"appear", "happen", "seem", "turn_out"}
    if subject is None or subject.lower_ != "it" or not empty:
        return None
    return child(verb, "ccomp", after=True)


def _object(verb: Token) -> Token | None:
    """The thing acted on, said or thought, in an active clause."""
    lemma = clause.lemma(verb)
    complement = child(verb, "ccomp", "xcomp", after=True)
    if complement is not None and lemma in lexicon.TELLING:
        return complement
    if objects := [token for token in verb.children if token.dep_ == "dobj"]:
        return objects[-1]
    if found := _prepositional_object(verb) or complement:
        return found
    if lemma in lexicon.REPORTING | lexicon.THINKING:
        return child(verb, "ccomp") or child(verb, "advcl", after=True)
    # "She washed and dried the cups": two verbs side by side share an object.
    partner = child(verb, "conj")
    if partner is not None and partner.i == verb.i + 2 and lemma not in lexicon.INTRANSITIVE:
        return child(partner, "dobj")
    return None


def _prepositional_object(verb: Token) -> Token | None:
    lemma = clause.lemma(verb)
    for token in verb.doc[verb.i + 1 : verb.i + 4]:
        names = {f"{lemma}_{token.lower_}", f"{lemma}_{token.nbor(-1).lower_}_{token.lower_}"}
        if token.dep_ == "prep" and names & lexicon.PREPOSITIONAL:
            return token
    return None


def _retained_object(verb: Token) -> Token | None:
    message = child(verb, "ccomp", "xcomp") if clause.lemma(verb) in lexicon.TELLING else None
    return message or child(verb, "dobj", after=True)


def _goal(verb: Token) -> Token | None:
    if clause.lemma(verb) not in lexicon.MOTION:
        return None
    return next((token for token in verb.rights if token.lower_ in ("to", "into", "home")), None)


def _text(head: Token | None, verb: Token) -> str:
    """The words that `head` governs, short of the verb and of what belongs to the verb."""
    if head is None:
        return ""
    start, end = head.left_edge.i, head.right_edge.i + 1
    if head.is_ancestor(verb) and head.i < verb.i:
        end = verb.left_edge.i
    elif stray := next((token for token in head.rights if _belongs_to(verb, token)), None):
        end = stray.left_edge.i
    while end - 1 > head.i and _dangles(head.doc[end - 1]):
        end -= 1
    text = head.doc[start:end].text.strip(" ,;:-–—")
    return text.replace('"', "") if text.count('"') % 2 else text


def _dangles(last: Token) -> bool:
    return last.dep_ == "cc" or (last.dep_ == "punct" and not (last.is_bracket or last.is_quote))


def _belongs_to(verb: Token, token: Token) -> bool:
    """Whether the parser hung on an argument something that is the verb's."""
    if token.head.dep_ == "xcomp":
        return clause.resumes_main_clause(token)
    if token.head.dep_ != "dobj" or token.dep_ != "prep":
        return False
    noun = child(token, "pobj")
    is_time = noun is not None and clause.lemma(noun) in lexicon.TIMES and token.lower_ != "of"
    return is_time or f"{clause.lemma(verb)}_{token.lower_}" in lexicon.THIRD_ARGUMENT
