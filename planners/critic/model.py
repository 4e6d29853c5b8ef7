"""The critic itself, which turns each sentence's features into its score."""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from basics.batches import batches
from basics.errors import UserError
from basics.terminal import progress
from planners.critic.features import features
from planners.critic.reader import Reader
from planners.critic.weights import CriticWeights
from planners.models.backbones import find_device
from stories.story import Story, heading

STORIES_AT_ONCE = 32
BEST, WORST = 2.0, -6.0
"""A sentence's score approaches the first, and is cut off at the second."""


class Rating(NamedTuple):
    critic: float
    """The mean score of the sentences, without an opening. Higher is better."""
    sentences: list[float]


def sentence_scores(evidence: Tensor) -> Tensor:
    """The curve flattens at the top, so a brilliant sentence cannot make up for a senseless one."""
    return (BEST - functional.softplus(-evidence)).clamp(min=WORST)


def first_rated(story: Story) -> int:
    """A story without a title or a prompt was written from its opening, which earns it nothing."""
    return int(len(story.sentences) > 1 and not heading(story))


class Critic:
    def __init__(self, weights: CriticWeights, device: torch.device) -> None:
        self.weights, self.reader = weights, Reader(weights.reader, device)

    def rate(self, stories: Sequence[Story]) -> list[Rating]:
        return [each for batch in batches(stories, STORIES_AT_ONCE) for each in self._rate(batch)]

    def rate_with_progress(self, stories: Sequence[Story]) -> list[Rating]:
        ratings: list[Rating] = []
        with progress(len(stories)) as show:
            for batch in batches(stories, STORIES_AT_ONCE):
                ratings += self._rate(batch)
                show(len(ratings), f"rated {len(ratings):,}/{len(stories):,}")
        return ratings

    def _rate(self, stories: Sequence[Story]) -> Iterator[Rating]:
        weights = self.weights
        vector = torch.tensor([*weights.features.values(), *weights.probe])
        for story, readings in zip(stories, self.reader.read(stories), strict=True):
            names, values = features(story.sentences, readings)
            if names != list(weights.features) or values.shape[1] != len(vector):
                raise UserError(f"The critic's weights do not suit {weights.reader}. Fit it again.")
            scores = sentence_scores(values @ vector + weights.bias).tolist()
            yield Rating(fmean(scores[first_rated(story) :]), scores)


@lru_cache(maxsize=2)
def load_critic(name: str | Path | None = None, device: str = "auto") -> Critic:
    return Critic(CriticWeights.read(name), find_device(device))
