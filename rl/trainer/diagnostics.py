"""What a user is shown of a step's groups: their metrics, and the lines of `rollouts.jsonl`."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import torch
from torch import Tensor

from planners.draft import SKETCH, STORY, Sample
from rl.algorithms.advantages import masked_mean, neutral_where_missing
from rl.config import Config
from rl.rewards.builtin import length_ratio, sentence_words
from rl.rollout.group import Group
from stories.metrics.intervals import ngrams
from stories.metrics.prose import copied, repeats
from stories.outline import TOLD
from stories.story import Story

MEAN = "mean"
"""The name under which the weighted sum of all rewards is logged."""


def group_metrics(step: int, groups: Sequence[Group], config: Config) -> dict[str, float]:
    if not (groups := [group for group in groups if group.samples]):
        return {}
    metrics: dict[str, float] = {"rollout/staleness": step - 1 - min(g.version for g in groups)}
    pairs = [(sample, group.prompt.first) for group in groups for sample in group.samples]
    # A policy can cheat with bland events, which contradict nothing.
    if events := [
        e for s, first in pairs if SKETCH in s.outputs for e in s.plan.events[first:] if e
    ]:
        metrics["rollout/event_words"] = fmean(
            len(f"{e.arg0} {e.verb} {e.arg1}".split()) for e in events
        )
        metrics["rollout/distinct_verbs"] = len({event.verb for event in events}) / len(events)
    if not groups[0].rewards:
        return metrics
    metrics |= {f"reward/{name}": value for name, value in mean_rewards(groups, config).items()}
    for name in groups[0].rewards:
        if missing := sum(int(group.rewards[name].of_story.isnan().sum()) for group in groups):
            metrics[f"reward_none/{name}"] = missing
    if config.objective != "grpo":
        return metrics
    by_sample = [_by_sample(group, config) for group in groups]
    for name in by_sample[0]:  # A reward that is the same throughout each group teaches nothing.
        metrics[f"reward_spread/{name}"] = fmean(own[name].std().item() for own in by_sample)
    plans = [g.coupling.diagnostics() for g in groups if g.coupling and config.format != "chat"]
    for name in plans[0] if plans else ():
        metrics[name] = torch.cat([own[name] for own in plans]).mean().item()
    told = [(sample.story, first) for sample, first in pairs if sample.story]
    metrics |= {f"rollout/{k}": v for k, v in outline_figures([s for s, _ in told]).items()}
    return metrics | {
        "rollout/tokens": sum(
            own.actions for sample, _ in pairs for own in sample.outputs.values()
        ),
        "rollout/cut": fmean(story.finish_reason == "length" for story, _ in told),
        "rollout/sentence_words": fmean(sentence_words(*each) for each in told),
        "rollout/distinct_3": distinct_3([story.sentences[first:] for story, first in told]),
    }


def outline_figures(stories: Sequence[Story]) -> dict[str, float]:
    """Of stories that have been aligned. No reward's weight or formula has a part in them."""
    if not (told := [story for story in stories if story.delivered]):
        return {}
    delivered = [each for story in told for each in story.delivered or ()]
    return {
        "delivery": fmean(delivered),
        "events_told": fmean(each >= TOLD for each in delivered),
        "copied_4": fmean([run for story in told for run in copied(story)] or [0]),
        "repeated_4": fmean([run for story in told for run in repeats(story.text)] or [0]),
        "length_ratio": fmean(length_ratio(story, None, 0) for story in told),
    }


def mean_rewards(groups: Sequence[Group], config: Config) -> dict[str, float]:
    """Each reward's mean over the samples that it scored, and the weighted sum of those means."""
    means = {
        name: torch.cat([group.rewards[name].means() for group in groups]).nanmean().item()
        for name in groups[0].rewards
    }
    return means | {MEAN: sum(e.weight * means[e.key] for e in config.reward_entries if e.weight)}


def records(group: Group, config: Config) -> list[dict[str, Any]]:
    totals = _by_sample(group, config)[MEAN].tolist()
    advantages = masked_mean(group.advantages[STORY], group.mask)[:, 0].tolist()
    means = {name: reward.means().tolist() for name, reward in group.rewards.items()}
    return [
        described(group, sample)
        | {
            "text": sample.story and sample.story.text,
            "reward": round(totals[row], 4),
            "rewards": {k: round(v[row], 4) for k, v in means.items() if v[row] == v[row]},
            "advantage": round(advantages[row], 4),
        }
        | _credit(group, row)
        for row, sample in enumerate(group.samples)
    ]


def described(group: Group, sample: Sample) -> dict[str, Any]:
    told = {"input": group.prompt.text, "sentences": sample.story and sample.story.sentences}
    told |= sample.story.model_dump(include={"outline", "delivered"}) if sample.story else {}
    return told | (sample.plan.model_dump() if any(sample.plan.events) else {})


def distinct_3(stories: Sequence[Sequence[str]]) -> float:
    grams = [gram for story in stories for gram in ngrams(" ".join(story).lower().split(), 3)]
    return len(set(grams)) / max(len(grams), 1)


def _credit(group: Group, row: int) -> dict[str, Any]:
    """Each sentence's advantage, and the transport plan without any opening."""
    is_learned, length = group.mask[row], int(group.mask[row].nonzero()[-1]) + 1
    found = {"advantages": group.advantages[STORY][row].where(is_learned, 0)[:length]}
    if coupling := group.coupling:
        found["transport"] = coupling.plan[row][coupling.mask[row]][:, is_learned]
    return {name: own.double().round(decimals=3).tolist() for name, own in found.items()}


def _by_sample(group: Group, config: Config) -> dict[str, Tensor]:
    means = {name: neutral_where_missing(each.means()) for name, each in group.rewards.items()}
    weighted = [entry.weight * means[entry.key] for entry in config.reward_entries]
    return means | {MEAN: torch.stack(weighted).sum(0)}
