"""Training GraphPlan. `prepare` builds the planner, and then the trainer trains the writer."""

import math
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from statistics import fmean, median_low
from typing import Self

import torch
from torch import Tensor

from basics.files import whole_folder
from basics.seeds import derive
from basics.terminal import say, warn
from planners.graphplan.embeddings import load_encoder
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import Lexicon
from planners.graphplan.model import PlanWriter
from planners.graphplan.pipeline import PLANNER, WRITER
from planners.graphplan.settings import DECAY, PlannerSettings
from planners.models.backbones import GPT2
from planners.models.lora import for_training, stored_settings
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from planners.request import GenerationRequest
from planners.scoring import score
from rl.algorithms.losses import Loss, supervised_loss
from rl.config import Config
from rl.effects import Start, used_settings
from rl.paths import as_given
from rl.rollout.engine import RolloutRequest
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.epochs import Epochs
from rl.trainer.batch import Sequences, TrainBatch
from rl.trainer.checkpoint_manager import MODEL, CheckpointManager
from rl.trainer.task import Fetch, Generate, Task, supervised_only, validation_stories
from rl.trainer.validation import NO_VALIDATION, Validation
from stories.corpus import Corpus
from stories.story import Story

NEAR_CHANCE = 0.55


@dataclass
class WriterTask(Task):
    model: PlanWriter
    config: Config
    manifest: Manifest
    planner: Path
    lexicon: Lexicon
    epochs: Epochs
    valid: Sequence[Story]

    @classmethod
    def check(cls, config: Config) -> Config:
        config = config if config.objective == "grpo" else supervised_only(config)
        if config.planner.encoder:
            load_encoder(config.planner.encoder)
        if config.writer.steps != 0:
            PlanWriter.load(_backbone(config))
        return config

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        name, is_trained = _backbone(config), bool(config.init)
        uses_model = not (is_trained or config.writer.model)
        return Start(True, is_trained, uses_model, stored_settings(Path(name))), name

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        stories = corpus.train
        if untitled := sum(not story.title for story in stories):
            stand_in = "prompts" if any(story.prompt for story in stories) else "opening sentences"
            warn(
                f"{untitled:,} of {len(stories):,} stories have no title; "
                f"their {stand_in} stand in."
            )
        config, planner = _with_planner(config, corpus, run), run / PLANNER
        graphs = EventGraphs.load(planner)
        _describe(measures := graphs.measures)
        if config.writer.steps == 0:
            say("No writer is trained; --resume with writer.steps above 0 adds one.")
        else:
            fitting = partial(_fitting, PlanWriter.load(_backbone(config)), graphs.lexicon)
            pieces = fitted(stories, fitting, config)
            config = config.with_steps(math.ceil(config.epochs * len(pieces) / config.batch_size))
            warn_of_cuts(pieces, fitting)
            if not validation_stories(corpus, run.joinpath):
                say(NO_VALIDATION)
        manifest = Manifest(
            kind="graphplan",
            input="title",
            length=min(median_low(len(story.sentences) for story in stories), MAX_USUAL_LENGTH),
            data_fingerprint=corpus.fingerprint,
            config=used_settings(as_given(config), "graphplan", cls.start(config)[0]),
            metrics=measures,
        )
        model = run / MODEL
        if model.exists():  # A resumed run may bring other settings for the search.
            Manifest.read(model).with_settings(manifest.config).write(model)
        else:
            with CheckpointManager(run).new_best(()) as folder:
                shutil.copytree(planner, folder / PLANNER)
                manifest.write(folder)
        return config, manifest

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> PlanWriter:
        torch.manual_seed(derive(config.seed, "weights"))
        writer = PlanWriter.load(_backbone(config))
        writer.network = for_training(writer.network, config.lora, writer.vocabulary)
        return writer

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        planner = fetch(PLANNER)
        lexicon = EventGraphs.load(planner).lexicon
        model = cls.build_model(config, manifest)
        epochs = Epochs(
            fitted(corpus.train, partial(_fitting, model, lexicon), config), config.seed
        )
        valid = validation_stories(corpus, fetch)
        return cls(model, config, manifest, planner, lexicon, epochs, valid)

    def examples(self, step: int) -> list[GenerationRequest]:
        noise, requests = self.config.writer, []
        for index, story in enumerate(self.epochs.batch(step, self.config.batch_size)):
            chance = random.Random(derive(self.config.seed, "noise", step, index))
            share = 1.0 if chance.random() < noise.mask_all else noise.mask
            request = self.model.request_for(story, self.lexicon)
            cues = [None if chance.random() < share else cue for cue in request.cues]
            requests.append(request.replace(cues=cues))
        return requests

    def train_batch(
        self, step: int, examples: list[GenerationRequest], advantages: Tensor | None
    ) -> TrainBatch:
        return TrainBatch(examples, {"story": Sequences(list(map(self.model.output, examples)))})

    def loss(
        self, step: int, batch: TrainBatch, counts: Mapping[str, float], weight: float = 1
    ) -> Loss:
        losses = score(self.model.network, batch.sequences["story"].outputs).losses
        return Loss(weight * supervised_loss(losses, counts["story"]), {"loss/story": losses})

    def data_metrics(self, step: int, examples: list[GenerationRequest]) -> dict[str, float]:
        whole = zip(examples, self.epochs.batch(step, len(examples)), strict=True)
        return {
            "data/cut": sum(list(request.sentences) != story.sentences for request, story in whole),
            "data/masked": fmean(cue is None for request in examples for cue in request.cues),
        }

    def validation_examples(self) -> list[GenerationRequest]:
        stories = self.valid[: self.config.valid_size]
        return [self.model.request_for(story, self.lexicon) for story in stories]

    def validate(self, generate: Generate, quick: bool) -> Validation:
        stories, requests = self.valid[: self.config.valid_size], self.validation_examples()
        losses = generate(RolloutRequest(_losses, requests, ("network",)))
        if quick:
            return Validation.of(losses)
        written = generate(RolloutRequest(_write, requests, ("network",)))
        plans = list(map(self.lexicon.phrases_of, stories))

        def used(plans: list[list[str | None]]) -> list[bool]:
            pairs = zip(plans, written, strict=True)
            return [use for plan, story in pairs for use in self.lexicon.verbs_used(plan, story)]

        samples = [
            {"input": request.text, "phrases": plan, "sentences": sentences}
            for request, plan, sentences in zip(requests, plans, written, strict=True)
        ]
        by_chance = used(plans[1:] + plans[:1])
        return Validation.of(losses, used(plans), by_chance, samples, self.config.best_by)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        shutil.copytree(self.planner, folder / PLANNER)
        self.model.save(folder / WRITER)
        self.manifest.describing(self.model.network).after(metrics).write(folder)


def _with_planner(config: Config, corpus: Corpus, run: Path) -> Config:
    """Give the run the planner of `init`, unless other data or settings ask for a new one."""
    if (run / PLANNER).exists():
        return config
    with whole_folder(run / PLANNER) as folder:
        if config.init:
            earlier = Manifest.read(model := find_model(config.init))
            settings = PlannerSettings.model_validate(earlier.config.get("planner", {}))
            has_same_data = config.data is None or corpus.fingerprint == earlier.data_fingerprint
            if has_same_data and config.planner in (settings, PlannerSettings()):
                say(f"The planner is that of {model}.")
                shutil.copytree(model / PLANNER, folder, dirs_exist_ok=True)
                decay = (
                    earlier.config.get("lambda", DECAY) if config.decay == DECAY else config.decay
                )
                return config.model_copy(update={"planner": settings, "decay": decay})
        valid = validation_stories(corpus, run.joinpath)
        EventGraphs.build(corpus.train, valid, config.planner, config.seed).save(folder)
    return config


def _describe(measures: Mapping[str, float]) -> None:
    if "event_accuracy" not in measures:
        say("No validation story has two phrases, so the planner's accuracy is not measured.")
        return
    say(
        f"A true pair outranks a random one in {measures['event_accuracy']:.0%} of cases for "
        f"event-event coherence, and in {measures['input_accuracy']:.0%} for input-event."
    )
    if measures["event_accuracy"] < NEAR_CHANCE:
        warn(
            "That is near chance, so scores and exclusions mean little. They need a larger corpus."
        )


def _fitting(writer: PlanWriter, lexicon: Lexicon, story: Story) -> int:
    return len(writer.request_for(story, lexicon).cues)


@torch.no_grad()
def _losses(
    model: PlanWriter, _: int, requests: Sequence[GenerationRequest]
) -> list[tuple[float, int]]:
    return [model.score([request]).text_loss(model.actions) for request in requests]


def _write(model: PlanWriter, _: int, requests: Sequence[GenerationRequest]) -> list[list[str]]:
    written = model.write([request.replace(sentences=[]) for request in requests])
    return [sentences for sentences, _ in written]


def _backbone(config: Config) -> str:
    if config.init:
        folder = find_model(config.init)
        Manifest.read(folder, kind="graphplan")
        return str(folder.absolute() / WRITER)
    return config.writer.model or (GPT2 if config.model == Config().model else config.model)
