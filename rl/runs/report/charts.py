"""Which metrics are drawn, under which headings."""

from collections.abc import Sequence
from dataclasses import dataclass

from rl.runs.report.curves import combine
from rl.runs.report.experiments import Experiment
from rl.runs.report.records import THROUGHPUT
from rl.runs.report.svg import draw

SECTIONS = {
    "Losses": ("loss/",),
    "Rewards": ("reward/",),
    "Policy": ("policy/", "rollout/", "reward_spread/", "gradient_norm", "learning_rate"),
    "Validation": ("valid/",),
    "Transport": ("ot/",),
    "Throughput": (THROUGHPUT, "time/"),
}
"""Each heading, and how its keys begin."""

MEANINGS = {
    "loss/total": "What is minimised",
    "loss/sketch": "Cross-entropy of the gold sketch, a token",
    "loss/story": "Cross-entropy of the gold story, a token",
    "loss/ot": "The transport loss, before η",
    "loss/policy": "The policy gradient's surrogate",
    "loss/infilling": "Cross-entropy of the masked events",
    "loss/order": "Cross-entropy of the order labels",
    "reward/mean": "What the policy maximises: under grpo, the weighted sum of all rewards",
    "policy/kl": "How far the policy is from its supervised start, in nats a token",
    "policy/entropy": "How freely the policy samples, in nats a token",
    "policy/ratio": "The learner's probability over the sampler's; it should stay near 1",
    "policy/ratio_error": "That ratio's mean distance from 1",
    "policy/advantage_size": "The mean size of an advantage",
    "rollout/sentence_words": "Words in a sampled sentence",
    "rollout/distinct_3": "The share of a step's trigrams that are distinct",
    "rollout/event_words": "Words in a sampled event",
    "rollout/distinct_verbs": "The share of sampled verbs that are distinct",
    "rollout/staleness": "How many updates old the rollouts are",
    "valid/reward/mean": "The weighted sum of all rewards, which picks the best model",
    "valid/length_ratio": "Length, as a share of what was asked for or of real sentences'",
    "valid/delivery": "How far the outlines' events are told, from 0 to 1",
    "valid/events_told": "The share of events that are delivered at least half-way",
    "valid/copied_4": "The share of four-word phrases that are the outline's",
    "valid/repeated_4": "The share of four-word phrases that the story had before",
    "valid/ppl": "Perplexity of the gold sentences",
    "valid/faithfulness": "The share of planned verbs that are used",
    "valid/faithfulness_shuffled": "The same against another story's plan",
    "valid/infilling_loss": "Cross-entropy of the masked events",
    "valid/order_f1": "F1 of the predicted order labels",
    "ot/plan_entropy": "1 for a flat plan, 0 for a one-to-one plan",
    "ot/diagonal": "The mass that events send to their own sentences",
    "ot/cost_spread": "The deviation of the costs; at 0 the plan is flat",
    THROUGHPUT: "Stories a second",
}


@dataclass(frozen=True)
class Chart:
    key: str
    meaning: str
    svg: str
    logarithmic: bool
    summary: str
    """For those who cannot see it."""


def chart_sections(groups: Sequence[Experiment]) -> dict[str, list[Chart]]:
    """The headings that have a curve to show, with their charts."""
    found = {key for group in groups for run in group.runs for key in run.series}
    keys = [key for key in MEANINGS if key in found] + sorted(found - MEANINGS.keys())
    sections = {
        heading: [_chart(key, groups) for key in keys if key.startswith(beginnings)]
        for heading, beginnings in SECTIONS.items()
    }
    return {heading: charts for heading, charts in sections.items() if charts}


def _chart(key: str, groups: Sequence[Experiment]) -> Chart:
    drawn = [
        (group, combine(series))
        for group in groups
        if (series := [run.series[key] for run in group.runs if key in run.series])
    ]
    last_step = max(run.step for group, _ in drawn for run in group.runs)
    curves = [(curve, group.colour) for group, curve in drawn]
    svg, logarithmic = draw(curves, max(last_step, 1), salt=ascii(key))
    summary = "; ".join(
        f"{group.name} goes from {curve.mean[0]:.3g} to {curve.mean[-1]:.3g}"
        for group, curve in drawn
    )
    return Chart(key, MEANINGS.get(key, ""), svg, logarithmic, f"{key} by step: {summary}.")
