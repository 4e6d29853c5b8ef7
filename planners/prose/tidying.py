"""The story in a chat model's reply, without its remarks, headings, list marks and loose end."""

import re

from stories.outline import LIST_MARK
from stories.readers.normalisation import normalise
from stories.sentences import paragraphs

_THOUGHT = re.compile(r"<think>.*?(?:</think>|$)|```.*?(?:\n|$)", re.DOTALL)
_PART = r"(?:event|scene|chapter|part|paragraph|passage|section|act)"
_LABEL = re.compile(
    rf"\(?(?:{_PART} \w+(?: \([^()]*\))?|flashback(?: to [^:.]{{1,40}})?"
    r"|present(?: day)?|story)\)?(?:[:.)]| [-–—])(?: |$)",
    re.IGNORECASE,
)
_OPENING_REMARK = re.compile(
    r"(?:sure|certainly|of course|okay|absolutely|great)\W*$"
    r"|(?:\w+\W+){0,4}?(?:here(?:'s| is| are)|i(?:'d| would|'ll| will| can) "
    r"(?:be|write|tell|try))\b.{0,80}\b(?:story|tale|event|passage|scene|flashback|version|continuation|help)\b",
    re.IGNORECASE,
)
_REMARK = re.compile(
    rf"[^\w\"']*(?:title:|outline:|note:|word count|\d+ words\W*$|the end\W*$"
    rf"|end of (?:the )?(?:story|flashback|{_PART})"
    r"|to be continued|i hope (?:you (?:enjoy|like)|this (?:story|meets|helps))|let me know"
    r"|(?:would|do) you (?:like|want) me to|as an ai\b|i(?:'m| am) sorry, but i can)"
    rf"|[^\"]*\b(?:event \d|(?:the|this|your) outline(?! of))\b",
    re.IGNORECASE,
)
_FINISHED = re.compile(r"""[.!?…]["')\]]*$|[-–—]"$""")


def story_text(reply: str) -> list[list[str]]:
    """The whole sentences of each paragraph."""
    lines = map(_prose, normalise(_THOUGHT.sub("", reply)).splitlines())
    found = paragraphs("\n\n".join(lines))
    while found and _OPENING_REMARK.match(found[0][0]):
        found = list(filter(None, [found[0][1:], *found[1:]]))
    kept = ([each for each in own if not _REMARK.match(each)] for own in found)
    return list(filter(None, map(_without_loose_end, kept)))


def _prose(line: str) -> str:
    if re.match(r"\s*(?:#|\||[^\w\"]*$|\*\*[^*]*\*\*\W*$)", line):
        return ""
    line = re.sub(r"^\s*(?:> )?", "", line)
    line = line[mark.end() :] if (mark := LIST_MARK.match(line)) else line
    line = re.sub(r"\*+|(?<!\w)_+|_+(?!\w)", "", line).strip()
    while label := _LABEL.match(line):
        line = line[label.end() :]
    return line


def _without_loose_end(sentences: list[str]) -> list[str]:
    """A heading has no stop either, so this removes it too."""
    while sentences and not _is_finished(sentences):
        sentences = sentences[:-1]
    return sentences


def _is_finished(sentences: list[str]) -> bool:
    is_closed = sum(sentence.count('"') for sentence in sentences) % 2 == 0
    return (
        is_closed and bool(_FINISHED.search(sentences[-1])) and any(map(str.isalpha, sentences[-1]))
    )
