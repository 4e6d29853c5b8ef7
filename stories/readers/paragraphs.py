"""Which of a story's line breaks start a paragraph."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from stories.sentences import ends_sentence

_MOSTLY, _WIDEST_WRAP = 0.7, 100
_SPEECH = re.compile('^["\']|[,:] "')


def with_blank_lines(text: str) -> str:
    """The text with a blank line before each paragraph, where it has only a line break.

    Lines are paragraphs if most of them end a sentence. If they are wrapped, an indent starts one.
    """
    lines = text.strip().splitlines() or [""]
    joints = [(a, b) for a, b in pairwise(lines) if a.strip() and b.strip()]
    are_paragraphs = sum(_may_end(a) for a, _ in joints) >= _MOSTLY * len(joints)
    has_blank_lines = len(joints) < len(lines) - 1
    are_paragraphs &= (
        not has_blank_lines or max(map(len, lines)) > _WIDEST_WRAP or _has_speech(lines)
    )
    margin = min((_indent(b) for _, b in joints), default=0)
    parted = [
        "\n" * (_may_end(a) and (are_paragraphs or _indent(b) > margin)) + b
        for a, b in pairwise(lines)
    ]
    return "\n".join([lines[0], *parted])


def in_paragraphs(sentences: Sequence[str], text: str) -> str | None:
    """The sentences, with a blank line wherever the text that they come from has one.

    There is nothing if it has none, or if it only lists a sentence on each line with no dialogue.
    """
    blocks = [size for block in re.split(r"\n\s*\n", text) if (size := _size(block))]
    sizes = list(map(_size, sentences))
    if sum(blocks) != sum(sizes):
        return None
    breaks = set(accumulate(blocks))
    ends = [end in breaks for end in accumulate(sizes[:-1])]
    if not any(ends) or (all(ends) and not _has_speech(sentences)):
        return None
    gaps = ["\n\n" if is_end else " " for is_end in ends] + [""]
    return "".join(sentence + gap for sentence, gap in zip(sentences, gaps, strict=True))


def _has_speech(texts: Sequence[str]) -> bool:
    return any(map(_SPEECH.search, texts))


def _may_end(line: str) -> bool:
    return ends_sentence(line) or line.rstrip().endswith((":", '"'))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _size(text: str) -> int:
    return sum(map(len, text.split()))
