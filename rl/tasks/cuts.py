"""Training stories that a model has no room for: they are learned in windows, or else cut."""

import random
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from basics.terminal import warn
from rl.config import Config
from stories.story import Story
from stories.windows import windows

MEASURED = 200
"""Tokenising a large corpus takes hours, so the share is estimated from this many stories."""


Fitting = Callable[[Story], int]
"""Tells how many of a story's first sentences the model has room for."""


def fitted(stories: list[Any], fitting: Fitting, config: Config) -> list[Any]:
    """The stories, with those that may be too long divided into windows that fit."""
    if config.long_stories == "cut" or not (found := _measure(stories, fitting)):
        return stories
    return [piece for story in stories for piece in windows(story, found[1])]


def warn_of_cuts(stories: Sequence[Story], fitting: Fitting) -> None:
    if found := _measure(stories, fitting):
        warn(
            f"About {max(found[0], 0.01):.0%} of the training text is cut, because the model has "
            f"no room for it. With window={found[1]}, long stories are learned in parts."
        )


def _measure(stories: Sequence[Story], fitting: Fitting) -> tuple[float, int] | None:
    """The share of the text that does not fit, if any, and the words of a window that does."""
    stories = [story for story in stories if isinstance(story, Story)]
    sizes = [sum(map(len, story.sentences)) for story in stories]
    weights = Counter(dict(enumerate(sizes)))
    if len(stories) > MEASURED:
        weights = Counter(random.Random(0).choices(range(len(stories)), sizes, k=MEASURED))
    kept = {at: stories[at].sentences[: fitting(stories[at])] for at in weights}
    lost = {at: 1 - sum(map(len, kept[at])) / sizes[at] for at in weights if sizes[at]}
    if not (cut := [at for at, share in lost.items() if share]):
        return None
    share = sum(lost[at] * weights[at] for at in cut) / weights.total()
    # The stories that need most tokens for their words decide the size, but not the very worst.
    room = sorted(len(" ".join(kept[at]).split()) for at in cut)[len(cut) // 10]
    return share, max(10, room * 8 // 100 * 10)
