"""Split text into sentences by rules, which need no model and take linear time."""

import re

_OPENERS = "\"'([{*_“‘«"
_CLOSERS = "\"')]}*_”’»"
_STOPS = ".!?…"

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
# These tell who spoke only after a name: in `"Go!" She insisted on it.` a new sentence starts.
_MANNER = re.compile(
    r"(?:warn|add|answer|ask|bark|bellow|boast|call|chant|cheer|command|complain|croak|demand|echo"
    r"|explain|gasp|groan|growl|grunt|hiss|holler|howl|insist|interrupt|moan|murmur|mutter|offer"
    r"|order|plead|protest|repeat|respond|retort|roar|scold|scream|screech|shout|shriek|snarl|squeak"
    r"|squeal|stammer|stutter|suggest|wail|whimper|whisper|yell|yelp)(?:s|ed)"
    r"|(?:agree|announce|argue|continue|declare|enquire|grumble|inquire|joke|mumble|promise|tease"
    r"|urge|whine)[sd]|begged|snapped|sobbed|cries|replies|thought|told"
)
_PLACEHOLDER = re.compile(r"\[[A-Z]+\]")
_BLANK_LINE = re.compile(r"\n[^\S\n]*\n")


def split(text: str) -> list[str]:
    """The sentences of a text, with white space squeezed. A blank line always ends one."""
    # Without capitals, a lower-case word is no sign of going on. `[MALE]` stands in such text too.
    cased = (written := _PLACEHOLDER.sub("", text)) != written.lower()
    sentences = []
    for paragraph in _BLANK_LINE.split(text):
        words, start = paragraph.split(), 0
        has_words = False
        for end, word in enumerate(words, start=1):
            has_words = has_words or _is_word(word)
            if word[0] == "." and end > 1 and words[end - 2][-1] == ".":
                word = ".." + word  # The end of an ellipsis that has spaces in it.
            if end == len(words) or (has_words and _breaks(word, words[end : end + 3], cased)):
                sentences.append(" ".join(words[start:end]))
                start, has_words = end, False
    return _attach_marks(sentences)


def has_several(text: str) -> bool:
    """Whether the text has more than one sentence, which its start is enough to tell."""
    return len(split(text[:2000])) > 1


def ends_sentence(text: str) -> bool:
    """Whether the text ends with a stop, and maybe closing quotes, that is no abbreviation's."""
    words = text.rstrip().rstrip(_CLOSERS).rsplit(maxsplit=1)
    if not words or words[-1][-1] not in _STOPS:
        return False
    stem = _stem(words[-1])
    return not (_LEADING.fullmatch(stem) or _may_continue(stem))


def _breaks(word: str, following: list[str], cased: bool) -> bool:
    """Whether a sentence ends between `word` and the few words that follow it."""
    bare = word.rstrip(_CLOSERS)
    if not bare or bare[-1] not in _STOPS:
        return False
    after = following[0].lstrip(_OPENERS)
    if after[:1] in tuple(_STOPS + ",;:") or not following[0].strip(_CLOSERS):
        return False
    closed, stem = bare != word, _stem(bare)
    if _LEADING.fullmatch(stem) and not closed:
        # Saint and Doctor, or Street and Drive.
        return stem in ("st", "dr") and _opens(after) and (after[0].isupper() or not cased)
    if stem == "no" and after[:1].isdigit():
        return False
    if _may_continue(stem) and not closed:
        if len(stem) > 1 and cased:
            return after[:1].isupper() and ("." not in stem or stem.endswith(".m") or _opens(after))
        return _opens(after) and (after[0].isupper() or not cased)
    if bare.endswith(("..", "…")) and not closed:
        return (after[:1].isupper() and after.split("'")[0] != "I") or after != following[0]
    if closed and after == following[0]:
        return not (cased and after[:1].islower()) and not _is_speech_tag(bare, following, cased)
    return True


def _is_speech_tag(quoted: str, following: list[str], cased: bool) -> bool:
    """Whether the words after a quotation say who spoke it, as in `"Stop!" Tom cried.`"""
    if cased and quoted.endswith(".") and not quoted.endswith(".."):
        return False
    is_named = not (following[0][0].isupper() and _opens(following[0]))
    for word in following:
        verb = word.rstrip(".,;")
        if _SPEECH.fullmatch(verb) or (is_named and _MANNER.fullmatch(verb)):
            return True
        if not word[-1].isalpha() and not _LEADING.fullmatch(_stem(word)):
            break
    return False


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


def _attach_marks(sentences: list[str]) -> list[str]:
    """Join what has no word, such as a `* * *` between scenes, to the sentence before it."""
    groups: list[list[str]] = []
    seen_word = False
    for sentence in sentences:
        is_word = _is_word(sentence)
        if not groups or (is_word and seen_word):
            groups.append([])
        groups[-1].append(sentence)
        seen_word = seen_word or is_word
    return [" ".join(group) for group in groups]
