"""The bundled rewards. Each gives, for each sample, a number or one for each sentence."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean
from typing import Any

from torch import Tensor

from basics.settings import validate
from planners.critic.model import load_critic
from planners.graphplan.pipeline import GraphPlan
from rl.algorithms.advantages import assign_credit
from rl.config import Config
from rl.rewards.batch import RewardBatch
from rl.rewards.prose import clean, outline, sense, transport
from stories.annotation import Annotator, order_of
from stories.judge import Judge, JudgeSettings, asked_with
from stories.metrics.intervals import ngrams
from stories.outline import action
from stories.story import Story, obeys
from stories.words import verbs_used, words

Function = Callable[[RewardBatch], Any]
LENGTH_TOLERANCE = 0.1


def critic(config: Config) -> Function:
    model = load_critic(config.critic, config.device)
    return lambda batch: [rating.sentences for rating in model.rate(batch.stories)]


def judge(config: Config, **options: Any) -> Function:
    model = Judge(validate(JudgeSettings, options, "The judge's "))

    async def scores(batch: RewardBatch) -> list[float | None]:
        asked = list(map(asked_with, batch.stories))
        return await model.scores(asked, [story.text for story in batch.stories])

    return scores


def order(batch: RewardBatch) -> list[Sequence[float]]:
    """1 for each sentence that stands to the one before it as was asked."""
    found = order_of(story.sentences for story in batch.stories)
    return [[1, *map(obeys, s.order, f)] for s, f in zip(batch.sketches, found, strict=True)]


def faithful(batch: RewardBatch) -> list[list[bool]]:
    """0 for each sentence that leaves out its planned verb, and 1 for the others."""
    return [
        [
            all(verbs_used([event.verb if event else ""], [sentence]))
            for event, sentence in zip(sketch.events, story.sentences, strict=True)
        ]
        for sketch, story in zip(batch.sketches, batch.stories, strict=True)
    ]


def length(batch: RewardBatch) -> list[float]:
    """0 at about the right length, and -0.6 at half or at double."""
    firsts = batch.mask.int().argmax(1).tolist()
    ratios = (
        length_ratio(story, None if story.words else batch.gold[at], first)
        for at, (story, first) in enumerate(zip(batch.stories, firsts, strict=True))
    )
    return list(map(length_reward, ratios))


def length_reward(ratio: float) -> float:
    return min(0, LENGTH_TOLERANCE - abs(math.log(ratio)))


def length_ratio(story: Story, real: Story | None, first: int) -> float:
    """Against the words that were asked for, or else the real story's words in a sentence."""
    if story.words or not real:
        return (len(story.text.split()) or 1) / (story.words or 1)
    return sentence_words(story, first) / sentence_words(real, first)


def sentence_words(story: Story, first: int) -> float:
    return max(1, fmean(len(sentence.split()) for sentence in story.sentences[first:]))


def diversity(batch: RewardBatch) -> list[list[float]]:
    """The share of each sentence's word pairs that no other sample of the same input has."""
    pairs = [[set(ngrams(words(s), 2)) for s in story.sentences] for story in batch.stories]
    rewards = []
    for number, own in enumerate(pairs):
        start = number - number % batch.group_size
        rivals = (pairs[n] for n in range(start, start + batch.group_size) if n != number)
        taken = {pair for rival in rivals for sentence in rival for pair in sentence}
        rewards.append([len(sentence - taken) / max(len(sentence), 1) for sentence in own])
    return rewards


def graph(config: Config) -> Function:
    """GraphPlan's eq. 3 for each event."""
    score = partial(GraphPlan.open(str(config.graph)).event_graphs.score_sketch, decay=config.decay)

    def rewards(batch: RewardBatch) -> list[list[float]]:
        sketches = batch.sketches
        if config.format == "chat":  # An outline's events are parsed as sentences are.
            outlines = [Story(sentences=[*map(action, s.outline or ())]) for s in batch.stories]
            sketches = [each.sketch for each in Annotator()(outlines)]
        return [scores for scores, _ in map(score, batch.inputs, sketches)]

    return rewards


def likelihood(config: Config) -> Function:
    """BPOT's own reward: how likely the real story is, given the sketch."""

    def rewards(batch: RewardBatch) -> Tensor:
        plans = batch.plans if config.reward == "ot" else None
        return assign_credit(config.reward, -batch.sentence_losses, plans, batch.mask)

    return rewards


PLAIN: dict[str, Function] = {
    f.__name__: f for f in (outline, transport, clean, order, faithful, length, diversity)
}
MADE: dict[str, Callable[..., Function]] = {
    f.__name__: f for f in (sense, critic, judge, graph, likelihood)
}
"""These make a reward from the run's settings and the entry's options."""
