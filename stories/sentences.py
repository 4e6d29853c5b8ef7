"""Split text into sentences by rules, which need no model and take linear time."""

import calendar
import re
from typing import NamedTuple, Self

_OPENERS = "\"'([{*_“‘«"
_CLOSERS = "\"')]}*_”’»"
_STOPS = ".!?…"
_QUOTES, _END_QUOTES = "\"'“‘«", "\"'”’»"

# These stand before a name or a phrase, so a sentence goes on after them.
_LEADING = re.compile(
    r"mr|mrs|ms|mx|messrs|mme|mlle|dr|prof|rev|fr|st|mt|capt|cpt|col|gen|lt|maj|sgt|cpl|pvt|cmdr"
    r"|adm|det|insp|gov|sen|pres|vs|cf|e\.g|i\.e|approx"
)
# These may end a sentence or not, which only the next word tells.
_TRAILING = re.compile(
    r"etc|jr|sr|inc|ltd|co|corp|bros|dept|ave|blvd|rd|ft|lbs?|oz|vol|ph\.d|(?:[a-z]\.)+[a-z]"
    r"|feb|apr|aug|sept?|oct|nov|dec"
)
# Words that open sentences often, and seldom follow an initial or "p.m." inside one.
_OPENING = re.compile(
    r"(?:i|you|he|she|it|we|they|my|your|his|her|our|their|the|a|an|this|that|there|then|but|so"
    r"|when|after|now|what|one|finally|however|luckily|unfortunately|suddenly)(?![\w.-])",
    re.IGNORECASE,
)
_SPEECH = re.compile(
    r"said|says|asked|asks|cried|shouted|yelled|screamed|exclaimed|replied|answered|whispered"
    r"|muttered|called|demanded|wondered"
)
# Words of closed classes, which are no one's name though they have a capital.
_NO_NAME = re.compile(
    r"(?:(?:no|every|some|any)(?:body|one|thing)?|all|both|each|these|those|and|as|at|in|on|with"
    r"|for|from|by|to|if|it's|while|before|soon|later|still|yet|how|why|who|where)(?![\w.-])",
    re.IGNORECASE,
)
_MONTHS = {name[:3].lower() for name in calendar.month_name[1:]} - {"may"}
_STARTS = re.compile(r"""(?:^|[.!?]\s)\W{0,4}([^\W\d_])""")
_LONGEST_TITLE_WORDS = 8
_PLACEHOLDER = re.compile(r"\[[A-Z]+\]")
_OPENS_DOUBLE, _CLOSES_DOUBLE = re.compile(r'[(*_]*["“«]\S'), re.compile(r'\S["”»]\W*$')
# An apostrophe looks the same, so these need a capital and a stop.
_OPENS_SINGLE, _CLOSES_SINGLE = re.compile("['‘][A-Z]"), re.compile("[.,!?…]['’]$")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


class _Case(NamedTuple):
    """How far a text's capitals can be trusted."""

    has_any: bool
    starts_sentences: bool
    """Whether its sentences start with one, so that a lower-case word after a stop goes on."""

    @classmethod
    def of(cls, text: str) -> Self:
        text = _PLACEHOLDER.sub("X" if text[:1].isupper() else "x", text)
        starts = [letter.isupper() for letter in _STARTS.findall(text)]
        return cls(text != text.lower(), bool(starts) and starts[0] and _half(starts))


def split(text: str) -> list[str]:
    """The sentences of a text, with white space squeezed. A blank line always ends one."""
    return [sentence for paragraph in paragraphs(text) for sentence in paragraph]


def paragraphs(text: str) -> list[list[str]]:
    """The sentences between each two blank lines. A speech counts as part of one sentence."""
    case = _Case.of(text)
    return _attach_marks([_sentences(each.split(), case) for each in _BLANK_LINE.split(text)])


def _sentences(words: list[str], case: _Case) -> list[str]:
    sentences, start, spoken = [], 0, _inside_speech(words)
    has_words = has_speaker = False
    for end, word in enumerate(words, start=1):
        has_speaker = has_speaker or (has_words and word[0] in _QUOTES)
        has_words = has_words or _is_word(word)
        if word[0] == "." and end > 1 and words[end - 2][-1] == ".":
            word = ".." + word  # The end of an ellipsis that has spaces in it.
        following, may_end = words[end : end + 3], has_words and end not in spoken
        if not following or (may_end and _breaks(word, following, case, has_speaker)):
            sentences.append(" ".join(words[start:end]))
            start, has_words, has_speaker = end, False, False
    return sentences


def _inside_speech(words: list[str]) -> set[int]:
    """The places between words that lie inside a quotation which its paragraph closes."""
    places: set[int] = set()
    start, closing = 0, None
    for at, word in enumerate(words):
        if _OPENS_DOUBLE.match(word):
            start, closing = at, _CLOSES_DOUBLE
        elif closing is not _CLOSES_DOUBLE and _OPENS_SINGLE.match(word):
            start, closing = at, _CLOSES_SINGLE
        if closing and closing.search(word[-8:]):
            places.update(range(start + 1, at + 1))
            closing = None
    return places


def has_several(text: str) -> bool:
    """Whether the text has more than one sentence, which its start is enough to tell."""
    return len(split(text[:2000])) > 1


def is_prose(text: str) -> bool:
    """Whether the text is more than a title or a label."""
    words = len(text.split(maxsplit=_LONGEST_TITLE_WORDS))
    return words > _LONGEST_TITLE_WORDS or (words > 1 and ends_sentence(text))


def ends_sentence(text: str) -> bool:
    """Whether the text ends with a stop, and maybe closing quotes, that is no abbreviation's."""
    words = text.rstrip().rstrip(_CLOSERS).rsplit(maxsplit=1)
    if not words or words[-1][-1] not in _STOPS:
        return False
    stem = _stem(words[-1])
    return not (_LEADING.fullmatch(stem) or _may_continue(stem))


def _breaks(word: str, following: list[str], case: _Case, has_speaker: bool) -> bool:
    """Whether a sentence ends between `word` and the few words that follow it.

    It `has_speaker` if it has words before a quotation, as in `Al cried, "Go!"`.
    """
    bare, cased = word.rstrip(_CLOSERS), case.has_any
    if not bare or bare[-1] not in _STOPS:
        return False
    after = following[0].lstrip(_OPENERS)
    if after[:1] in tuple(_STOPS + ",;:") or not following[0].strip(_CLOSERS):
        return False
    closed, stem = bare != word, _stem(bare)
    if _LEADING.fullmatch(stem) and not closed:
        # Saint and Doctor, or Street and Drive.
        return stem in ("st", "dr") and _opens(after) and (after[0].isupper() or not cased)
    if after[:1].isdigit() and (stem == "no" or stem in _MONTHS):
        return False
    if _may_continue(stem) and not closed:
        if len(stem) > 1 and cased:
            return after[:1].isupper() and ("." not in stem or stem.endswith(".m") or _opens(after))
        return _opens(after) and (after[0].isupper() or not cased)
    if bare.endswith(("..", "…")) and not closed:
        return (after[:1].isupper() and after.split("'")[0] != "I") or after != following[0]
    if closed and after == following[0]:
        if cased and (after[:1].islower() or (bare.endswith(".") and not bare.endswith(".."))):
            return not after[:1].islower()
        may_be_tag = word[len(bare)] in _END_QUOTES and not (has_speaker or bare.endswith("."))
        return not ((may_be_tag and _is_name(after)) or _says(following))
    # After a word in lower case, a pronoun is more likely a slip than the end of an abbreviation.
    is_slip = _opens(after) and bare.islower() and bool(stem)
    goes_on = case.starts_sentences and after[:1].islower() and after.islower()
    return is_slip or not goes_on


def _is_name(word: str) -> bool:
    """Any other speaker would be in lower case, so only a name leaves a speech tag in doubt."""
    return word[:1].isalpha() and not (_opens(word) or _NO_NAME.match(word))


def _says(following: list[str]) -> bool:
    """Whether the words after a quotation plainly say who spoke it, as in `"Stop!" I cried.`"""
    for word in following:
        if _SPEECH.fullmatch(word.rstrip(".,;")):
            return True
        if not word[-1].isalpha() and not _LEADING.fullmatch(_stem(word)):
            break
    return False


def _half(outcomes: list[bool]) -> bool:
    return 2 * sum(outcomes) >= len(outcomes)


def _stem(word: str) -> str:
    """What stands before a word's single full stop, in lower case, or an empty string."""
    return word[:-1].lstrip(_OPENERS).lower() if word.endswith(".") else ""


def _may_continue(stem: str) -> bool:
    is_initial = len(stem) == 1 and stem.isalpha() and stem != "i"
    return is_initial or bool(_TRAILING.fullmatch(stem))


def _opens(word: str) -> bool:
    return bool(_OPENING.match(word))


def _is_word(text: str) -> bool:
    return any(map(str.isalnum, text))


def _attach_marks(found: list[list[str]]) -> list[list[str]]:
    """Join what has no word, such as a silent `"..."`, to the sentence before it."""
    kept: list[list[list[str]]] = []
    seen_word = False
    for paragraph in found:
        is_first = True
        for sentence in paragraph:
            is_word = _is_word(sentence)
            if not kept or (is_word and seen_word):
                kept += [[]] * is_first
                kept[-1].append([])
                is_first = False
            kept[-1][-1].append(sentence)
            seen_word = seen_word or is_word
    return [[" ".join(pieces) for pieces in paragraph] for paragraph in kept]
