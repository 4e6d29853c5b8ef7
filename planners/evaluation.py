"""Evaluating a model on real stories: what it writes for each, and the metrics over them all."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from basics.batches import batches
from basics.errors import UserError
from planners.bpot.model import Bpot
from planners.bpot.pipeline import BpotPipeline
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.models.backbones import find_device
from planners.models.manifest import Decoding, Manifest
from planners.request import MAX_LENGTH, MAX_TEXT, GenerationRequest
from stories.annotation import order_of
from stories.metrics.intervals import Distinct, Metric, Summed, Values, mean, share
from stories.metrics.measures import Prediction, metrics_of
from stories.metrics.text import verbs_used
from stories.story import Sketch, Story, heading

AUTHORS_BATCH = 10
"""`ppl_by_batch` averages the perplexities of batches of this many stories."""


@dataclass(frozen=True)
class EvaluationOptions:
    seed: int = 0
    temperature: float | None = None
    beams: int = 1
    graph: Any = None
    decoding: Decoding | None = None
    """Unset: the `decoding` that the model was trained with."""


@dataclass(frozen=True)
class Outcome:
    """What the model wrote from one real story's input, and how it scored."""

    real: Story
    written: Prediction | None = None
    """`None` if the model has a planner and no writer."""
    loss: tuple[float, int] | None = None
    """The summed loss of the real story given the generated plan, and its number of tokens."""
    used_by_chance: Sequence[bool] = ()
    phrases: Sequence[str] = ()
    is_cut: bool = False


class BpotEvaluator:
    """Writes from each real story's input, with that story's length and order."""

    def __init__(self, folder: Path, manifest: Manifest, options: EvaluationOptions) -> None:
        self.is_papers = (options.decoding or manifest.config.get("decoding")) == "paper"
        precision = "fp32" if self.is_papers else "auto"
        self.model = Bpot.load(folder, manifest).ready(find_device(), precision)
        self.pipeline = BpotPipeline(self.model)
        guide = GraphPlan.open(options.graph) if options.graph else None
        is_greedy = self.is_papers and options.temperature is None and guide is None
        self.options: dict[str, Any] = {
            "temperature": 0.0 if is_greedy else options.temperature,
            "story_temperature": 0.0 if self.is_papers else None,
            "seed": options.seed,
            "beams": options.beams,
            "graph": guide,
        }

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        """Stories that lack the model's kind of input are left out."""
        model, learnable = self.model, filter(self.model.can_learn, stories)
        usable = [(whole, *pair) for whole in learnable if (pair := self._request(whole))]
        results = self.pipeline.generate([request for _, _, request in usable])
        told = [story for story, _ in results if story]
        sketches: list[Any] = [plan for _, plan in results]
        found = order_of(story.sentences for story in told)

        outcomes = []
        for place, (whole, gold, _) in enumerate(usable):
            story, first = told[place], model.input_of(gold).first
            sentences = story.sentences[first:]
            verbs, other_verbs = (
                [event.verb for event in sketch.events[first:] if event]
                for sketch in (sketches[place], sketches[place - 1])
            )
            written = Prediction(
                " ".join(sentences),
                reference=" ".join(gold.sentences[first:]),
                verbs_used=verbs_used(verbs, sentences),
                asked=story.order,
                judged=found[place],
                story=story,
                real=Story(prompt=story.prompt, sentences=gold.sentences),
            )
            loss = model.score_stories([gold], [sketches[place]]).text_loss(model.actions)
            by_chance = verbs_used(other_verbs, sentences) if len(usable) > 1 else ()
            outcomes.append(Outcome(whole, written, loss, by_chance, is_cut=gold != whole))
        return outcomes

    def _request(self, whole: Story) -> tuple[Story, GenerationRequest] | None:
        model = self.model
        gold = model.cut(whole.beginning(MAX_LENGTH))
        input, order = model.input_of(gold), gold.sketch.order
        blank = Sketch.blank(order if model.manifest.plan == "sketch" else ["vague"] * len(order))
        if len(input.text) > MAX_TEXT or not model.markup.fits(input, blank, [input.text]):
            return None
        options: dict[str, Any] = self.options | {"input_kind": model.request_for(gold).input_kind}
        [request] = self.pipeline.prepare(
            [GenerationRequest.parse("bpot", input.text, blank, **options)]
        )
        return gold, request.replace(vary_verbs=not self.is_papers)


class GraphPlanEvaluator:
    def __init__(self, folder: Path, manifest: Manifest, options: EvaluationOptions) -> None:
        if options.graph:
            raise UserError("--graph is not for a graphplan model.")
        self.model, self.options = GraphPlan(folder, manifest, find_device()), options

    @torch.no_grad()
    def __call__(self, stories: Sequence[Story]) -> list[Outcome]:
        model, lexicon = self.model, self.model.event_graphs.lexicon
        titles = [title_of(story)[:MAX_TEXT] for story in stories]
        plans = model.plan(titles, seed=self.options.seed, temperature=self.options.temperature)
        if not model.writes:
            return [Outcome(s, phrases=p.phrases) for s, p in zip(stories, plans, strict=True)]
        results = model.write(titles, plans, beams=self.options.beams)
        outcomes = []
        for place, (gold, story) in enumerate(zip(stories, results, strict=True)):
            plan = plans[place].phrases
            # A real story may be longer than the plan; its further sentences get a masked phrase.
            cues = [*plan, *[None] * len(gold.sentences)][: len(gold.sentences)]
            request = model.writer.request_for(gold, lexicon, cues)
            # An opening that stands in for a title is given, so it counts for nothing.
            first = int(not heading(gold) and len(gold.sentences) > 1)
            loss = model.writer.score([request]).text_loss(model.writer.actions, first)
            used = lexicon.verbs_used(plan, story.sentences)
            real = Story(title=story.title, sentences=gold.sentences)
            text, reference = (" ".join(each.sentences[first:]) for each in (story, gold))
            written = Prediction(text, reference, used, story=story, real=real)
            other = plans[place - 1].phrases if len(plans) > 1 else []
            by_chance = lexicon.verbs_used(other, story.sentences)
            is_cut = list(request.sentences) != gold.sentences
            outcomes.append(Outcome(gold, written, loss, by_chance, plan, is_cut))
        return outcomes


EVALUATORS = {"bpot": BpotEvaluator, "graphplan": GraphPlanEvaluator}


def outcome_metrics(outcomes: Sequence[Outcome]) -> dict[str, Metric]:
    found: dict[str, Metric] = {}
    if losses := [outcome.loss for outcome in outcomes if outcome.loss]:
        by_batch = [np.sum(batch, 0) for batch in batches(losses, AUTHORS_BATCH)]
        found = {
            "ppl": Summed(losses, _perplexity),
            "ppl_by_batch": mean(map(_perplexity, by_batch)),
        }
    found = metrics_of([outcome.written for outcome in outcomes if outcome.written]) | found
    found["faithfulness_shuffled"] = share(outcome.used_by_chance for outcome in outcomes)
    plans = [outcome.phrases for outcome in outcomes]
    return found | {f"plan_dist_{n}": Distinct(plans, n) for n in (1, 2)}


def _perplexity(sums: Values) -> float:
    return math.exp(min(sums[0] / sums[1], 700))
