"""Give one spelling to text that was typed, saved or tokenised in different ways."""

import re
import unicodedata

from stories.story import squeeze

_QUOTES = str.maketrans("‘’‚‛“”„‟", "''''\"\"\"\"")
# Terminal colours, control characters but white space, soft hyphens, and marks of no width.
_INVISIBLE = re.compile(
    r"\x1b\[[0-9;]{0,20}m|"
    "[\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\ufeff]"
)
_SURROGATE = re.compile("[\ud800-\udfff]")

_CLITIC = r"(?:s|t|m|d|re|ve|ll)\b"
_TOKENISED = re.compile(
    r"(?:^|\W )<newline>|(?<!`)`` |\[ [A-Z]{2,4} \]"
    rf"|\w(?: n't\b| '{_CLITIC} | ’ {_CLITIC}| \.\s*$)"
)
_DETOKENISE = [
    (re.compile(pattern, re.IGNORECASE), replacement)
    for pattern, replacement in (
        (r"& ?(?:amp ?; ?)?nbsp ?; ?", ""),
        (r"& ?amp ?;", "&"),
        (r"& ?lt ?;", "<"),
        (r"& ?gt ?;", ">"),
        (rf"(?<=\w) ['’] ?(?={_CLITIC})", "'"),
        (r"(?<=\w) (?=n['’]t\b)", ""),
        (r"\b(gon|wan) na\b", r"\1na"),
        (r"\bgot ta\b", "gotta"),
        (r"`` ?|“ ", '"'),
        (r" ?''(?!')| ”", '"'),
        (r"[`‘] ", "'"),
        (r" ['’](?= |$)", "'"),
        (r" (?=[,;:!?%)\]}]|\.(?!\w))", ""),
        (r"(?<=[(\[{]) |(?<=[$£€#]) (?=\d)", ""),
        (r"(?<=http:) |(?<=https:) ", ""),
    )
]


def normalise(text: str) -> str:
    """The text in NFC, with straight quotes and nothing invisible. Line breaks are kept."""
    text = _INVISIBLE.sub("", text)
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _SURROGATE.sub("\ufffd", text).translate(_QUOTES))


def clean(text: str) -> str:
    """Normalised text on one line."""
    return squeeze(normalise(text))


def is_tokenised(text: str) -> bool:
    """Whether the text has marks that only a Penn Treebank tokeniser leaves, such as `did n't`."""
    return bool(_TOKENISED.search(text))


def detokenise(text: str) -> str:
    """Undo the tokenisation of WritingPrompts and Plan-and-Write, keeping line breaks."""
    lines = text.replace("<newline>", "\n").split("\n")
    text = "\n".join(map(squeeze, lines))
    for pattern, replacement in _DETOKENISE:
        text = pattern.sub(replacement, text)
    return text
