"""BPOT as a task for the learner loop: its batches, its rollouts and its validation."""

import math
import random
from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median_low
from typing import Any

import torch
from torch import Tensor

from planners.backbones import load_backbone
from planners.bpot.model import Bpot
from planners.manifest import Manifest, find_model
from rl.config import Config
from rl.epochs import Epochs
from rl.group import Group
from rl.objectives import Objective
from rl.rollouts import Example, Trial, roll_out, try_out
from rl.task import Validation, Work
from stories.corpus import Corpus
from stories.errors import UserError
from stories.metrics import verbs_used
from stories.seeds import derive
from stories.story import Sketch, Story

FAITHFUL_ENOUGH = 0.8
SAMPLES_KEPT = 8


@dataclass(frozen=True)
class BpotTask:
    model: Bpot
    config: Config
    epochs: Epochs
    valid: Sequence[Story]

    def settings(self, step: int) -> Config:
        """The configuration in force: the warm-up is purely supervised."""
        if step > (self.config.warmup or 0):
            return self.config
        return self.config.model_copy(
            update={"objective": "supervised", "eta": 0, "generated_share": 0}
        )

    def batch(self, step: int) -> list[Example]:
        config = self.settings(step)
        examples = []
        for index, story in enumerate(self.epochs.batch(step, config.batch_size)):
            seed = derive(config.seed, "example", step, index)
            chance = random.Random(seed)
            generated = chance.random() < config.generated_share
            wanted = {"supervised": generated, "weighted": 1, "policy_gradient": config.samples}
            story = self._cut(story)
            known = self._known(story, chance, config.reveal)
            examples.append(Example(story, known, seed, int(wanted[config.objective]), generated))
        return examples

    def rollouts(self, step: int, batch: list[Example]) -> Work | None:
        if not any(example.wanted for example in batch):
            return None
        temperature = self.config.temperature if self.config.objective == "policy_gradient" else 0
        return Work(partial(roll_out, temperature=temperature), batch, ("sketch_model",))

    def loss(
        self, step: int, share: list[Example], group: Group
    ) -> tuple[Tensor, dict[str, Tensor]]:
        return Objective(self.model, self.settings(step), group)(share)

    def describe(self, step: int, batch: list[Example]) -> dict[str, float]:
        whole = self.epochs.batch(step, len(batch))
        metrics: dict[str, float] = {
            "data/cut": sum(
                example.story != story for example, story in zip(batch, whole, strict=True)
            )
        }
        rollouts = [rollout for example in batch for rollout in example.rollouts]
        first = self.model.markup.first
        events = [event for r in rollouts for event in r.sketch.events[first:] if event]
        if events:
            # A policy can cheat with bland events, which contradict nothing.
            metrics |= {
                "rollout/staleness": step - 1 - min(rollout.version for rollout in rollouts),
                "rollout/event_words": fmean(
                    len(f"{e.arg0} {e.verb} {e.arg1}".split()) for e in events
                ),
                "rollout/distinct_verbs": len({event.verb for event in events}) / len(events),
            }
        return metrics

    def validate(self, run: Callable[[Work], list[Any]], quick: bool) -> Validation:
        stories = map(self._cut, self.valid[: self.config.valid_size])
        examples = [Example(s, self._known(s, random.Random(), 0), wanted=1) for s in stories]
        networks = ("sketch_model", "story_model")
        trials: list[Trial] = run(Work(partial(try_out, write=not quick), examples, networks))
        loss = sum(trial.loss for trial in trials) / sum(trial.tokens for trial in trials)
        perplexity = math.exp(min(loss, 700))
        if quick:
            return Validation({"valid/ppl": perplexity}, [], ())
        faithfulness = self._faithfulness(trials, trials)
        metrics = {
            "valid/ppl": perplexity,
            "valid/faithfulness": faithfulness,
            "valid/faithfulness_shuffled": self._faithfulness(trials[1:] + trials[:1], trials),
        }
        samples = [
            {"input": trial.text, "sentences": trial.rollout.sentences}
            | trial.rollout.sketch.model_dump()
            for trial in trials[:SAMPLES_KEPT]
        ]
        # Perplexity alone would reward a story model that has stopped listening to its sketch.
        return Validation(metrics, samples, (min(faithfulness, FAITHFUL_ENOUGH), -perplexity))

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        config = self.config.model_dump(by_alias=True)
        self.model.manifest = self.model.manifest.model_copy(
            update={"config": config, "metrics": metrics}
        )
        self.model.save(folder)

    def _known(self, story: Story, chance: random.Random, reveal: float) -> Sketch:
        sketch, first = story.sketch, self.model.markup.first
        events = [
            event if index >= first and chance.random() < reveal else None
            for index, event in enumerate(sketch.events)
        ]
        return Sketch(events=events, order=sketch.order)

    def _cut(self, story: Story) -> Story:
        """The story up to the last sentence that the networks have room for."""
        if self.model.holds(story):
            return story
        lengths = range(1, len(story.sentences))
        fitting = bisect(lengths, False, key=lambda n: not self.model.holds(story.beginning(n)))
        return story.beginning(fitting)

    def _faithfulness(self, planned: Sequence[Trial], written: Sequence[Trial]) -> float:
        first = self.model.markup.first
        used = [
            verb_used
            for plan, story in zip(planned, written, strict=True)
            for verb_used in verbs_used(
                [event.verb for event in plan.rollout.sketch.events[first:] if event],
                (story.rollout.sentences or [])[first:],
            )
        ]
        return fmean(used) if used else 0.0


def check_start(config: Config) -> None:
    """Refuse a model that will not load, and download one that is not here yet."""
    if config.init is None:
        load_backbone(config.model)
    else:
        Manifest.read(find_model(config.init))


def starting_model(config: Config, manifest: Manifest) -> Bpot:
    """The model before its first update; every process that calls this builds the same one."""
    torch.manual_seed(derive(config.seed, "weights"))
    if config.init is None:
        return Bpot.from_backbone(config.model, manifest)
    return Bpot.load(find_model(config.init), manifest)


def describe_corpus(config: Config, corpus: Corpus) -> Manifest:
    """The manifest of a model that is to be trained on this corpus."""
    stories = corpus.train
    has_prompts = 2 * sum(bool(story.prompt) for story in stories) > len(stories)
    return Manifest(
        kind="bpot",
        input=config.input or ("prompt" if has_prompts else "opening"),
        length=max(2, median_low(len(story.sentences) for story in stories)),
        data_fingerprint=corpus.fingerprint,
    )


def usable(model: Bpot, stories: Sequence[Story]) -> list[Story]:
    """The stories that have an input, and a sentence to learn that fits after it."""
    least = model.markup.first + 1
    return [
        story
        for story in stories
        if len(story.sentences) >= least
        and model.input_of(story)
        and model.holds(story.beginning(least))
    ]


def make_task(config: Config, model: Bpot, corpus: Corpus) -> BpotTask:
    train, valid = usable(model, corpus.train), usable(model, corpus.valid)
    if not train:
        need = "two sentences" if model.markup.first else "a prompt or title"
        raise UserError(
            f"No training story can be used: each needs {need}, within the model's "
            f"{model.markup.positions} positions."
        )
    return BpotTask(
        model, config, Epochs(train, config.seed, config.flashback_share), valid or train
    )
