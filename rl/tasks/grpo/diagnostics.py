"""What a user is shown of GRPO's groups: metrics, logged samples, and the validation."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

from torch import Tensor

from rl.algorithms.advantages import masked_mean
from rl.rewards.builtin import sentence_words
from rl.rewards.rewards import MAIN, Rewards
from rl.tasks.bpot.rollouts import event_metrics
from rl.tasks.grpo.policies import SKETCH, Sample
from rl.tasks.grpo.rollouts import Group
from rl.trainer.validation import FAITHFUL_ENOUGH, Validation
from stories.metrics.intervals import ngrams
from stories.metrics.text import verbs_used

LONG_ENOUGH, VARIED_ENOUGH = 0.85, 0.9
"""The shares of the real stories' sentence length and Distinct-3 that a best model must keep."""


def rewards_of(groups: Sequence[Group]) -> Rewards:
    return Rewards.concat([group.rewards for group in groups if group.rewards])


def rollout_metrics(step: int, groups: Sequence[Group]) -> dict[str, float]:
    samples = [(sample.story, group.prompt.first) for group in groups for sample in group.samples]
    # A reward that is the same throughout each group teaches nothing.
    spreads = {
        f"reward_spread/{name}": values.view(len(groups), -1).std(1).mean().item()
        for name, values in rewards_of(groups).means().items()
    }
    planned = [
        event
        for group in groups
        for sample in group.samples
        for event in sample.sketch.events[group.prompt.first :]
        if SKETCH in sample.outputs
    ]
    written = {
        "rollout/staleness": step - 1 - min(group.version for group in groups),
        "rollout/tokens": sum(len(own) for group in groups for own in group.reference.values()),
        "rollout/sentence_words": fmean(sentence_words(*sample) for sample in samples),
        "rollout/distinct_3": _distinct_3([story.sentences[first:] for story, first in samples]),
    }
    return spreads | event_metrics(planned) | written


def records(group: Group, advantages: Tensor) -> list[dict[str, Any]]:
    """The lines of `rollouts.jsonl`. The first rows of `advantages` are the group's."""
    mask, means = group.mask(), rewards_of([group]).means()
    own = masked_mean(advantages[: len(mask), : mask.shape[1]].cpu(), mask)
    return [
        _described(group, sample)
        | {
            "text": sample.story.text,
            "reward": round(means[MAIN][row].item(), 4),
            "rewards": {k: round(v[row].item(), 4) for k, v in means.items() if k != MAIN},
            "advantage": round(own[row].item(), 4),
        }
        for row, sample in enumerate(group.samples)
    ]


def validation(groups: Sequence[Group]) -> Validation:
    """The best model has the highest reward among those that have not cheated to get it."""
    rewards = rewards_of(groups)
    counted = ((name, v[rewards.scored.get(name, ...)]) for name, v in rewards.means().items())
    means = {name: values.mean().item() for name, values in counted}
    used = [use for group in groups for sample in group.samples for use in _used(group, sample)]
    # Across inputs, one sample each, so that the real stories are a fair comparison.
    told = [group.samples[0].story.sentences[group.prompt.first :] for group in groups]
    real = [group.prompt.gold.sentences[group.prompt.first :] for group in groups]
    words = [sentence_words(s.story, g.prompt.first) for g in groups for s in g.samples]
    length = fmean(words) / fmean(sentence_words(g.prompt.gold, g.prompt.first) for g in groups)
    metrics = {f"valid/reward/{name}": value for name, value in means.items()}
    metrics |= {"valid/length_ratio": length, "valid/distinct_3": _distinct_3(told)}
    metrics |= {"valid/faithfulness": fmean(used)} if used else {}

    is_faithful = fmean(used or [1]) >= FAITHFUL_ENOUGH
    is_varied = _distinct_3(told) >= VARIED_ENOUGH * _distinct_3(real)
    # Short or uniform stories fool a critic, but a user's own reward may be asking for them.
    is_honest = "critic" not in means or (length >= LONG_ENOUGH and is_varied)
    is_honest &= all(scored.any() for scored in rewards.scored.values())
    samples = [_described(g, g.samples[0]) | {"gold": g.prompt.gold.sentences} for g in groups]
    return Validation(metrics, samples, (float(is_faithful), float(is_honest), means[MAIN]))


def _described(group: Group, sample: Sample) -> dict[str, Any]:
    told = {"input": group.prompt.request.text, "sentences": sample.story.sentences}
    return told | sample.sketch.model_dump()


def _used(group: Group, sample: Sample) -> list[bool]:
    first = group.prompt.first
    verbs = [event.verb if event else "" for event in sample.sketch.events[first:]]
    return verbs_used(verbs, sample.story.sentences[first:])


def _distinct_3(stories: Sequence[Sequence[str]]) -> float:
    grams = [gram for story in stories for gram in ngrams(" ".join(story).lower().split(), 3)]
    return len(set(grams)) / max(len(grams), 1)
