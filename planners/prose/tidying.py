"""The story in a chat model's reply, without its remarks, headings, list marks and loose end."""

import re
from collections.abc import Sequence

from stories.outline import LIST_MARK, action
from stories.readers.normalisation import normalise
from stories.sentences import paragraphs
from stories.story import letters

_THOUGHT = re.compile(r"\A.*</think>|<think>.*|```[^\n]*", re.DOTALL)
_PART = r"(?:event|scene|chapter|part|paragraph|passage|section|act)"
_LABEL = re.compile(
    rf"\(?(?:{_PART} \w+(?: \([^()]*\))?|flashback(?: to [^:.]{{1,40}})?"
    r"|present(?: day)?|story)\)?(?:[:.)]| [-–—])(?: |$)",
    re.IGNORECASE,
)
_WORK = rf"(?:story|tale|flashback|version|attempt|continuation|{_PART})"
_PREAMBLE = re.compile(rf"(?:\w+[,.!] )?here(?:'s| is) [^:\"]{{0,60}}{_WORK}[^:\"]*: ", re.I)
_OPENING_REMARK = re.compile(
    r"(?:sure(?: thing)?|certainly|of course|okay|absolutely)(?:\W*$|\W+(?:i|let's|here)\b)"
    rf"|(?:\w+\W+)?here(?:'s| is| are)\b.{{0,60}}\b{_WORK}\b"
    r"|i(?:'d| would) (?:be \w+|love) to (?:help|write|continue)|i apologi[sz]e for",
    re.IGNORECASE,
)
_CLOSING_REMARK = re.compile(
    r"[^\w\"']*(?:note:|word count|i hope (?:you (?:enjoy|like)|this)|(?:please )?let me know"
    r"|feel free to|shall i continue|(?:would|do) you (?:like|want) (?:me )?to (?:continue|add)"
    rf"|would you like me|this {_WORK} (?:shows|tells|is|follows)|as an ai (?:language|assistant)"
    r"|(?:i(?:'m| am) sorry, but )?i (?:can't|cannot) (?:help with|assist|create|write|fulfil))",
    re.IGNORECASE,
)
_REMARK = re.compile(
    r"[^\w\"']*(?:title:|outline:|\d+ words\W*$|the end\W*$|to be continued"
    rf"|end of (?:the )?{_WORK})|[^\"]*\b(?:event \d|(?:follow\w*|based on|per) \w+ outline)",
    re.IGNORECASE,
)
_FINISHED = re.compile(r"""[.!?…。！？]["')\]»」]*$|[-–—]"$""")
_QUOTE = re.compile(r'(?<!\d)"|"(?=\w)')


def story_text(reply: str, events: Sequence[str] = ()) -> list[list[str]]:
    """The whole sentences of each paragraph. A heading may be one of the `events`."""
    text = re.sub(r"(?<=[\w,;]) *\n(?=[a-z])", " ", normalise(_THOUGHT.sub("", reply))).strip()
    text = text[preamble.end() :] if (preamble := _PREAMBLE.match(text)) else text
    headings = {letters(action(event)) for event in events}
    lines = list(filter(None, (_prose(line, headings) for line in text.splitlines())))
    found = paragraphs("\n\n".join(lines))
    while found and _OPENING_REMARK.match(found[0][0]):
        found = list(filter(None, [found[0][1:], *found[1:]]))
    kept: list[list[str]] = []
    for paragraph in reversed(found):
        end = next((at for at, each in enumerate(paragraph) if _CLOSING_REMARK.match(each)), None)
        own = [each for each in paragraph[:end] if not _REMARK.match(each)]
        while own and not is_finished(own, kept[0][0] if kept else ""):
            own.pop()  # A heading has no stop either, so this removes it too.
        kept = [own, *kept] if own else kept
    return kept


def is_finished(paragraph: Sequence[str], following: str = "") -> bool:
    """A speech or a colon may run on into the `following` paragraph."""
    last = paragraph[-1]
    is_closed = len(_QUOTE.findall(" ".join(paragraph))) % 2 == 0 or following.startswith('"')
    has_end = _FINISHED.search(last) or (following and last.endswith(":") and last.count(" "))
    return is_closed and bool(has_end) and any(map(str.isalpha, last))


def _prose(line: str, headings: set[str]) -> str:
    if re.match(r'\s*(?:#|\||[^\w"]*$|\*\*[^*]*\*\*\W*$)', line):
        return ""
    line = whole = re.sub(r"^\s*(?:> )?|\*+(?!\s)|(?<=\S)\*+|(?<!\w)_+|_+(?!\w)", "", line).strip()
    line = line[mark.end() :] if (mark := LIST_MARK.match(line)) else line
    while label := _LABEL.match(line):
        line = line[label.end() :]
    return "" if line != whole and letters(line) in headings else line
