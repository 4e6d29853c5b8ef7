"""The grammar of a clause, read from spaCy's parse. Events, order and phrases all start here."""

from spacy.tokens import Doc, Token

from stories.annotation.lexicon import LINKING, REPORTING

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
AUXILIARIES = ("aux", "auxpass")

_UNCONTRACTED = {"n't": "not", "nt": "not", "'m": "am", "'re": "are", "'ve": "have", "'d": "had"}


def main_verb(sentence: Doc) -> Token | None:
    """The verb of the first main clause, or of any clause if the sentence is a fragment."""
    root = next((token for token in sentence if token.dep_ == "ROOT"), None)
    if root is None:
        return None
    if not is_verb(root):
        verbs = [token for token in sentence if is_verb(token) and token.dep_ != "amod"]
        verbs = [verb.head if verb.dep_ in AUXILIARIES else verb for verb in verbs]
        if not verbs:
            return root if child(root, "nsubj") and child(root, "dobj") else None
        return min(verbs, key=lambda verb: (subject(verb) is None, len(list(verb.ancestors))))
    # spaCy hangs the first of two spliced clauses under the second, as it does a quotation.
    while lemma(root) not in REPORTING or child(root, "dobj", "ccomp", "xcomp", after=True):
        spliced = next((c for c in root.lefts if c.dep_ == "ccomp" and is_verb(c)), None)
        if spliced is None:
            break
        root = spliced
    return root


def is_verb(token: Token) -> bool:
    return token.pos_ in ("VERB", "AUX") and any(map(str.isalpha, token.text))


def child(head: Token, *relations: str, after: bool = False) -> Token | None:
    """The first dependent in one of `relations`; with `after`, the first that follows `head`."""
    dependents = head.rights if after else head.children
    return next((token for token in dependents if token.dep_ in relations), None)


def lemma(token: Token) -> str:
    return {"'s": "be", "'m": "be", "'re": "be", "'ve": "have"}.get(
        token.lemma_, token.lemma_.lower()
    )


def spelled_out(token: Token) -> str:
    """The word in lower case, with a contraction undone."""
    if token.lower_ == "'s":
        return "has" if token.dep_ == "aux" and token.head.tag_ == "VBN" else "is"
    if token.tag_ == "MD":
        return token.norm_
    return _UNCONTRACTED.get(token.lower_, token.lower_)


def subject(verb: Token) -> Token | None:
    """The verb's own subject, or the one it shares: "she sat down and *wept*"."""
    own = [token for token in verb.children if token.dep_ in SUBJECTS]
    if own:
        return own[-1]
    return subject(verb.head) if verb.dep_ == "conj" else None


def auxiliaries(verb: Token) -> list[Token]:
    """The verb's own auxiliaries, or those it shares: "she had packed and *left*"."""
    own = [token for token in verb.children if token.dep_ in AUXILIARIES]
    shares = verb.dep_ == "conj" and verb.tag_ == verb.head.tag_ and not child(verb, *SUBJECTS)
    return auxiliaries(verb.head) if shares and not own else own


def perfect(verb: Token) -> Token | None:
    """The "had", "has" or "have" of a perfect."""
    if verb.tag_ == "VB" and verb.lower_ == lemma(verb) and child(verb, "aux") is None:
        return None
    for auxiliary in auxiliaries(verb):
        if spelled_out(auxiliary) in ("had", "has", "have", "having"):
            return auxiliary
    return None


def negation(verb: Token) -> str:
    """The word that negates the verb ("not" or "never"), or nothing."""
    for token in verb.children:
        if token.dep_ == "neg" and token.lower_ == "never":
            return "never"
        only = token.i + 1 < len(token.doc) and token.nbor().lower_ == "only"
        if token.dep_ == "neg" and not only:
            return "not"
        if token.lower_ == "longer" and token.i and token.nbor(-1).lower_ == "no":
            return "not"
    return ""


def particle(verb: Token) -> str:
    """The "up" of "gave up", or nothing."""
    found = child(verb, "prt")
    return found.lower_ if found is not None and found.is_alpha else ""


def is_passive(verb: Token) -> bool:
    return verb.tag_ != "VBG" and child(verb, "auxpass", "nsubjpass", "agent") is not None


def predicate(verb: Token) -> Token | None:
    """What a linking verb says of its subject: "she felt *sick*", "he became *a nurse*"."""
    if lemma(verb) not in LINKING or child(verb, "expl"):
        return None
    found = child(verb, "acomp", "attr", "oprd", after=True) or child(verb, "acomp", "attr")
    if found is None and lemma(verb) == "be":
        return child(verb, "prep", "xcomp", "ccomp", after=True) or child(
            verb, "advmod", after=True
        )
    return found
