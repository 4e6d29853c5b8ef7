"""Evaluating a model on real stories: what it writes for each, and the metrics over them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from basics.errors import UserError
from planners.bpot.model import Bpot
from planners.bpot.pipeline import BpotPipeline
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.models.backbones import find_device
from planners.models.manifest import Manifest
from planners.request import MAX_LENGTH, MAX_TEXT, GenerationRequest
from stories.annotation import order_of
from stories.metrics.intervals import Figure, bootstrap, distinct_figure
from stories.metrics.measures import Prediction, measure
from stories.metrics.text import verbs_used
from stories.story import Sketch, Story

AUTHORS_BATCH = 10
"""`ppl_by_batch` averages the perplexities of batches of this many stories."""


@dataclass(frozen=True)
class Outcome:
    """What the model wrote from one real story's input, and how it scored."""

    story: Story | None
    """`None` if the model has a planner and no writer."""
    written: Prediction | None = None
    loss: tuple[float, int] | None = None
    """The summed loss of the real story given the generated plan, and its number of tokens."""
    used_by_chance: Sequence[bool] = ()
    phrases: Sequence[str] = ()
    is_cut: bool = False


class BpotEvaluator:
    """Writes from each real story's input, with that story's length and order."""

    def __init__(self, folder: Path, manifest: Manifest, options: dict[str, Any]) -> None:
        self.model = Bpot.load(folder, manifest).to(find_device())
        self.pipeline = BpotPipeline(self.model)
        guide = GraphPlan.open(options["graph"]) if options["graph"] else None
        self.options: dict[str, Any] = options | {"graph": guide}
        if options["temperature"] is None and guide is None:
            self.options["temperature"] = 0.0

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        """Stories that lack the model's kind of input are left out."""
        model, first = self.model, self.model.markup.first
        learnable = filter(model.can_learn, stories)
        usable = [(whole, *pair) for whole in learnable if (pair := self._request(whole))]
        results = self.pipeline.generate([request for _, _, request in usable])
        told = [story for story, _ in results if story]
        sketches: list[Any] = [plan for _, plan in results]
        found = order_of(story.sentences for story in told)
        verbs = [[event.verb for event in s.events[first:] if event] for s in sketches]

        outcomes = []
        for place, (whole, gold, _) in enumerate(usable):
            story, reference = told[place], " ".join(gold.sentences[first:])
            sentences = story.sentences[first:]
            text, used = " ".join(sentences), verbs_used(verbs[place], sentences)
            written = Prediction(text, reference, used, asked=story.order, judged=found[place])
            loss = model.score_stories([gold], [sketches[place]]).text_loss(model.actions)
            by_chance = verbs_used(verbs[place - 1], sentences) if len(verbs) > 1 else ()
            outcomes.append(Outcome(story, written, loss, by_chance, is_cut=gold != whole))
        return outcomes

    def _request(self, whole: Story) -> tuple[Story, GenerationRequest] | None:
        model = self.model
        gold = model.cut(whole.beginning(MAX_LENGTH))
        text, order = model.input_of(gold), gold.sketch.order
        if len(text) > MAX_TEXT or not model.fits(text, Sketch.blank(order), [text]):
            return None
        blank = Sketch.blank(order if model.manifest.plan == "sketch" else ["vague"] * len(order))
        request = GenerationRequest.parse("bpot", text, blank, **self.options)
        # The paper and validation both evaluate the plain policy, which may repeat a verb.
        return gold, self.pipeline.prepare([request])[0].replace(vary_verbs=False)


class GraphPlanEvaluator:
    def __init__(self, folder: Path, manifest: Manifest, options: dict[str, Any]) -> None:
        if options["graph"]:
            raise UserError("--graph is not for a graphplan model.")
        self.model, self.options = GraphPlan(folder, manifest, find_device()), options

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        model, lexicon = self.model, self.model.event_graphs.lexicon
        titles = [title_of(story)[:MAX_TEXT] for story in stories]
        seed, temperature = self.options["seed"], self.options["temperature"]
        plans = model.plan(titles, seed=seed, temperature=temperature)
        if not model.writes:
            return [Outcome(None, phrases=plan.phrases) for plan in plans]
        results = model.write(titles, plans, beams=self.options["beams"])
        outcomes = []
        for place, (gold, story) in enumerate(zip(stories, results, strict=True)):
            plan = plans[place].phrases
            # A real story may be longer than the plan; its further sentences get a masked phrase.
            cues = [*plan, *[None] * len(gold.sentences)][: len(gold.sentences)]
            request = model.writer.request_for(gold, lexicon, cues)
            loss = model.writer.score([request]).text_loss(model.writer.actions)
            written = Prediction(story.text, gold.text, lexicon.verbs_used(plan, story.sentences))
            other = plans[place - 1].phrases if len(plans) > 1 else []
            by_chance = lexicon.verbs_used(other, story.sentences)
            is_cut = list(request.sentences) != gold.sentences
            outcomes.append(Outcome(story, written, loss, by_chance, plan, is_cut))
        return outcomes


EVALUATORS = {"bpot": BpotEvaluator, "graphplan": GraphPlanEvaluator}


def figures(outcomes: Sequence[Outcome]) -> dict[str, Figure]:
    found = {}
    if losses := [outcome.loss for outcome in outcomes if outcome.loss]:
        starts = range(0, len(losses), AUTHORS_BATCH)
        batches = [np.sum(losses[start : start + AUTHORS_BATCH], 0) for start in starts]
        found["ppl"] = bootstrap(np.array(losses), _perplexity)
        found["ppl_by_batch"] = bootstrap(np.array([(_perplexity(b), 1) for b in batches]), _ratio)
        found |= measure([outcome.written for outcome in outcomes if outcome.written])
    chance = [outcome.used_by_chance for outcome in outcomes if outcome.used_by_chance]
    if by_chance := [(100 * sum(used), len(used)) for used in chance]:
        found["faithfulness_shuffled"] = bootstrap(np.array(by_chance), _ratio)
    if plans := [outcome.phrases for outcome in outcomes if outcome.phrases]:
        found |= {f"plan_dist_{n}": distinct_figure(plans, n) for n in (1, 2)}
    return found


def _ratio(sums: np.ndarray) -> float:
    return sums[0] / sums[1]


def _perplexity(sums: np.ndarray) -> float:
    return math.exp(min(_ratio(sums), 700))
