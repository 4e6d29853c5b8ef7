"""Validating a story writer: by the perplexity of real stories, or under `grpo` by its rewards."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from statistics import fmean
from typing import Any

import torch

from planners.draft import SKETCH, STORY, Draft
from planners.writer import Writer
from rl.config import Config
from rl.rewards.builtin import sentence_words
from rl.rollout.group import Group, Job
from rl.trainer.diagnostics import described, distinct_3, mean_rewards, outline_figures
from rl.trainer.task import Run
from rl.trainer.validation import FAITHFUL_ENOUGH, SAMPLES_KEPT, Validation
from rl.transport import Transport
from stories.story import Sketch

Used = Callable[[Sketch, Sequence[str], int], list[bool]]

VALID_SAMPLES = 2
"""The smallest group in which `diversity` means something."""
LONG_ENOUGH, VARIED_ENOUGH = 0.85, 0.9
"""A best model keeps these shares of the right length, and of the Distinct-3 of the real stories,
or else of the outlines."""


def by_perplexity(
    model: Writer, config: Config, drafts: list[Draft], run: Run, used: Used, quick: bool
) -> Validation:
    """Decode greedily, and score each real story given the sketch that was made for it."""
    format, has_plan = model.format, config.plan != "none"
    written = 0 if quick else len(drafts) if has_plan else SAMPLES_KEPT
    groups = [
        Group(d if n < written else replace(d, writing=None), 1) for n, d in enumerate(drafts)
    ]
    groups = run(Job("sample", groups))
    plans = [group.samples[0].plan for group in groups]
    real = (
        format.story_output(d.prompt, p if format.plans else None)
        for d, p in zip(drafts, plans, strict=True)
    )
    stories = run(Job("score", [(STORY, output) for output in real]))
    losses, samples = [story.text_loss for story in stories], list(map(_shown, groups))
    if quick or not has_plan:
        return Validation.of(losses, samples=samples)
    if format.plans:
        shown = groups[:SAMPLES_KEPT]
        sketches = run(Job("score", [(SKETCH, g.samples[0].outputs[SKETCH]) for g in shown]))
        for sample, group, sketch, story in zip(samples, shown, sketches, stories, strict=False):
            [plan] = (
                Transport.of(config).couple(sketch.embeddings, story.embeddings, group.mask).plan
            )
            first = group.prompt.first
            sample["transport"] = plan[first:, first:].double().round(decimals=4).tolist()

    def uses(plans: list[Sketch]) -> list[bool]:
        told = zip(plans, samples, drafts, strict=True)
        return [
            use for plan, own, d in told for use in used(plan, own["sentences"], d.prompt.first)
        ]

    return Validation.of(losses, uses(plans), uses(plans[1:] + plans[:1]), samples, config.best_by)


def by_reward(config: Config, drafts: list[Draft], run: Run, used: Used) -> Validation:
    """The best model has the highest reward among those that have not cheated to get it."""
    groups = run(Job("sample", [Group(draft, VALID_SAMPLES) for draft in drafts], rewarded=True))
    means = mean_rewards(groups, config)
    told = [(s.plan, s.story, g.prompt.first) for g in groups for s in g.samples]
    uses = [use for plan, story, first in told for use in used(plan, story.sentences, first)]
    # Across inputs, one sample each, so that the real stories are a fair comparison.
    variety = distinct_3([story.sentences[first:] for _, story, first in told[::VALID_SAMPLES]])
    metrics = {
        f"valid/reward/{name}": value for name, value in means.items() if math.isfinite(value)
    }
    metrics |= {"valid/distinct_3": variety} | ({"valid/faithfulness": fmean(uses)} if uses else {})
    is_honest = all(map(math.isfinite, means.values()))
    metrics |= {f"valid/{k}": v for k, v in outline_figures([s for _, s, _ in told]).items()}
    if real := [(g.prompt.story, g.prompt.first) for g in groups if g.prompt.story]:
        words = fmean(sentence_words(story, first) for _, story, first in told)
        metrics.setdefault("valid/length_ratio", words / fmean(sentence_words(*s) for s in real))
    outlines = [group.prompt.outline for group in groups if group.prompt.outline]
    given = [story.sentences[first:] for story, first in real] or outlines
    is_varied = variety >= VARIED_ENOUGH * distinct_3(given)
    # Short or uniform stories fool a critic, but a user's own reward may be asking for them.
    is_long = metrics.get("valid/length_ratio", 1) >= LONG_ENOUGH
    is_honest &= not means.keys() & {"critic", "sense"} or (is_long and is_varied)
    total = torch.tensor([e.weight * means[e.key] for e in config.reward_entries]).double().nansum()
    is_faithful = fmean(uses or [1]) >= FAITHFUL_ENOUGH
    return Validation(
        metrics, list(map(_shown, groups)), (float(is_faithful), float(is_honest), total.item())
    )


def _shown(group: Group) -> dict[str, Any]:
    real = group.prompt.story
    return described(group, group.samples[0]) | ({"gold": real.sentences} if real else {})
