"""Telling the user how much of the training text a model has no room for."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from basics.terminal import warn
from stories.story import Story

MEASURED = 200
"""Tokenising a large corpus takes hours, so the share is estimated from this many stories."""


def warn_of_cuts(stories: Sequence[Story], fitting: Callable[[Story], int]) -> None:
    """`fitting` tells how many of a story's first sentences the model has room for."""
    sizes = [sum(map(len, story.sentences)) for story in stories]
    weights = Counter(dict(enumerate(sizes)))
    if len(stories) > MEASURED:
        weights = Counter(random.Random(0).choices(range(len(stories)), sizes, k=MEASURED))
    kept = {at: stories[at].sentences[: fitting(stories[at])] for at in weights}
    lost = {at: 1 - sum(map(len, kept[at])) / sizes[at] for at in weights if sizes[at]}
    if not (cut := [at for at, share in lost.items() if share]):
        return
    share = sum(lost[at] * weights[at] for at in cut) / weights.total()
    # The stories that need most tokens for their words decide the size, but not the very worst.
    room = sorted(len(" ".join(kept[at]).split()) for at in cut)[len(cut) // 10]
    warn(
        f"About {max(share, 0.01):.0%} of the training text is cut, because the model has no room "
        f"for it. With window={max(10, room * 8 // 100 * 10)}, long stories are learned in parts."
    )
