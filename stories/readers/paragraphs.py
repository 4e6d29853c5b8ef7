"""Which of a story's line breaks start a paragraph."""

import re
from collections.abc import Sequence
from itertools import accumulate, pairwise

from stories.sentences import ends_sentence

_MOSTLY = 0.7


def with_blank_lines(text: str) -> str:
    """The text with a blank line before each paragraph, where it has only a line break.

    Lines are paragraphs if most of them end a sentence. If they are wrapped, an indent starts one.
    """
    lines = text.strip().splitlines() or [""]
    joints = [(a, b) for a, b in pairwise(lines) if a.strip() and b.strip()]
    are_paragraphs = sum(ends_sentence(a) for a, _ in joints) >= _MOSTLY * len(joints)
    margin = min((_indent(b) for _, b in joints), default=0)
    parted = [
        "\n" * (ends_sentence(a) and (are_paragraphs or _indent(b) > margin)) + b
        for a, b in pairwise(lines)
    ]
    return "\n".join([lines[0], *parted])


def in_paragraphs(sentences: Sequence[str], text: str) -> str | None:
    """The sentences, with a blank line wherever the text that they come from has one.

    There is nothing if it has none, or if it only lists a sentence on each line.
    """
    blocks = [size for block in re.split(r"\n\s*\n", text) if (size := _size(block))]
    sizes = list(map(_size, sentences))
    if sum(blocks) != sum(sizes):
        return None
    breaks = set(accumulate(blocks))
    ends = [end in breaks for end in accumulate(sizes[:-1])]
    if not any(ends) or (all(ends) and not any(each[0] in "\"'" for each in sentences)):
        return None
    gaps = ["\n\n" if is_end else " " for is_end in ends] + [""]
    return "".join(sentence + gap for sentence, gap in zip(sentences, gaps, strict=True))


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())


def _size(text: str) -> int:
    return sum(map(len, text.split()))
