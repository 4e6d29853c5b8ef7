"""Judging a model on real stories: what it makes of each, and the figures over them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from basics.errors import UserError
from planners.bpot import commissions
from planners.bpot.model import Bpot
from planners.graphplan.lexicon import title_of
from planners.graphplan.writer import GraphPlan
from planners.limits import MAX_LENGTH, MAX_TEXT
from planners.models.backbones import find_device
from planners.models.manifest import Manifest
from stories.annotation import order_of
from stories.metrics.intervals import Figure, bootstrap, distinct_figure
from stories.metrics.measures import Prediction, measure
from stories.metrics.text import verbs_used
from stories.story import Sketch, Story

AUTHORS_BATCH = 10


@dataclass(frozen=True)
class Outcome:
    """What came of one real story's input."""

    story: Story | None
    """Nothing from a planner without a writer."""
    written: Prediction | None = None
    loss: tuple[float, int] | None = None
    """Of the real story given the generated plan, summed, and its tokens."""
    used_by_chance: Sequence[bool] = ()
    phrases: Sequence[str] = ()
    is_cut: bool = False


class BpotJudge:
    """Asks for each real story's length and order, from its input alone."""

    def __init__(self, folder: Path, manifest: Manifest, options: dict[str, Any]) -> None:
        self.model = Bpot.load(folder, manifest).to(find_device())
        guide = GraphPlan.open(options["graph"]) if options["graph"] else None
        self.options: dict[str, Any] = options | {"graph": guide}
        if options["temperature"] is None and guide is None:
            self.options["temperature"] = 0.0

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        """Stories that lack the model's kind of input are left out."""
        model, first = self.model, self.model.markup.first
        asked = [(whole, self._ask(whole)) for whole in stories if model.can_learn(whole)]
        usable = [(whole, *pair) for whole, pair in asked if pair]
        orders = [each for _, _, each in usable]
        sketches = commissions.plan_all(model, orders)
        results = commissions.write_all(model, orders, sketches)
        judged = order_of(story.sentences for story in results)
        verbs = [[event.verb for event in s.events[first:] if event] for s in sketches]

        outcomes = []
        for place, (whole, gold, _) in enumerate(usable):
            sentences = results[place].sentences[first:]
            written = Prediction(
                " ".join(sentences),
                " ".join(gold.sentences[first:]),
                verbs_used(verbs[place], sentences),
                asked=results[place].order,
                judged=judged[place],
            )
            loss = model.score_stories([gold], [sketches[place]]).text_loss(model.actions)
            by_chance = verbs_used(verbs[place - 1], sentences) if len(verbs) > 1 else ()
            outcomes.append(Outcome(results[place], written, loss, by_chance, is_cut=gold != whole))
        return outcomes

    def _ask(self, whole: Story) -> tuple[Story, commissions.Commission] | None:
        model = self.model
        gold = model.cut(whole.beginning(MAX_LENGTH))
        text, order = model.input_of(gold), gold.sketch.order
        if len(text) > MAX_TEXT or not model.fits(text, Sketch.blank(order), [text]):
            return None
        blank = Sketch.blank(order if model.manifest.plan == "sketch" else ["vague"] * len(order))
        [each] = commissions.commission(model, text, blank, **self.options)
        # The plain policy, as in the paper and in validation.
        return gold, replace(each, brief=replace(each.brief, varied=False))


class GraphPlanJudge:
    def __init__(self, folder: Path, manifest: Manifest, options: dict[str, Any]) -> None:
        if options["graph"]:
            raise UserError("--graph is not for a graphplan model.")
        self.model, self.options = GraphPlan(folder, manifest, find_device()), options

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        model, lexicon = self.model, self.model.event_graphs.lexicon
        titles = [title_of(story)[:MAX_TEXT] for story in stories]
        plans = model.plan(
            titles, seed=self.options["seed"], temperature=self.options["temperature"]
        )
        if not model.writes:
            return [Outcome(None, phrases=plan.phrases) for plan in plans]
        results = model.write(titles, plans, beams=self.options["beams"])
        outcomes = []
        for place, (gold, story) in enumerate(zip(stories, results, strict=True)):
            plan = plans[place].phrases
            # A real story may be longer than the plan; its further sentences get a masked phrase.
            cues = [*plan, *[None] * len(gold.sentences)][: len(gold.sentences)]
            outline = model.writer.outline_of(gold, lexicon, cues)
            loss = model.writer.score([outline]).text_loss(model.writer.actions)
            written = Prediction(story.text, gold.text, lexicon.verbs_used(plan, story.sentences))
            other = plans[place - 1].phrases if len(plans) > 1 else []
            by_chance = lexicon.verbs_used(other, story.sentences)
            is_cut = list(outline.sentences) != gold.sentences
            outcomes.append(Outcome(story, written, loss, by_chance, plan, is_cut))
        return outcomes


JUDGES = {"bpot": BpotJudge, "graphplan": GraphPlanJudge}


def figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    found = {}
    if losses := [outcome.loss for outcome in outcomes if outcome.loss]:
        batches = [
            np.sum(losses[i : i + AUTHORS_BATCH], 0) for i in range(0, len(losses), AUTHORS_BATCH)
        ]
        found["ppl"] = bootstrap(np.array(losses), _perplexity)
        found["ppl_by_batch"] = bootstrap(np.array([(_perplexity(b), 1) for b in batches]), _ratio)
        found |= measure([outcome.written for outcome in outcomes if outcome.written])
    if by_chance := [
        (100 * sum(o.used_by_chance), len(o.used_by_chance)) for o in outcomes if o.used_by_chance
    ]:
        found["faithfulness_shuffled"] = bootstrap(np.array(by_chance), _ratio)
    if plans := [outcome.phrases for outcome in outcomes if outcome.phrases]:
        found |= {f"plan_dist_{n}": distinct_figure(plans, n) for n in (1, 2)}
    return found


def _ratio(sums: np.ndarray) -> float:
    return sums[0] / sums[1]


def _perplexity(sums: np.ndarray) -> float:
    return math.exp(min(_ratio(sums), 700))
