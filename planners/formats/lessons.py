"""The conversations from which a chat model learns to write a real story from its outline."""

import random
import re

from planners.formats.briefs import Brief, Cue, Turn, for_outline, for_passage, for_story, numbered
from stories.outline import flashbacks_of
from stories.prompt import Prompt
from stories.story import Message

PLANNING = 0.1
"""The share of lessons in which the outline itself is asked for."""
UNTITLED = 0.4
LONG_PASSAGE = 55
"""From this many words on, a passage may be taught in two pieces, as long ones are written."""


def lesson(prompt: Prompt, chance: random.Random, one_pass_share: float) -> list[Message]:
    """One of the three things that a writer is asked for, with the real answer."""
    story = prompt.story
    assert story and story.outline and prompt.words
    brief, draw = Brief.of(prompt, prompt.words), chance.random()
    if draw < PLANNING and prompt.text:
        asked = for_outline(brief, len(story.outline), flashbacks_of(story.outline))
        return _answered(asked, numbered(story.outline))
    if chance.random() < UNTITLED:
        brief = Brief.of(prompt.model_copy(update={"text": ""}), prompt.words)
    if draw < PLANNING + one_pass_share or len(story.passages) < len(story.outline):
        return _answered(for_story(brief), story.text)
    turns: list[Turn] = [
        (Cue(number - 1, len(piece.split()), goes_on=bool(at)), piece)
        for number, passage in story.passages.items()
        for at, piece in enumerate(_pieces(passage, chance))
    ]
    cue, last = turns.pop()
    return _answered(for_passage(brief, turns, cue._replace(ends=True)), last)


def _pieces(passage: str, chance: random.Random) -> list[str]:
    breaks = list(re.finditer(r"\s*\n\s*", passage))
    if not breaks or len(passage.split()) < LONG_PASSAGE * (1 + chance.random()):
        return [passage]
    middle = min(breaks, key=lambda each: abs(2 * each.start() - len(passage)))
    return _pieces(passage[: middle.start()], chance) + _pieces(passage[middle.end() :], chance)


def _answered(asked: list[Message], answer: str) -> list[Message]:
    return [*asked, {"role": "assistant", "content": answer}]
