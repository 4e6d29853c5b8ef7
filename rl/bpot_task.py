"""BPOT as a task for the learner loop: its batches, its rollouts and its validation."""

import math
import random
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
from planners.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from rl.config import Config
from rl.epochs import Epochs, longest_fitting
from rl.extra_rewards import ExtraReward, extra_rewards
from rl.group import Group
from rl.objectives import Objective
from rl.rollouts import Example, Trial, roll_out, try_out
from rl.run import Run
from rl.task import Method, Validation, Work
from stories.corpus import Corpus
from stories.errors import UserError
from stories.metrics import verbs_used
from stories.seeds import derive
from stories.story import Sketch, Story
from stories.terminal import warn

AUTHORS_ETA = 2.5


@dataclass(frozen=True)
class BpotTask:
    model: Bpot
    config: Config
    epochs: Epochs
    valid: Sequence[Story]
    extras: Sequence[ExtraReward] = ()

    def settings(self, step: int) -> Config:
        """The configuration in force: the warm-up is purely supervised."""
        if step > (self.config.warmup or 0):
            return self.config
        return self.config.model_copy(update={"objective": "supervised", "eta": 0})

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
        return Objective(self.model, self.settings(step), group, self.extras)(share)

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
        losses = [trial.loss for trial in trials]
        if quick:
            return Validation.of(losses)
        samples = [
            {"input": t.text, "sentences": t.rollout.sentences} | t.rollout.sketch.model_dump()
            for t in trials
        ]
        by_chance = self._verbs_used(trials[1:] + trials[:1], trials)
        return Validation.of(losses, self._verbs_used(trials, trials), by_chance, samples)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.model.manifest = self.model.manifest.after(self.config.as_dict(), metrics)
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
        length = len(story.sentences)
        return story.beginning(
            longest_fitting(length, lambda n: self.model.holds(story.beginning(n)))
        )

    def _verbs_used(self, planned: Sequence[Trial], written: Sequence[Trial]) -> list[bool]:
        first = self.model.markup.first
        return [
            verb_used
            for plan, story in zip(planned, written, strict=True)
            for verb_used in verbs_used(
                [event.verb for event in plan.rollout.sketch.events[first:] if event],
                (story.rollout.sentences or [])[first:],
            )
        ]


def _check(config: Config) -> Config:
    if config.init is None:
        load_backbone(config.model)
    else:
        Manifest.read(find_model(config.init), kind="bpot")
    if config.graph:
        Manifest.read(find_model(config.graph), kind="graphplan")
    return config


def _settle(config: Config, run: Run, corpus: Corpus) -> tuple[Config, Manifest]:
    stories = corpus.train
    has_prompts = 2 * sum(bool(story.prompt) for story in stories) > len(stories)
    manifest = Manifest(
        kind="bpot",
        input=config.input or ("prompt" if has_prompts else "opening"),
        length=min(max(2, median_low(len(s.sentences) for s in stories)), MAX_USUAL_LENGTH),
        data_fingerprint=corpus.fingerprint,
    )
    task = _task(config, manifest, run, corpus)
    steps = config.steps or math.ceil(config.epochs * len(task.epochs) / config.batch_size)
    config = config.where_unset(
        steps=steps,
        input=manifest.input,
        warmup=steps * 3 // 4 if config.objective == "policy_gradient" else 0,
        eta=AUTHORS_ETA if config.uses_ot_reward else 0.0,
    )
    if unusable := len(stories) - len(task.epochs.stories):
        warn(f"{unusable:,} training stories are left out. Each needs {_needs(task.model)}.")
    if task.valid is task.epochs.stories:
        warn("There are no validation stories, so training stories stand in for them.")
    if config.objective != "supervised" and (config.warmup or 0) >= steps:
        warn(f"warmup={config.warmup} takes all the steps, so {config.objective} never starts.")
    if config.eta and not config.uses_ot_reward:
        warn(f"eta={config.eta} adds the OT loss without the OT reward; eta=0 leaves it out.")
    return config, manifest


def starting_model(config: Config, manifest: Manifest) -> Bpot:
    torch.manual_seed(derive(config.seed, "weights"))
    if config.init is None:
        return Bpot.from_backbone(config.model, manifest)
    return Bpot.load(find_model(config.init), manifest)


def _task(config: Config, manifest: Manifest, _: Run, corpus: Corpus) -> BpotTask:
    model = starting_model(config, manifest)
    train, valid = _usable(model, corpus.train), _usable(model, corpus.valid)
    if not train:
        raise UserError(f"No training story can be used: each needs {_needs(model)}.")
    epochs = Epochs(train, config.seed, config.flashback_share)
    return BpotTask(model, config, epochs, valid or train, extra_rewards(config, model))


def _usable(model: Bpot, stories: Sequence[Story]) -> list[Story]:
    least = model.markup.first + 1
    return [
        story
        for story in stories
        if len(story.sentences) >= least
        and model.input_of(story)
        and model.holds(story.beginning(least))
    ]


def _needs(model: Bpot) -> str:
    start = "two sentences" if model.markup.first else "a prompt and a sentence"
    return f"{start} that fit the model's {model.markup.positions} positions"


METHOD = Method(_check, _settle, starting_model, _task)
