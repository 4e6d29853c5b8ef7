"""GraphPlan's event chain (section 3 of the paper): verb phrases, stemmed by NLTK.

    (not)take     a negated verb
    take(over)    a verb and its particle
    be(excit)     a linking verb and its predicate
    decid(buy)    a verb and the verb that completes it, at most five words on

Phrases are the nodes of a graph, and a node met once has no edges to choose from. So only main
clauses give a phrase, and a phrase has at most one word in brackets after its verb.
"""

from collections.abc import Iterator

from spacy.tokens import Doc, Token

from stories.annotation import clause
from stories.words import stem

MAX_DISTANCE = 5


def phrases_of(sentence: Doc) -> list[str]:
    """The phrases of one parsed sentence, in the order told."""
    return [_phrase(verb) for verb in _main_verbs(sentence) if clause.lemma(verb).isalpha()]


def _main_verbs(sentence: Doc) -> Iterator[Token]:
    first = clause.main_verb(sentence)
    if first is None:
        return
    yield first
    for verb in filter(clause.is_verb, sentence[first.i + 1 :]):
        resumes = clause.resumes_main_clause(verb) and verb.head.head == first
        if resumes or verb in first.conjuncts:
            yield verb


def _phrase(verb: Token) -> str:
    head, tail = clause.lemma(verb), _completion(verb)
    negation = "(not)" if clause.negation(verb) else ""
    return negation + stem(head) + (f"({stem(tail)})" if tail.isalpha() else "")


def _completion(verb: Token) -> str:
    if particle := clause.particle(verb):
        return particle
    predicate = clause.predicate(verb)
    if predicate is not None and predicate.dep_ in ("acomp", "oprd"):
        return clause.lemma(predicate)
    second = clause.child(verb, "xcomp", after=True)
    if second is not None and clause.is_verb(second) and second.i - verb.i <= MAX_DISTANCE:
        return clause.lemma(second)
    return ""
