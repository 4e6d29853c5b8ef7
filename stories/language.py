"""A cheap check that a text is English, which the annotators assume."""

import re

_WORD = re.compile(r"[^\W\d_]+")
_LAST_LATIN = "\u024f"

# Function words, leaving out those that English shares with its neighbours ("a", "in", "was").
_ENGLISH = frozenset(
    _WORD.findall(
        "the and of to it he she they we you his him their our your my that this with for from at"
        " is are were be been had has have would could did not but what when there then out up"
    )
)
_FOREIGN = frozenset(
    _WORD.findall(
        "le les une et est dans pour qui que elle il ils avec sur pas du des au était avait sa ses"
        " el la los las una y en por para con su sus del se fue pero muy estaba había de un al"
        " der das und ist nicht ein eine einen sie er ich mit zu den dem auf im sich hatte ihre"
        " di che non gli della sono nel è um uma não com ela ele foi em os na da seu sua"
        " het een van niet zijn hij zij naar och att är på det som inte hon ett og ikke til"
        " się nie że jest był była je byl ja oli hän ei az és egy hogy bir ve bu için"
        " yang itu ini dengan dia ke tidak și în cu pe và của là một không"
    )
)
# English prose has one of its function words in every three or four; none in this many is a sign.
_LONG_ENOUGH = 30


def looks_english(text: str) -> bool:
    """True unless there are signs of another language, so that very short stories pass."""
    words = _WORD.findall(text.lower())
    other_script = sum(len(word) for word in words if word[0] > _LAST_LATIN)
    if 2 * other_script > sum(map(len, words)):
        return False
    english = sum(word in _ENGLISH for word in words)
    if len(words) >= _LONG_ENOUGH and english < len(words) / 25:
        return False
    # Counted once each, since a name such as Al or Van may fill an English story.
    foreign = len(_FOREIGN.intersection(words))
    return foreign < 3 or foreign <= 2 * english
