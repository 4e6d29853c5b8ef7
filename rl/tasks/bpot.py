"""BPOT as a task for the learner loop: its batches, its rollouts and its validation."""

import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean, median_low
from typing import Any

from torch import Tensor

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import warn
from planners.bpot.model import Bpot
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from rl.config import MAIN_REWARDS, Config
from rl.paths import as_given
from rl.rewards.functions import Reward, own_rewards
from rl.runs.folder import Run
from rl.tasks.bpot_loss import Objective
from rl.tasks.bpot_rollouts import Example, roll_out
from rl.tasks.bpot_validation import summarise, try_out
from rl.tasks.epochs import Epochs
from rl.tasks.initial_model import check_start, starting_model
from rl.tasks.method import Method
from rl.trainer.task import Metrics, Sizes, Validation, Work
from stories.annotation import Annotator
from stories.corpus import Corpus
from stories.story import Sketch, Story

AUTHORS_ETA = 2.5


@dataclass(frozen=True)
class BpotTask:
    model: Bpot
    config: Config
    epochs: Epochs
    valid: Sequence[Story]
    own_rewards: Mapping[str, Reward] = field(default_factory=dict)

    def settings(self, step: int) -> Config:
        """The configuration in force: the warm-up is purely supervised."""
        if step > (self.config.warmup or 0):
            return self.config
        reward = self.config.reward if self.config.reward in MAIN_REWARDS else "sentence"
        return self.config.model_copy(
            update={"objective": "supervised", "eta": 0, "reward": reward}
        )

    def batch(self, step: int) -> list[Example]:
        config = self.settings(step)
        examples = []
        for index, story in enumerate(self.epochs.batch(step, config.batch_size)):
            seed = derive(config.seed, "example", step, index)
            chance = random.Random(seed)
            generated = chance.random() < config.generated_share and self.model.plans
            wanted = {"supervised": generated, "weighted": 1, "policy_gradient": config.samples}
            story = self.model.cut(story)
            known = self._known(story, chance, config.reveal)
            examples.append(Example(story, known, seed, int(wanted[config.objective]), generated))
        return examples

    def rollouts(self, step: int, batch: list[Example]) -> Work | None:
        if not any(example.wanted for example in batch):
            return None
        temperature = self.config.temperature if self.config.objective == "policy_gradient" else 0
        is_rewarded = self.settings(step).objective == "policy_gradient"
        write = is_rewarded and any(reward.needs_stories for reward in self.own_rewards.values())
        networks = ("sketch_model", "story_model") if write else ("sketch_model",)
        return Work(partial(roll_out, temperature=temperature, write=write), batch, networks)

    def sizes(self, step: int, part: list[Example]) -> Sizes:
        return Objective(self.model, self.settings(step)).sizes(part)

    def loss(self, step: int, part: list[Example], sizes: Sizes) -> tuple[Tensor, Metrics]:
        return Objective(self.model, self.settings(step), self.own_rewards)(part, sizes)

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
        stories = map(self.model.cut, self.valid[: self.config.valid_size])
        examples = [Example(story, Sketch.blank(story.sketch.order), wanted=1) for story in stories]
        networks = tuple(name for name, _ in self.model.named_children())
        work = Work(partial(try_out, config=self.config, write=not quick), examples, networks)
        return summarise(run(work), self.config, quick)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.model.manifest = self.model.manifest.after(as_given(self.config).as_dict(), metrics)
        self.model.save(folder)

    def _known(self, story: Story, chance: random.Random, reveal: float) -> Sketch:
        sketch, first = story.sketch, self.model.markup.first
        events = [
            event if index >= first and chance.random() < reveal else None
            for index, event in enumerate(sketch.events)
        ]
        return Sketch(events=events, order=sketch.order)


def _check(config: Config) -> Config:
    if config.graph:
        Manifest.read(find_model(config.graph), kind="graphplan")
    if "order" in own_rewards(config):
        Annotator().check()
    return check_start(config)


def _settle(config: Config, run: Run, corpus: Corpus) -> tuple[Config, Manifest]:
    stories = corpus.train
    has_prompts = 2 * sum(bool(story.prompt) for story in stories) > len(stories)
    manifest = Manifest(
        kind="bpot",
        input=config.input or ("prompt" if has_prompts else "opening"),
        length=min(max(2, median_low(len(s.sentences) for s in stories)), MAX_USUAL_LENGTH),
        plan=config.plan,
        mask_unit=config.mask_unit,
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


def _task(config: Config, manifest: Manifest, _: Run, corpus: Corpus) -> BpotTask:
    model = starting_model(config, manifest)
    train, valid = (list(filter(model.can_learn, part)) for part in (corpus.train, corpus.valid))
    if not train:
        raise UserError(f"No training story can be used: each needs {_needs(model)}.")
    epochs = Epochs(train, config.seed, config.flashback_share)
    return BpotTask(model, config, epochs, valid or train, own_rewards(config))


def _needs(model: Bpot) -> str:
    start = "two sentences" if model.markup.first else "a prompt and a sentence"
    return f"{start} that fit the model's {model.markup.positions} positions"


METHOD = Method(_check, _settle, starting_model, _task)
