"""The tokens that text for a language model has around its stories and in place of line breaks."""

import re

from stories.sentences import ends_sentence


def _token(names: str) -> str:
    """As in `<eos>`, `<|eos|>` or `[EOS]`."""
    return rf"(?i:<\|?(?:{names})\|?>)|\[(?:{names.upper()})\]"


_TEXT = _token("(?:start|begin|end)_?of_?(?:text|story)")
_START = _token("s|bos|sos|cls|start|story")
_END = _token("/s|eos|end|/story")
_LINE = re.compile(_token("newline|new_line|nl|lb|br|br ?/"))
_MARKER = re.compile("|".join((_TEXT, _START, _END, _LINE.pattern, _token("/?p|sep|pad"))))

AROUND_TEXT = re.compile(_TEXT)
"""These part two stories wherever they stand."""
AT_LINE_END = re.compile(rf"""(?:^|(?<=[.!?"']))[ \t]{{0,4}}(?:{_END})\s*$""")
AT_LINE_START = re.compile(rf"^\s*(?:{_START})")
"""These two also part sentences, so only their place in a file tells which they do."""


def remove_markers(text: str, filler: str | None = None) -> str:
    """Put a break, or the `filler`, in each one's place.

    A story may speak of `</s>`, so a token counts only if it somewhere stands between sentences.
    """
    if "<" not in text and "[" not in text:
        return text
    found, after_marker, end = set(), 0, len(text.rstrip())
    for token in _MARKER.finditer(text):
        before = text[max(after_marker, token.start() - 40) : token.start()]
        if "|" in token[0] or token.end() == end or not before.strip() or ends_sentence(before):
            found.add(token[0])
            after_marker = token.end()

    def replacement(token: re.Match[str]) -> str:
        if token[0] not in found:
            return token[0]
        return filler or ("\n" if _LINE.fullmatch(token[0]) else "\n\n")

    return _MARKER.sub(replacement, text) if found else text
