"""Evaluating a model on real stories: what it writes for each, and the metrics over them all."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from basics.batches import batches, token_slices
from basics.errors import UserError
from planners.formats.briefs import REPLY_TOKENS
from planners.graphplan.lexicon import title_of
from planners.graphplan.pipeline import GraphPlan
from planners.loading import load_writer
from planners.models.backbones import find_device
from planners.models.manifest import Decoding, Manifest
from planners.pipeline import Candidate
from planners.request import MAX_LENGTH, MAX_TEXT, GenerationRequest
from planners.scoring import score
from planners.sequences import Output
from planners.writer import Writer
from stories.annotation import order_of
from stories.metrics.intervals import Distinct, Metric, Summed, Values, mean, share
from stories.metrics.measures import Prediction, metrics_of
from stories.outline import FEWEST_WORDS
from stories.prompt import Prompt, Row
from stories.story import Sketch, Story, heading
from stories.words import verbs_used

PASS_TOKENS = 1024
AUTHORS_BATCH = 10
"""`ppl_by_batch` averages the perplexities of batches of this many stories."""


@dataclass(frozen=True)
class EvaluationOptions:
    seed: int = 0
    temperature: float | None = None
    beams: int = 1
    graph: Path | None = None
    decoding: Decoding | None = None
    """Unset: the `decoding` that the model was trained with."""
    one_pass: bool = False


@dataclass(frozen=True)
class Outcome:
    """What the model wrote from one real story's input, and how it scored."""

    real: Row
    written: Prediction | None = None
    """`None` if the model has a planner and no writer."""
    loss: tuple[float, int] | None = None
    """The summed loss of the real story given the generated plan, and its number of tokens."""
    used_by_chance: Sequence[bool] = ()
    phrases: Sequence[str] = ()
    is_cut: bool = False


class Evaluator:
    """Writes from each row's input, with its real story's length and order if it has one."""

    def __init__(self, folder: Path, manifest: Manifest, options: EvaluationOptions) -> None:
        self.is_papers = (options.decoding or manifest.config.get("decoding")) == "paper"
        self.pipeline = load_writer(folder, precision="fp32" if self.is_papers else "auto")
        guide = GraphPlan.open(options.graph) if options.graph else None
        is_greedy = self.is_papers and options.temperature is None and guide is None
        self.one_pass = options.one_pass
        self.options: dict[str, Any] = {
            "temperature": 0.0 if is_greedy else options.temperature,
            "story_temperature": 0.0 if self.is_papers else None,
            "seed": options.seed,
            "beams": options.beams,
            "graph": guide,
        }

    @torch.no_grad()
    def __call__(self, rows: Sequence[Row]) -> list[Outcome]:
        """Rows that lack the model's kind of input are left out."""
        model, learnable = self.pipeline.model, filter(self.pipeline.model.format.can_learn, rows)
        usable = [(row, *pair) for row in learnable if (pair := self._prepared(row))]
        results = self.pipeline.generate([candidates for _, _, candidates in usable])
        told = [story for story, _ in results if story]
        sketches = [plan if isinstance(plan, Sketch) else Sketch.blank([]) for _, plan in results]
        found = order_of(story.sentences for story in told)

        real = [
            model.format.story_output(prompt, sketch if model.format.plans else None)
            for (_, prompt, _), sketch in zip(usable, sketches, strict=True)
            if prompt.story
        ]
        losses, outcomes = _losses(model, real), []
        for place, (row, prompt, _) in enumerate(usable):
            story, first, gold = told[place], prompt.first, prompt.story
            loss = next(losses) if gold else None
            sentences = story.sentences[first:]
            verbs, other_verbs = (
                [event.verb for event in sketch.events[first:] if event]
                for sketch in (sketches[place], sketches[place - 1])
            )
            written = Prediction(
                " ".join(sentences),
                reference=" ".join(gold.sentences[first:]) if gold else None,
                verbs_used=verbs_used(verbs, sentences),
                asked=story.order,
                judged=found[place],
                story=story,
                real=gold and Story(prompt=heading(story) or None, sentences=gold.sentences),
            )
            by_chance = verbs_used(other_verbs, sentences) if len(usable) > 1 else ()
            outcomes.append(Outcome(row, written, loss, by_chance, is_cut=gold not in (None, row)))
        return outcomes

    def _prepared(self, row: Row) -> tuple[Prompt, list[Candidate]] | None:
        format, manifest = self.pipeline.model.format, self.pipeline.manifest
        if isinstance(row, Story) and not format.is_free:
            row = row.beginning(MAX_LENGTH)
        prompt = format.prompt_for(format.cut(row))
        draft, options = format.blank(prompt), self.options | {"input_kind": prompt.kind}
        plan = None if format.is_free else draft.plan
        if plan and manifest.plan != "sketch":
            plan = Sketch.blank(["vague"] * len(plan.order))
        if plan and (len(prompt.text) > MAX_TEXT or not format.fits(draft)):
            return None
        asked = prompt if format.is_free else prompt.model_copy(update={"outline": None})
        if asked.outline:
            least = FEWEST_WORDS * len(asked.outline)
            options |= {"one_pass": self.one_pass, "words": asked.words and max(asked.words, least)}
        elif (
            format.is_free and not manifest.words
        ):  # A reply that loops would fill the whole context.
            real = 2 * len(prompt.story.text.split()) if prompt.story else 0
            options["max_tokens"] = max(manifest.config.get("max_tokens") or REPLY_TOKENS, real)
        request = GenerationRequest.parse(manifest.request_kind, asked, plan, False, **options)
        [[(request, own)]] = self.pipeline.prepare([request])
        return prompt, [Candidate(request, own and replace(own, vary_verbs=not self.is_papers))]


class GraphPlanEvaluator:
    def __init__(self, folder: Path, manifest: Manifest, options: EvaluationOptions) -> None:
        if options.graph:
            raise UserError("--graph is not for a graphplan model.")
        self.model, self.options = GraphPlan(folder, manifest, find_device()), options

    @torch.no_grad()
    def __call__(self, stories: Sequence[Row]) -> list[Outcome]:
        model, lexicon = self.model, self.model.event_graphs.lexicon
        titles = [(title_of(s) if isinstance(s, Story) else s.text)[:MAX_TEXT] for s in stories]
        plans = model.plan(titles, seed=self.options.seed, temperature=self.options.temperature)
        if not model.writes:
            return [Outcome(s, phrases=p.phrases) for s, p in zip(stories, plans, strict=True)]
        results = model.write(titles, plans, beams=self.options.beams)
        outcomes = []
        for place, (gold, story) in enumerate(zip(stories, results, strict=True)):
            plan = plans[place].phrases
            other = plans[place - 1].phrases if len(plans) > 1 else []
            used, by_chance = (lexicon.verbs_used(own, story.sentences) for own in (plan, other))
            written = Prediction(story.text, verbs_used=used, story=story)
            outcome = Outcome(gold, written, None, by_chance, plan)
            outcomes.append(self._against(gold, outcome) if isinstance(gold, Story) else outcome)
        return outcomes

    def _against(self, gold: Story, outcome: Outcome) -> Outcome:
        assert outcome.written and outcome.written.story
        story = outcome.written.story
        writer, lexicon = self.model.model, self.model.event_graphs.lexicon
        # A real story may be longer than the plan; its further sentences get a masked phrase.
        phrases = [*outcome.phrases, *[None] * len(gold.sentences)][: len(gold.sentences)]
        cued = lexicon.for_writer(gold, phrases)
        # An opening that stands in for a title is given, so it counts for nothing.
        first, kept = int(not heading(gold) and len(phrases) > 1), writer.format.fitting(cued)
        real_start = Prompt.of(cued.beginning(kept or 1), "title")
        loss = (
            next(_losses(writer, [writer.format.story_output(real_start)], first)) if kept else None
        )
        text, reference = (" ".join(each.sentences[first:]) for each in (story, gold))
        real = Story(title=story.title, sentences=gold.sentences)
        written = replace(outcome.written, text=text, reference=reference, real=real)
        return replace(outcome, written=written, loss=loss, is_cut=kept < len(phrases))


def _losses(
    model: Writer, outputs: Sequence[Output], first: int = 0
) -> Iterator[tuple[float, int]]:
    sizes = [len(output.source) + len(output.tokens) for output in outputs]
    for few in token_slices(sizes, PASS_TOKENS) if outputs else ():
        scores = score(model.story_model, outputs[few])
        for own in scores.split([1] * len(scores.outputs)):
            yield own.text_loss(model.actions, first)


EVALUATORS = {"bpot": Evaluator, "graphplan": GraphPlanEvaluator}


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
