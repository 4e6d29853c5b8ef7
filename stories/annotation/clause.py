"""The grammar of a clause, read from spaCy's parse. Events, order and phrases all start here."""

from spacy.tokens import Doc, Token

from stories.annotation.lexicon import LINKING, REPORTING, TIMES

SUBJECTS = ("nsubj", "nsubjpass", "csubj", "csubjpass")
AUXILIARIES = ("aux", "auxpass")

_UNCONTRACTED = {"'m": "am", "'re": "are", "'ve": "have"}
_LEMMAS = {"'s": "be", "'m": "be", "'re": "be", "'ve": "have"}


def main_verb(sentence: Doc) -> Token | None:
    """The verb of the first main clause, or of any clause if the sentence is a fragment."""
    root = next((token for token in sentence if token.dep_ == "ROOT"), None)
    if root is None:
        return None
    if not is_verb(root):
        return _verb_of_fragment(root)
    # spaCy hangs the first of two spliced clauses under the second, as it does a quotation.
    while (earlier := _spliced_clause(root)) is not None:
        root = earlier
    return root


def _spliced_clause(verb: Token) -> Token | None:
    if lemma(verb) in REPORTING and not child(verb, "ccomp", "xcomp", after=True):
        return None
    return next((left for left in verb.lefts if left.dep_ == "ccomp" and is_verb(left)), None)


def _verb_of_fragment(root: Token) -> Token | None:
    """Most roots that are not verbs are the tagger's mistakes: "The daycare *called* Ellen"."""
    if child(root, "nsubj") and child(root, "dobj", "attr", "acomp", "ccomp", "xcomp"):
        return root
    if root.doc[0].lower_ == "please":
        return next((token for token in root.doc[1:] if token.is_alpha), None)
    verbs = [
        token.head if token.dep_ in AUXILIARIES else token
        for token in root.doc
        if is_verb(token) and (token.dep_ != "amod" or token.tag_ == "VBD")
    ]
    return min(verbs, key=lambda verb: len(list(verb.ancestors)), default=_past_tense(root.doc))


def _past_tense(sentence: Doc) -> Token | None:
    """A verb that the tagger took for a noun: "Amara *spat* the first bite into the sink"."""
    from lemminflect import getAllInflections, getAllLemmas

    for token in sentence[1:]:
        for base in getAllLemmas(token.text, "VERB").get("VERB", ()) if token.is_lower else ():
            if token.text in getAllInflections(base, "VERB").get("VBD", ()):
                return token
    return None


def is_verb(token: Token) -> bool:
    return token.pos_ in ("VERB", "AUX") and any(map(str.isalpha, token.text))


def child(head: Token, *relations: str, after: bool = False) -> Token | None:
    """The first dependent in one of `relations`; with `after`, the first that follows `head`."""
    dependents = head.rights if after else head.children
    return next((token for token in dependents if token.dep_ in relations), None)


def lemma(token: Token) -> str:
    """The lemma in lower case. spaCy leaves some contractions as they are."""
    return _LEMMAS.get(token.lemma_.lower(), token.lemma_.lower())


def spelled_out(token: Token) -> str:
    """The word in lower case, with a contraction undone."""
    if token.lower_ == "'s":
        return "has" if token.dep_ == "aux" and token.head.tag_ == "VBN" else "is"
    if token.lower_ == "'d":
        participle = token.head.tag_ in ("VBN", "VBD", "VBG")
        bare = any(other.tag_ == "VB" for other in token.head.children if other.dep_ in AUXILIARIES)
        return "had" if participle and not bare else "would"
    if token.tag_ == "MD":
        return token.norm_
    return _UNCONTRACTED.get(token.lower_, token.lower_)


def subject(verb: Token) -> Token | None:
    """The verb's own subject, or the one it shares: "she sat down and *wept*"."""
    own = [token for token in verb.children if token.dep_ in SUBJECTS]
    if verb.dep_ in ("acl", "relcl") and all(token.tag_ in ("WDT", "WP") for token in own):
        return verb.head
    if own:
        return own[-1]
    return _mistaken_name(verb) or (subject(verb.head) if verb.dep_ == "conj" else None)


def _mistaken_name(verb: Token) -> Token | None:
    """A name that the parser took for an adverbial or a modal: "*Tim* ran", "*Will* ran"."""
    for token in reversed(list(verb.lefts)):
        is_name = token.tag_ == "NNP" and token.dep_ == "npadvmod" and lemma(token) not in TIMES
        is_will = token.text == "Will" and verb.tag_ in ("VBD", "VBZ")
        if (is_name or is_will) and not token.nbor().is_punct:
            return token
    return None


def auxiliaries(verb: Token) -> list[Token]:
    """The verb's own auxiliaries, or those it shares: "she had packed and *left*"."""
    own = [token for token in verb.children if token.dep_ in AUXILIARIES]
    shares = verb.dep_ == "conj" and verb.tag_ == verb.head.tag_ and not child(verb, *SUBJECTS)
    return auxiliaries(verb.head) if shares and not own else own


def perfect(verb: Token) -> Token | None:
    """The "had", "has" or "have" of a perfect."""
    forms = ("had", "has", "have", "having")
    return next((token for token in auxiliaries(verb) if spelled_out(token) in forms), None)


def negation(verb: Token) -> str:
    """The word that negates the verb ("not" or "never"), or nothing."""
    for token in verb.children:
        pair = token.doc[token.left_edge.i : token.left_edge.i + 2].text.lower()
        if pair == "no longer" and token.dep_ == "advmod":
            return "not"
        if token.dep_ == "neg" and pair != "not only":
            return "never" if token.lower_ == "never" else "not"
    return ""


def particle(verb: Token) -> str:
    """The "up" of "gave up", or nothing."""
    found = child(verb, "prt")
    return found.lower_ if found is not None and found.is_alpha else ""


def resumes_main_clause(token: Token) -> bool:
    """Whether a tensed verb was joined to an infinitive: "she refused to go and *sat* down"."""
    return token.dep_ == "conj" and token.head.dep_ == "xcomp" and token.tag_ in ("VBD", "VBZ")


def is_passive(verb: Token) -> bool:
    return verb.tag_ != "VBG" and child(verb, "auxpass", "nsubjpass", "agent") is not None


def predicate(verb: Token) -> Token | None:
    """What a linking verb says of its subject: "she felt *sick*", "he became *a nurse*"."""
    if lemma(verb) not in LINKING or child(verb, "expl"):
        return None
    nominal = ("acomp", "attr", "oprd")
    if found := child(verb, *nominal, after=True) or child(verb, *nominal):
        return found
    if lemma(verb) != "be":
        return next((token for token in verb.rights if token.left_edge.lower_ == "like"), None)
    return child(verb, "prep", "xcomp", "ccomp", after=True) or child(verb, "advmod", after=True)
