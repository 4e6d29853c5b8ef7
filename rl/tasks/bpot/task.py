"""BPOT under `objective=supervised`. The other objectives add a reward to this task."""

import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from statistics import fmean, median_low
from typing import Literal, Self

from torch import Tensor

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say, warn
from planners.bpot.model import Bpot
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from planners.scoring import Scores, score
from rl.algorithms.advantages import assign_credit
from rl.algorithms.losses import Loss, supervised_loss, transport_loss
from rl.config import Config
from rl.effects import Start
from rl.rewards.functions import RewardFunction, reward_functions
from rl.rewards.likelihood import sentence_losses
from rl.rollout.engine import RolloutRequest
from rl.tasks.bpot.rollouts import Example, event_metrics, roll_out
from rl.tasks.bpot.validation import predict, summarise
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.epochs import Epochs
from rl.tasks.initial_model import (
    check_initial_model,
    describe_start,
    inherited_input,
    initial_model,
)
from rl.trainer.batch import Sequences, TrainBatch
from rl.trainer.task import Fetch, Generate, Task, validation_stories
from rl.trainer.validation import NO_VALIDATION, Validation
from rl.transport import Transport
from stories.corpus import Corpus
from stories.story import Sketch, Story, heading, untitled

AUTHORS_ETA = 2.5
CHARACTERS_A_TOKEN = 4
NEARLY_ALL = 0.99


@dataclass
class BpotTask(Task):
    model: Bpot
    config: Config
    epochs: Epochs
    valid: Sequence[Story] = ()
    reward_functions: Mapping[str, RewardFunction] = field(default_factory=dict)

    @classmethod
    def check(cls, config: Config) -> Config:
        if config.graph:
            Manifest.read(find_model(config.graph), kind="graphplan")
        return check_initial_model(config)

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        return describe_start(config)

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        stories = corpus.train
        manifest = Manifest(
            kind="bpot",
            input=config.input or _usual_input(config, stories),
            length=min(max(2, median_low(len(s.sentences) for s in stories)), MAX_USUAL_LENGTH),
            longest=sorted(len(s.sentences) for s in stories)[len(stories) * 19 // 20],
            plan=config.plan,
            mask_unit=config.mask_unit,
            data_fingerprint=corpus.fingerprint,
        )
        task = cls.build(config, manifest, corpus, run.joinpath)
        config = config.with_steps(math.ceil(config.epochs * len(task.epochs) / config.batch_size))
        config = config.where_unset(input=manifest.input, eta=usual_eta(config))
        if unusable := sum(not task.model.can_learn(story) for story in stories):
            warn(f"{unusable:,} training stories are left out. Each needs {_needs(task.model)}.")
        warn_of_cuts(task.epochs.stories, lambda story: len(task.model.cut(story).sentences))
        if not task.valid:
            say(NO_VALIDATION)
        if config.objective != "supervised" and (config.warmup or 0) >= (config.steps or 0):
            warn(f"warmup={config.warmup} takes all the steps, so {config.objective} never starts.")
        if config.eta and not config.uses_ot_reward:
            warn(f"eta={config.eta} adds the OT loss without the OT reward; eta=0 leaves it out.")
        return config, manifest

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> Bpot:
        return initial_model(config, manifest)

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        model = cls.build_model(config, manifest)
        train = list(filter(model.can_learn, corpus.train))
        pieces = fitted(train, lambda story: len(model.cut(story).sentences), config)
        train = train if pieces is train else list(filter(model.can_learn, pieces))
        valid = list(filter(model.can_learn, validation_stories(corpus, fetch)))
        if not train:
            raise UserError(f"No training story can be used: each needs {_needs(model)}.")
        epochs = Epochs(train, config.seed, config.flashback_share)
        functions = reward_functions(config) if config.objective == "policy_gradient" else {}
        return cls(model, config, epochs, valid, functions)

    @property
    def transport(self) -> Transport:
        return Transport.of(self.config)

    def is_past_warmup(self, step: int) -> bool:
        return step > (self.config.warmup or 0)

    def samples(self, step: int) -> int:
        """How many rollouts of each example the objective needs."""
        return 0

    def examples(self, step: int) -> list[Example]:
        config, examples = self.config, []
        for index, story in enumerate(self.epochs.batch(step, config.batch_size)):
            seed = derive(config.seed, "example", step, index)
            chance = random.Random(seed)
            generated = chance.random() < config.generated_share and self.model.plans
            generated &= not (config.objective == "grpo" and self.is_past_warmup(step))
            story = self.model.cut(self._varied(story, random.Random(derive(seed, "variant"))))
            known, samples = self._known(story, chance), max(self.samples(step), int(generated))
            examples.append(Example(story, known, seed, samples, generated))
        return examples

    def rollout_request(self, step: int, examples: list[Example]) -> RolloutRequest | None:
        if not any(example.samples for example in examples):
            return None
        temperature = self.config.temperature if self.config.objective == "policy_gradient" else 0
        functions = self.reward_functions.values() if self.is_rewarded(step) else ()
        write = any(function.needs_stories for function in functions)
        networks = self.model.networks[: None if write else 1]
        return RolloutRequest(
            partial(roll_out, temperature=temperature, write=write), examples, networks
        )

    def reward_tokens(self, example: Example) -> int:
        outputs = [rollout.output for rollout in example.rollouts]
        story = len(example.story.text) // CHARACTERS_A_TOKEN
        return sum(len(output.source) + 2 * len(output.tokens) + story for output in outputs)

    def train_batch(
        self, step: int, examples: list[Example], advantages: Tensor | None
    ) -> TrainBatch:
        """The real stories and their sketches. Any `advantages` weigh the sketches' events."""
        model = self.model
        stories = [model.story_output(e.story, e.training_sketch) for e in examples]
        sequences = {"story": Sequences(stories)}
        if model.plans:
            sketches = [model.sketch_output(e.story, e.known) for e in examples]
            sequences["sketch"] = Sequences(sketches, advantages=advantages)
        return TrainBatch(examples, sequences)

    def loss(
        self, step: int, batch: TrainBatch, counts: Mapping[str, float], weight: float = 1
    ) -> Loss:
        """The story's loss and the sketch's, times `weight`, plus η times the transport loss."""
        model, config = self.model, self.config
        stories = batch.sequences["story"].outputs
        if not model.plans:
            losses = score(model.story_model, stories).losses
            return Loss(weight * supervised_loss(losses, counts["story"]), {"loss/story": losses})

        sketch, story = model.score(batch.sequences["sketch"].outputs, stories)
        story_loss = supervised_loss(story.losses, counts["story"])
        sketch_loss = self.sketch_loss(sketch, batch, counts)
        coupling = self.transport.couple(sketch.embeddings(), story.embeddings(), story.mask)
        ot_loss = transport_loss(coupling.cost, coupling.plan, counts["examples"])
        eta = (config.eta or 0) if self.is_past_warmup(step) else 0

        metrics = {"loss/story": story.losses, "loss/sketch": sketch.losses}
        metrics |= sketch_loss.metrics | ot_loss.metrics | coupling.diagnostics()
        if not self.is_rewarded(step):  # For comparison, the reward that the real sketch earns.
            rewards = -sentence_losses(story, model.actions, config.sentence_loss)
            credit = assign_credit(config.credit, rewards, coupling.plan, story.mask)
            metrics["reward/mean"] = credit[story.mask]
        return Loss(weight * (story_loss + sketch_loss.value) + eta * ot_loss.value, metrics)

    def sketch_loss(self, gold: Scores, batch: TrainBatch, counts: Mapping[str, float]) -> Loss:
        """The sketch model's term of the loss. `gold` is its pass over the real sketches."""
        by_event = batch.sequences["sketch"].advantages
        weights = None if by_event is None else by_event[gold.cells]
        return Loss(supervised_loss(gold.losses, counts["sketch"], weights), {})

    def data_metrics(self, step: int, examples: list[Example]) -> dict[str, float]:
        whole = self.epochs.batch(step, len(examples))
        metrics: dict[str, float] = {"data/cut": sum(not self.model.holds(s) for s in whole)}
        rollouts = [rollout for example in examples for rollout in example.rollouts]
        if rollouts:
            metrics["rollout/staleness"] = step - 1 - min(rollout.version for rollout in rollouts)
        return metrics | event_metrics(e for r in rollouts for e in r.sketch.events[r.first :])

    def validation_examples(self) -> list[Example]:
        valid = enumerate(self.valid[: self.config.valid_size])
        stories = (self.model.cut(self._with_input(s, random.Random(n))) for n, s in valid)
        return [Example(story, Sketch.blank(story.sketch.order), samples=1) for story in stories]

    def validate(self, generate: Generate, quick: bool) -> Validation:
        examples, networks = self.validation_examples(), self.model.networks
        function = partial(predict, transport=self.transport, write=not quick)
        return summarise(generate(RolloutRequest(function, examples, networks)), self.config, quick)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.model.manifest = self.model.manifest.after(metrics)
        self.model.save(folder)

    def _varied(self, story: Story, chance: random.Random) -> Story:
        story, length = self._with_input(story, chance), len(story.sentences)
        is_shortened = length > 2 and chance.random() < self.config.shorten
        return story.beginning(chance.randrange(2, length)) if is_shortened else story

    def _with_input(self, story: Story, chance: random.Random) -> Story:
        """Under `input=any`, a story that loses its title is written from its opening."""
        if self.model.manifest.input != "any" or chance.random() < self.config.prompt_share:
            return story
        return untitled(story) if self.model.can_learn(untitled(story)) else story

    def _known(self, story: Story, chance: random.Random) -> Sketch:
        sketch, first = story.sketch, self.model.input_of(story).first
        events = [
            event if index >= first and chance.random() < self.config.reveal else None
            for index, event in enumerate(sketch.events)
        ]
        return Sketch(events=events, order=sketch.order)


def _usual_input(config: Config, stories: Sequence[Story]) -> Literal["opening", "prompt", "any"]:
    """A model that took any input would read most of a corpus's prompts as opening sentences."""
    if 2 * sum(bool(story.prompt) for story in stories) <= len(stories):
        return inherited_input(config) or "opening"
    return "prompt" if fmean(bool(heading(s)) for s in stories) >= NEARLY_ALL else "any"


def usual_eta(config: Config) -> float:
    return AUTHORS_ETA if config.uses_ot_reward and config.objective != "grpo" else 0.0


def _needs(model: Bpot) -> str:
    start = "a prompt and a sentence" if model.manifest.input == "prompt" else "two sentences"
    return f"{start} that fit the model's {model.markup.positions} positions"
