"""What a story earns for each event: it is told, in its place, and in the story's own words."""

from difflib import SequenceMatcher

from stories.metrics.intervals import ngrams
from stories.metrics.prose import is_told_as_past
from stories.outline import action, is_flashback
from stories.story import Story
from stories.words import content_roots, roots

MISPLACED = 0.5
"""What is left for an event that is out of order, has no passage, or is no true flashback."""
NEW_ENOUGH = 1.5
"""For each content word of the outline, a story must add this many, or it is only a summary."""
OWN_ENOUGH = 0.8
"""The share of a passage's runs of four words that must be new. If all had to be, a model would
be paid to twist an event's plain words, and would often tell another event."""


def earnings(story: Story) -> list[float]:
    """From 0 to 1 for each event of a story that has been aligned."""
    outline, passages = story.outline or [], story.passages
    given = " ".join(map(action, outline))
    said, words, own = set(ngrams(roots(given), 4)), content_roots(given), {}
    fullness = min(1, len(content_roots(story.text) - words) / (NEW_ENOUGH * len(words) or 1))
    for number, passage in passages.items():
        # A run of four words counts only the first time that the outline or the story has it.
        runs = ngrams(roots(passage), 4)
        new = len(set(runs) - said) / len(runs) if runs else 1
        own[number] = fullness * min(1, new / OWN_ENOUGH)
        said.update(runs)
    numbers = list(passages)
    blocks = SequenceMatcher(None, numbers, sorted(numbers)).get_matching_blocks()
    in_order = {number for at, _, size in blocks for number in numbers[at : at + size]}

    def earned(number: int, event: str, delivered: float) -> float:
        is_placed = number in in_order and (
            not is_flashback(event) or is_told_as_past(passages[number])
        )
        wording = own.get(number, min(own.values(), default=0))
        return delivered * wording * (1 if is_placed else MISPLACED)

    return list(map(earned, range(1, len(outline) + 1), outline, story.delivered or ()))
