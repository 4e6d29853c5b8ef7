"""BPOT's bidirectional pretraining (eq. 4) of the sketch model.

The paper's eq. 10 and 11 contradict its prose. We follow the prose: the weight of order prediction
falls from 3 to 1 as that of infilling rises from 1 to 3.
"""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Self

import torch

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say, warn
from planners.bpot.pretrained import EventModel, MaskedSketch
from planners.draft import SKETCH, Draft
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest
from planners.sequences import longest_fitting
from rl.config import Config
from rl.effects import Start
from rl.rollout.group import Group, Job
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.initial_model import (
    check_initial_model,
    describe_start,
    sketch_backbone,
    trainable_writer,
)
from rl.trainer.epochs import Epochs
from rl.trainer.task import Fetch, Run, Task, supervised_only, validation_rows
from rl.trainer.trajectory import Example, Trajectory, by_token
from rl.trainer.validation import NO_VALIDATION, Validation
from stories.corpus import Corpus
from stories.prompt import Prompt
from stories.story import Sketch, Story, untitled
from stories.words import macro_f1

Exercise = dict[str, MaskedSketch]
"""One sketch, posed as each of the pretraining tasks."""


def exercise(sketch: Sketch, chance: random.Random, mask: float) -> Exercise:
    places = range(len(sketch.events))
    masked = [place for place in places if chance.random() < mask] or [chance.choice(places)]
    return {
        "infilling": MaskedSketch(sketch, frozenset(masked)),
        "order": MaskedSketch(sketch, frozenset([chance.choice(places)]), hide_order=True),
        "autoregressive": MaskedSketch(sketch, frozenset(places[1:])),
    }


def task_weights(tasks: str, progress: float) -> dict[str, float]:
    if tasks == "joint":
        return {"infilling": 1 + 2 * progress, "order": 3 - 2 * progress}
    return {tasks: 1}


@dataclass
class PretrainingTask(Task):
    model: EventModel
    valid: Sequence[Story] = ()

    @classmethod
    def check(cls, config: Config, prompts: Sequence[Prompt]) -> Config:
        if not prompts[0].story:
            raise UserError("Pretraining learns from events, and the data has only prompts.")
        tasks = config.pretraining.tasks
        if config.plan == "none" or (config.plan == "events" and tasks in ("joint", "order")):
            raise UserError(
                f"plan={config.plan} leaves nothing for pretraining.tasks={tasks} to learn."
            )
        return check_initial_model(supervised_only(config), needs_story_model=False)

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        return describe_start(config, needs_story_model=False)

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        stories = corpus.stories("train")
        manifest = Manifest(
            kind="pretrained",
            input="events",
            length=min(median_low(len(story.sentences) for story in stories), MAX_USUAL_LENGTH),
            plan=config.plan,
            mask_unit=config.mask_unit,
            data_fingerprint=corpus.fingerprint,
        )
        task = cls.build(config, manifest, corpus, run.joinpath)
        if unusable := sum(not _can_learn(task.model, story) for story in stories):
            warn(f"{unusable:,} training sequences are left out. Each needs two events that fit.")
        warn_of_cuts(task.epochs.stories, partial(_fitting, task.model))
        if not task.valid:
            say(NO_VALIDATION)
        steps = math.ceil(config.epochs * len(task.epochs) / config.batch_size)
        return config.where_unset(steps=steps), manifest

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> EventModel:
        torch.manual_seed(derive(config.seed, "weights"))
        return trainable_writer(EventModel.of(sketch_backbone(config), manifest), config)

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        model = cls.build_model(config, manifest)
        pieces = fitted(
            list(map(untitled, corpus.stories("train"))), partial(_fitting, model), config
        )
        train, valid = (
            [story for story in stories if _can_learn(model, story)]
            for stories in (pieces, validation_rows(corpus, fetch))
        )
        if not train:
            raise UserError(
                "No training sequence can be used: each needs two events that fit the model."
            )
        return cls(model, config, Epochs(train, config.seed, config.flashback_share), valid)

    def groups(self, step: int) -> list[Group]:
        stories = enumerate(self.epochs.batch(step, self.config.batch_size))
        return [self._group(s, derive(self.config.seed, "masks", step, i)) for i, s in stories]

    def trajectories(self, step: int, group: Group) -> Example:
        return [self._trajectory(group, *each) for each in self._weights(step).items()]

    def data_metrics(self, step: int, groups: list[Group]) -> dict[str, float]:
        whole = zip(groups, self.epochs.batch(step, len(groups)), strict=True)
        cut = sum(group.draft.plan != story.sketch for group, story in whole)
        return {"data/cut": cut} | {f"weight/{k}": v for k, v in self._weights(step).items()}

    def validate(self, run: Run, quick: bool) -> Validation:
        groups = [
            self._group(s, seed) for seed, s in enumerate(self.valid[: self.config.valid_size])
        ]
        names = dict.fromkeys(["infilling", *self._weights(1)])
        posed = [self._trajectory(group, name) for name in names for group in groups]
        scored = list(
            zip(posed, run(Job("score", [(SKETCH, t.output) for t in posed])), strict=True)
        )
        own = [each.losses for t, each in scored if t.term in self._weights(1)]
        whole = Validation.of([(losses.sum().item(), len(losses)) for losses in own])
        hidden = torch.cat([each.losses[t.reported] for t, each in scored if t.term == "infilling"])
        metrics = whole.metrics | {
            "valid/infilling_loss": hidden.sum().item() / max(len(hidden), 1)
        }
        if quick or self.config.plan != "sketch":
            return Validation(metrics, [], whole.merit)
        sketches = [group.draft.plan for group in groups]
        outputs = run(Job("decode", [(SKETCH, self.model.order_input(s)) for s in sketches]))
        found = [self.model.format.read_sketch(output).order for output in outputs]
        gold = [label for sketch in sketches for label in sketch.order]
        metrics["valid/order_f1"] = macro_f1(gold, [label for o in found for label in o])
        metrics["valid/order_f1_always_before"] = macro_f1(gold, ["before"] * len(gold))
        samples = [
            sketch.model_dump() | {"order": order, "gold_order": sketch.order}
            for sketch, order in zip(sketches, found, strict=True)
        ]
        return Validation(metrics, samples, whole.merit)

    def _weights(self, step: int) -> dict[str, float]:
        progress = (step - 1) / max((self.config.steps or 1) - 1, 1)
        return task_weights(self.config.pretraining.tasks, progress)

    def _group(self, story: Story, seed: int) -> Group:
        sketch = story.beginning(_fitting(self.model, story)).sketch
        return Group(Draft(Prompt(text=""), sketch, seed=seed))

    def _trajectory(self, group: Group, name: str, weight: float = 1) -> Trajectory:
        """The logged loss is of what was asked for. The rest of eq. 4 is copying."""
        sketch, chance = group.draft.plan, random.Random(group.draft.seed)
        posed = exercise(sketch, chance, self.config.pretraining.mask)[name]
        output, format = self.model.output(posed), self.model.format
        masked = by_token(
            output, torch.tensor([n in posed.masked for n in range(len(sketch.events))])
        )
        markup = format.order_tokens if posed.hide_order else [*format.vocabulary.markup.values()]
        is_markup = torch.isin(torch.tensor(output.scored), torch.tensor(markup))
        hidden = is_markup & ~masked if posed.hide_order else masked & ~is_markup
        return replace(Trajectory.real(SKETCH, output, weight), term=name, reported=hidden)


def _can_learn(model: EventModel, story: Story) -> bool:
    return len(story.sentences) > 1 and model.fits(story.beginning(2).sketch)


def _fitting(model: EventModel, story: Story) -> int:
    return longest_fitting(len(story.sentences), lambda n: model.fits(story.beginning(n).sketch))
