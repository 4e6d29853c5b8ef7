"""Find each sentence's event: its main verb, that verb's subject, and what completes it.

An event is the plan that a sentence is written from, so it reads as a short sentence itself
(Dan | was given | a prize). PropBank's roles, which the paper uses, would put the subject of
"a man showed up" after the verb, and a writer could not tell who acts.
"""

from spacy.tokens import Doc, Token

from stories.annotation import clause, lexicon
from stories.annotation.clause import child
from stories.story import Event


def event_of(sentence: Doc) -> Event:
    verb = clause.main_verb(sentence)
    if verb is None:
        return Event()
    subject = child(verb, "expl") or clause.subject(verb) or _words_before(verb)
    complement = _complement(verb)
    return Event(arg0=_text(subject, verb), verb=verb_text(verb), arg1=_text(complement, verb))


def verb_text(verb: Token) -> str:
    """The verb with its auxiliaries, negation and particle: "had not given up"."""
    auxiliaries = (token for token in clause.auxiliaries(verb) if token.text != "Will")
    parts = [clause.spelled_out(token) for token in (*auxiliaries, verb) if token.lower_ != "to"]
    follows = len(parts) > 1 or clause.lemma(verb) == "be"
    parts.insert(int(follows), clause.negation(verb))
    return " ".join(filter(None, [*parts, clause.particle(verb)]))


def _words_before(verb: Token) -> Token | None:
    """A subject that the parser missed, such as a name taken for an adverb: "*Molly* ran"."""
    nouns = (t for t in verb.doc[: verb.i] if t.pos_ in ("NOUN", "PROPN", "PRON"))
    return next(
        nouns, verb.doc[0] if verb.i and verb.doc[0].pos_ != "ADP" and verb.tag_ == "VBD" else None
    )


def _complement(verb: Token) -> Token | None:
    """The verb's object or predicate, or else the first phrase after it: "went *to the gym*"."""
    if child(verb, "expl"):
        return child(verb, "attr") or clause.subject(verb)
    phrases = (
        "agent",
        "prep",
        "dative",
        "acomp",
        "attr",
        "oprd",
        "advcl",
        "npadvmod",
        "advmod",
        "dep",
    )
    return clause.predicate(verb) or _object(verb) or child(verb, *phrases, after=True)


def _object(verb: Token) -> Token | None:
    """The thing acted on, said or thought."""
    lemma = clause.lemma(verb)
    complement = child(verb, "ccomp", "xcomp", after=True)
    if complement is not None and lemma in lexicon.TELLING:
        return complement
    if objects := [token for token in verb.children if token.dep_ == "dobj"]:
        return objects[-1]
    if complement is not None:
        return complement
    if lemma in lexicon.REPORTING | lexicon.THINKING:
        return child(verb, "ccomp") or child(verb, "advcl", after=True)
    # "She washed and dried the cups": two verbs side by side share an object.
    partner = child(verb, "conj")
    if partner is not None and partner.i == verb.i + 2 and lemma not in lexicon.INTRANSITIVE:
        return child(partner, "dobj")
    return None


def _text(head: Token | None, verb: Token) -> str:
    """The words that `head` governs, short of the verb and of what belongs to the verb."""
    if head is None:
        return ""
    start, end = head.left_edge.i, head.right_edge.i + 1
    if head.is_ancestor(verb) and head.i > verb.i:
        start = verb.i + 1
    if head.is_ancestor(verb) and head.i < verb.i:
        end = verb.left_edge.i
    elif stray := next((token for token in head.rights if _belongs_to(verb, token)), None):
        end = stray.left_edge.i
    if head.i > verb.i:  # A corpus may have two sentences where it says there is one.
        stops = (t.i for t in head.doc[start:end] if t.text in (".", "!", "?") and t.i > start)
        end = next(stops, end)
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
