"""BPOT's bidirectional pretraining (eq. 4) of the sketch model.

The paper's eq. 10 and 11 contradict its prose. We follow the prose: the weight of order prediction
falls from 3 to 1 as that of infilling rises from 1 to 3.
"""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import median_low
from typing import Any, Self

import torch
from torch import Tensor

from basics.batches import batches
from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say, warn
from planners.bpot.pretrained import EventModel, MaskedSketch
from planners.models.lora import for_training
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest
from planners.scoring import Scores, score
from planners.sequences import longest_fitting, padded
from rl.algorithms.losses import Loss, supervised_loss
from rl.config import Config
from rl.effects import Start
from rl.rollout.engine import RolloutRequest
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.epochs import Epochs
from rl.tasks.initial_model import check_initial_model, describe_start, sketch_backbone
from rl.trainer.batch import Sequences, TrainBatch
from rl.trainer.task import Fetch, Generate, Task, supervised_only, validation_stories
from rl.trainer.validation import NO_VALIDATION, Validation
from stories.corpus import Corpus
from stories.metrics.text import macro_f1
from stories.story import Sketch, Story, untitled

VALIDATION_BATCH = 8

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


def hidden_losses(model: EventModel, sketches: Sequence[MaskedSketch], scores: Scores) -> Tensor:
    """The losses of what was asked for. The rest of eq. 4 is copying."""
    masked = [[place in p.masked for place in range(len(p.sketch.events))] for p in sketches]
    in_masked = padded(masked, scores.tokens.device).bool()[scores.cells]
    if sketches[0].hide_order:
        labels = torch.tensor(model.markup.order_tokens, device=in_masked.device)
        return scores.losses[torch.isin(scores.tokens, labels) & ~in_masked]
    return scores.losses[in_masked & model.actions.is_text(scores.tokens)]


@dataclass
class PretrainingTask(Task):
    model: EventModel
    config: Config
    epochs: Epochs
    valid: Sequence[Story]

    @classmethod
    def check(cls, config: Config) -> Config:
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
        manifest = Manifest(
            kind="pretrained",
            input="events",
            length=min(
                median_low(len(story.sentences) for story in corpus.train), MAX_USUAL_LENGTH
            ),
            plan=config.plan,
            mask_unit=config.mask_unit,
            data_fingerprint=corpus.fingerprint,
        )
        task = cls.build(config, manifest, corpus, run.joinpath)
        if unusable := sum(not _can_learn(task.model, story) for story in corpus.train):
            warn(f"{unusable:,} training sequences are left out. Each needs two events that fit.")
        warn_of_cuts(task.epochs.stories, partial(_fitting, task.model))
        if not task.valid:
            say(NO_VALIDATION)
        steps = math.ceil(config.epochs * len(task.epochs) / config.batch_size)
        return config.where_unset(steps=steps), manifest

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> EventModel:
        torch.manual_seed(derive(config.seed, "weights"))
        model = EventModel(sketch_backbone(config), manifest)
        model.sketch_model = for_training(model.sketch_model, config.lora, model.markup.vocabulary)
        return model

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        model = cls.build_model(config, manifest)
        pieces = fitted(list(map(untitled, corpus.train)), partial(_fitting, model), config)
        train, valid = (
            [story for story in stories if _can_learn(model, story)]
            for stories in (pieces, validation_stories(corpus, fetch))
        )
        if not train:
            raise UserError(
                "No training sequence can be used: each needs two events that fit the model."
            )
        return cls(model, config, Epochs(train, config.seed, config.flashback_share), valid)

    def examples(self, step: int) -> list[Exercise]:
        stories = enumerate(self.epochs.batch(step, self.config.batch_size))
        return [self._exercise(s, derive(self.config.seed, "masks", step, i)) for i, s in stories]

    def train_batch(
        self, step: int, examples: list[Exercise], advantages: Tensor | None
    ) -> TrainBatch:
        sequences = {
            name: Sequences([self.model.output(example[name]) for example in examples])
            for name in self._weights(step)
        }
        return TrainBatch(examples, sequences)

    def loss(self, step: int, batch: TrainBatch, counts: Mapping[str, float]) -> Loss:
        terms, metrics = [], {}
        for name, weight in self._weights(step).items():
            scores = score(self.model.sketch_model, batch.sequences[name].outputs)
            terms.append(weight * supervised_loss(scores.losses, counts[name]))
            sketches = [example[name] for example in batch.examples]
            metrics[f"loss/{name}"] = hidden_losses(self.model, sketches, scores)
        return Loss(torch.stack(terms).sum(), metrics)

    def data_metrics(self, step: int, examples: list[Exercise]) -> dict[str, float]:
        whole = zip(examples, self.epochs.batch(step, len(examples)), strict=True)
        cut = sum(each["order"].sketch != story.sketch for each, story in whole)
        return {"data/cut": cut} | {f"weight/{k}": v for k, v in self._weights(step).items()}

    def validate(self, generate: Generate, quick: bool) -> Validation:
        stories = self.valid[: self.config.valid_size]
        exercises = [self._exercise(story, seed) for seed, story in enumerate(stories)]
        losses = {
            name: generate(
                RolloutRequest(_losses, [each[name] for each in exercises], ("sketch_model",))
            )
            for name in dict.fromkeys(["infilling", *self._weights(1)])
        }
        whole = Validation.of([sums[:2] for name in self._weights(1) for sums in losses[name]])
        *_, loss, tokens = map(sum, zip(*losses["infilling"], strict=True))
        metrics, samples = whole.metrics | {"valid/infilling_loss": loss / max(tokens, 1)}, []
        if self.config.plan == "sketch" and not quick:
            sketches = [each["order"].sketch for each in exercises]
            found = generate(RolloutRequest(_orders, sketches, ("sketch_model",)))
            gold = [label for sketch in sketches for label in sketch.order]
            metrics["valid/order_f1"] = macro_f1(gold, [label for o in found for label in o])
            metrics["valid/order_f1_always_before"] = macro_f1(gold, ["before"] * len(gold))
            samples = [
                sketch.model_dump() | {"order": order, "gold_order": sketch.order}
                for sketch, order in zip(sketches, found, strict=True)
            ]
        return Validation(metrics, samples, whole.merit)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.model.manifest = self.model.manifest.after(metrics)
        self.model.save(folder)

    def _weights(self, step: int) -> dict[str, float]:
        progress = (step - 1) / max((self.config.steps or 1) - 1, 1)
        return task_weights(self.config.pretraining.tasks, progress)

    def _exercise(self, story: Story, seed: int) -> Exercise:
        sketch = story.beginning(_fitting(self.model, story)).sketch
        return exercise(sketch, random.Random(seed), self.config.pretraining.mask)


def _can_learn(model: EventModel, story: Story) -> bool:
    return len(story.sentences) > 1 and model.fits(story.beginning(2).sketch)


def _fitting(model: EventModel, story: Story) -> int:
    return longest_fitting(len(story.sentences), lambda n: model.fits(story.beginning(n).sketch))


@torch.no_grad()
def _losses(
    model: EventModel, _: int, sketches: Sequence[MaskedSketch]
) -> list[tuple[float, int, float, int]]:
    """For a few at a time: the summed loss and the tokens, of all and of what was hidden."""
    sums = []
    for few in batches(sketches, VALIDATION_BATCH):
        scores = model.score(few)
        whole, hidden = scores.losses, hidden_losses(model, few, scores)
        sums.append((whole.sum().item(), len(whole), hidden.sum().item(), len(hidden)))
    return sums


def _orders(model: EventModel, _: int, sketches: Sequence[Sketch]) -> list[Any]:
    return model.orders(sketches)
