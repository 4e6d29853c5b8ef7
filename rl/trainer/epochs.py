"""Which stories, or prompts, make up each step's batch."""

import random
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from basics.seeds import derive
from stories.story import Story

MAX_REPEATS = 10
"""How often one story may come up in an epoch; more would only teach it by heart."""


class Epochs:
    """An endless, seeded stream of shuffled epochs, with flashbacks oversampled."""

    def __init__(self, stories: Sequence[Any], seed: int, flashback_share: float = 0) -> None:
        self.stories, self.seed = stories, seed
        found = {
            n: row for n, row in enumerate(stories) if isinstance(row, Story) and row.flashbacks
        }
        # Made flashbacks are true ones, whereas many that the labeller finds have only the tense.
        made = [index for index, story in found.items() if story.is_made_flashback]
        self.rare = made or list(found)
        wanted = flashback_share / (1 - flashback_share) * (len(stories) - len(found))
        self.extra = max(0, min(round(wanted) - len(found), (MAX_REPEATS - 1) * len(self.rare)))

    def __len__(self) -> int:
        return len(self.stories) + self.extra

    def batch(self, step: int, size: int) -> list[Any]:
        """The stories of a step, counted from 1."""
        places = (divmod(place, len(self)) for place in range((step - 1) * size, step * size))
        return [self.stories[_shuffled(self, epoch)[index]] for epoch, index in places]


@lru_cache(maxsize=2)
def _shuffled(epochs: Epochs, epoch: int) -> list[int]:
    chance = random.Random(derive(epochs.seed, "epoch", epoch))
    repeats, rest = divmod(epochs.extra, len(epochs.rare) or 1)
    order = [*range(len(epochs.stories)), *epochs.rare * repeats, *chance.sample(epochs.rare, rest)]
    chance.shuffle(order)
    return order
