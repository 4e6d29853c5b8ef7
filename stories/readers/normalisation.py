"""Give one spelling to text that was typed, saved or tokenised in different ways."""

import re
import unicodedata
from collections.abc import Sequence

from stories.story import squeeze

_QUOTES = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"")
# Terminal colours, control characters but white space, soft hyphens, and marks of no width.
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]{0,20}m|"
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")

_CLITIC = r"(?:s|t|m|d|re|ve|ll)\b"
_SIGNS = (" .", " ,", " !", " ?", " '", " ’", " n't", "`` ", "[ ", "<newline>")
_TOKENISED = re.compile(
    r"(?:^|\W )<newline>|(?<!`)`` |\[ [A-Z]{2,4} \]"
    rf"|[\w\]](?: n't\b| '{_CLITIC} | ’ {_CLITIC}| \.\s*$)"
)
_DETACHED_STOP = re.compile(r"(?<=[\w\]]) [.,!?](?!\S| \.)")
_ATTACHED_STOP = re.compile(r"(?<=[\w\]])[.,!?](?!\w)")
_DETOKENISE = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"& ?(?:amp ?; ?)?nbsp ?; ?", ""),
        (r"& ?amp ?;", "&"),
        (r"& ?lt ?;", "<"),
        (r"& ?gt ?;", ">"),
        (rf"(?<=[\w\]]) ['’] ?(?={_CLITIC})", "'"),
        (r"(?<=\w) (?=n['’]t\b)", ""),
        (r"\b(gon|wan) na\b", r"\1na"),
        (r"\bgot ta\b", "gotta"),
        (r'(?<!\S)" ([^"\n]+) "(?!\S)', r'"\1"'),
        (r"`` ?|“ ", '"'),
        (r" ?''(?!')| ”", '"'),
        (r"[`‘] ", "'"),
        (r" ['’](?= |$)", "'"),
        (r" (?=[,;:!?%)\]}]|\.(?!\w))", ""),
        (r"(?<=[(\[{]) |(?<=[$£€#]) (?=\d)", ""),
        (r"(?<=http:) |(?<=https:) ", ""),
    )
]

_JOINER = re.compile(r"""([.!?]["']?) ?(?:\*{4,}+|\*{3}(?=\w)|\|++|[#@~_]{2,}+) ?""")
_GLUED = re.compile(r"""[.!?]["']*+(?:[A-Z][a-z]|[AI][ '])""")
# An address is matched only to be passed over.
_GLUED_STOP = re.compile(
    r"(?:https?:|www\.)\S+|(?<=[^\s.][^\W_A-Z]|\w[)\]])(\.|[!?]++)"
    r"(?=(?!Com\b|Net\b)[A-Z][a-z]|[AI][ '])"
)


def visible(text: str) -> str:
    return _INVISIBLE.sub("", text)


def normalise(text: str) -> str:
    """The text in NFC, with straight quotes and nothing invisible. Line breaks are kept."""
    text = visible(text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text).translate(_QUOTES))


def clean(text: str) -> str:
    """Normalised text on one line."""
    return squeeze(normalise(text))


def unglue(text: str) -> str:
    """Part sentences that have a mark such as `****` between them, or no space."""
    text = _JOINER.sub("\\1\n\n", text)
    if not _GLUED.search(text):
        return text
    parts = [_GLUED_STOP.sub(lambda m: m[0] + " " * bool(m[1]), part) for part in text.split('"')]
    for at in range(1, len(parts)):
        if parts[at - 1].endswith((".", "!", "?")) and parts[at][:1].isupper():
            if at % 2:  # This quotation mark opens, so the space goes before it.
                parts[at - 1] += " "
            else:
                parts[at] = " " + parts[at]
    return '"'.join(parts)


def is_tokenised(text: str) -> bool:
    """Whether the text has marks that only a Penn Treebank tokeniser leaves, such as `did n't`."""
    text = text.replace("\xa0", " ")
    if not any(sign in text for sign in _SIGNS):  # Most text is spared the slow patterns.
        return False
    return bool(_TOKENISED.search(text)) or are_tokenised([text])


def are_tokenised(texts: Sequence[str]) -> bool:
    """Whether these texts, taken together, set most of their stops and commas off by a space."""
    text = "\n".join(texts).replace("\xa0", " ")
    detached = len(_DETACHED_STOP.findall(text))
    return detached > 1 and detached > len(_ATTACHED_STOP.findall(text))


def detokenise(text: str) -> str:
    """Undo the tokenisation of WritingPrompts and Plan-and-Write, keeping line breaks."""
    lines = text.replace("<newline>", "\n").split("\n")
    text = "\n".join(map(squeeze, lines))
    for pattern, replacement in _DETOKENISE:
        text = pattern.sub(replacement, text)
    return text
