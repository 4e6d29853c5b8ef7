"""Fit the critic's weights: to people's ratings, and to prefer real stories to damaged ones."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from basics.batches import batches
from basics.seeds import derive
from basics.terminal import progress
from planners.critic.features import features
from planners.critic.model import STORIES_AT_ONCE, first_rated, sentence_scores
from planners.critic.reader import Reader
from planners.critic.weights import CriticWeights
from stories.metrics.intervals import mean
from stories.story import Story, heading

FOLDS = 5
FEW_RATINGS = 600
"""Beyond this many, the ratings are trusted more and the weights are held back less."""
SAMPLE = "sample"
"""The kind of pair whose worse story a weak model wrote. It is the hardest to tell."""


class Rated(NamedTuple):
    story: Story
    rating: float


class Penalties(NamedTuple):
    """The weight of each term of the fit, beside that of the ratings. Chosen on held-out folds."""

    tricks: float = 1.5
    samples: float = 0.5
    ties: float = 1.3
    features: float = 0.05
    probe: float = 1.0


PENALTIES = Penalties()


@dataclass
class Evidence:
    """What a critic is fitted to. Each set of ratings may have a scale of its own."""

    ratings: Mapping[str, Sequence[Rated]]
    pairs: Mapping[str, Sequence[tuple[Story, Story]]]
    """By kind, a better story and a worse one."""
    ties: Sequence[tuple[Story, Story]] = ()
    """Stories that are equally good, such as one told with a flashback and without."""
    real: Sequence[Story] = field(default_factory=list)

    def stories(self) -> list[Story]:
        rated = [each.story for own in self.ratings.values() for each in own]
        paired = [story for own in (*self.pairs.values(), self.ties) for p in own for story in p]
        return [*rated, *paired, *self.real]


@dataclass
class FeatureTable:
    """The features of each story's rated sentences, read once for any number of fits."""

    reader: str
    names: list[str] = field(default_factory=list)
    rows: dict[tuple[str, ...], Tensor] = field(default_factory=dict)

    def add(self, reader: Reader, stories: Sequence[Story]) -> None:
        unread = {_key(story): story for story in stories if _key(story) not in self.rows}
        ordered = [unread[key] for key in sorted(unread)]  # Twins become neighbours.
        with progress(len(ordered)) as show:
            for number, batch in enumerate(batches(ordered, STORIES_AT_ONCE)):
                for story, readings in zip(batch, reader.read(batch), strict=True):
                    self.names, values = features(story.sentences, readings)
                    self.rows[_key(story)] = values[first_rated(story) :]
                done = number * STORIES_AT_ONCE + len(batch)
                show(done, f"read {done:,}/{len(ordered):,}")

    def scores(self, weights: CriticWeights, stories: Sequence[Story]) -> np.ndarray:
        vector = torch.tensor([*weights.features.values(), *weights.probe])
        rows = (self.rows[_key(story)] for story in stories)
        return np.array([sentence_scores(own @ vector + weights.bias).mean() for own in rows])


def fit(table: FeatureTable, evidence: Evidence, penalties: Penalties = PENALTIES) -> CriticWeights:
    places = {key: n for n, key in enumerate(dict.fromkeys(map(_key, evidence.stories())))}
    values = torch.cat([table.rows[key] for key in places])
    counts = torch.tensor([len(table.rows[key]) for key in places])
    centre, spread = values.mean(0), values.std(0).clamp(min=1e-6)
    standard, named = (values - centre) / spread, len(table.names)

    def numbers(stories: Sequence[Story]) -> Tensor:
        return torch.tensor([places[_key(story)] for story in stories], dtype=torch.long)

    rated = [
        (numbers([r.story for r in own]), torch.tensor([float(r.rating) for r in own]))
        for own in evidence.ratings.values()
    ]
    pairs = {k: numbers([s for p in own for s in p]) for k, own in evidence.pairs.items() if own}
    ties = numbers([story for pair in evidence.ties for story in pair])
    doubt = min(1, FEW_RATINGS / sum(map(len, evidence.ratings.values())))
    vector, bias = torch.zeros(len(centre), requires_grad=True), torch.zeros(1, requires_grad=True)
    optimizer = torch.optim.LBFGS([vector, bias], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        by_sentence = sentence_scores(standard @ vector + bias)
        scores = torch.segment_reduce(by_sentence, "mean", lengths=counts)
        errors = [_rating_errors(scores[own], ratings) for own, ratings in rated]
        lost = {k: functional.softplus(-2 * _gaps(scores[own])).mean() for k, own in pairs.items()}
        total = torch.cat(errors).mean() + penalties.samples * lost.pop(SAMPLE, 0)
        total += penalties.tricks * sum(lost.values()) / max(len(lost), 1)
        total += penalties.ties * _gaps(scores[ties]).square().sum() / max(len(ties) / 2, 1)
        total += doubt * penalties.features * vector[:named].square().sum()
        total += doubt * penalties.probe * vector[named:].square().sum()
        total += 0.01 * bias.square().sum()
        optimizer.zero_grad()
        total.backward()
        return total.detach()

    optimizer.step(loss)
    raw = (vector / spread).detach()
    rounded = [float(f"{value:.5g}") for value in raw.tolist()]
    weights = CriticWeights(
        reader=table.reader,
        bias=round(float(bias.detach() - torch.tensor(rounded) @ centre), 5),
        features=dict(zip(table.names, rounded, strict=False)),
        probe=rounded[named:],
        real=mean([0.0]).figure(),
    )
    return weights.model_copy(update={"real": mean(table.scores(weights, evidence.real)).figure()})


def cross_validate(
    table: FeatureTable, evidence: Evidence, penalties: Penalties = PENALTIES
) -> dict[str, float]:
    """With weights fitted on the other folds: each set of ratings' r, and each kind's wins."""

    def fold_of(story: Story) -> int:  # Stories for one input share a fold.
        return derive(0, story.sentences[0]) % FOLDS

    found: dict[str, list[tuple[float, float]]] = {}
    for fold in range(FOLDS):

        def part(held: bool, fold: int = fold) -> Evidence:
            def kept(items: Sequence) -> list:
                return [item for item in items if (fold_of(item[0]) == fold) == held]

            ratings = {name: kept(own) for name, own in evidence.ratings.items()}
            pairs = {name: kept(own) for name, own in evidence.pairs.items()}
            return Evidence(ratings, pairs, kept(evidence.ties), evidence.real)

        weights, held = fit(table, part(False), penalties), part(True)
        for name, own in held.ratings.items():
            scores = table.scores(weights, [each.story for each in own])
            found.setdefault(name, []).extend(zip(scores, (r.rating for r in own), strict=True))
        for name, twins in held.pairs.items():
            both = table.scores(weights, [story for pair in twins for story in pair])
            found.setdefault(name, []).extend(zip(both[::2], both[1::2], strict=True))
    columns = {name: np.array(own).T for name, own in found.items() if own}
    return {
        name: float(np.corrcoef(a, b)[0, 1] if name in evidence.ratings else np.mean(a > b))
        for name, (a, b) in columns.items()
    }


def _rating_errors(scores: Tensor, ratings: Tensor) -> Tensor:
    wanted = (ratings - ratings.mean()) / ratings.std(correction=0).clamp(min=1e-9)
    return (scores - scores.mean() - wanted).square()


def _gaps(paired: Tensor) -> Tensor:
    return paired[::2] - paired[1::2]


def _key(story: Story) -> tuple[str, ...]:
    return heading(story), *story.sentences
