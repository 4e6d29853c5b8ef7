"""GraphPlan as a method: the planner is built first, then the learner loop trains its writer."""

import math
import random
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean, median_low
from typing import Any

import torch
from torch import Tensor

from basics.errors import UserError
from basics.files import whole_folder
from basics.seeds import derive
from basics.terminal import say, warn
from planners.graphplan.embeddings import load_encoder
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import Lexicon
from planners.graphplan.model import PlanWriter
from planners.graphplan.pipeline import PLANNER, WRITER
from planners.models.backbones import GPT2
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from planners.request import GenerationRequest
from rl.config import Config
from rl.paths import as_given
from rl.runs.folder import Run
from rl.tasks.epochs import Epochs
from rl.tasks.method import Method
from rl.trainer.task import Metrics, Sizes, Validation, Work
from stories.corpus import Corpus
from stories.story import Story

NEAR_CHANCE = 0.55


@dataclass(frozen=True)
class WriterTask:
    model: PlanWriter
    config: Config
    manifest: Manifest
    planner: Path
    lexicon: Lexicon
    epochs: Epochs
    valid: Sequence[Story]

    def batch(self, step: int) -> list[GenerationRequest]:
        noise, outlines = self.config.writer, []
        for index, story in enumerate(self.epochs.batch(step, self.config.batch_size)):
            chance = random.Random(derive(self.config.seed, "noise", step, index))
            share = 1.0 if chance.random() < noise.mask_all else noise.mask
            outline = self.model.request_for(story, self.lexicon)
            cues = [None if chance.random() < share else cue for cue in outline.cues]
            outlines.append(outline.replace(cues=cues))
        return outlines

    def rollouts(self, step: int, batch: list[GenerationRequest]) -> None:
        return None

    def sizes(self, step: int, part: list[GenerationRequest]) -> Sizes:
        return {"tokens": sum(self.model.output(outline).scored_from(0) for outline in part)}

    def loss(
        self, step: int, part: list[GenerationRequest], sizes: Sizes
    ) -> tuple[Tensor, Metrics]:
        losses = self.model.score(part).losses
        return losses.sum() / sizes["tokens"], {"loss/story": losses}

    def describe(self, step: int, batch: list[GenerationRequest]) -> dict[str, float]:
        whole = zip(batch, self.epochs.batch(step, len(batch)), strict=True)
        return {
            "data/cut": sum(list(outline.sentences) != story.sentences for outline, story in whole),
            "data/masked": fmean(cue is None for outline in batch for cue in outline.cues),
        }

    def validate(self, run: Callable[[Work], list[Any]], quick: bool) -> Validation:
        stories = self.valid[: self.config.valid_size]
        outlines = [self.model.request_for(story, self.lexicon) for story in stories]
        losses = run(Work(_losses, outlines, ("network",)))
        if quick:
            return Validation.of(losses)
        written = run(Work(_write, outlines, ("network",)))
        plans = list(map(self.lexicon.phrases_of, stories))

        def used(plans: list[list[str | None]]) -> list[bool]:
            pairs = zip(plans, written, strict=True)
            return [use for plan, story in pairs for use in self.lexicon.verbs_used(plan, story)]

        samples = [
            {"input": outline.text, "phrases": plan, "sentences": sentences}
            for outline, plan, sentences in zip(outlines, plans, written, strict=True)
        ]
        by_chance = used(plans[1:] + plans[:1])
        return Validation.of(losses, used(plans), by_chance, samples, self.config.best_by)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        shutil.copytree(self.planner, folder / PLANNER)
        self.model.save(folder / WRITER)
        self.manifest.after(as_given(self.config).as_dict(), metrics).write(folder)


@torch.no_grad()
def _losses(
    model: PlanWriter, _: int, outlines: Sequence[GenerationRequest]
) -> list[tuple[float, int]]:
    return [model.score([outline]).text_loss(model.actions) for outline in outlines]


def _write(model: PlanWriter, _: int, outlines: Sequence[GenerationRequest]) -> list[list[str]]:
    return model.write([outline.replace(sentences=[]) for outline in outlines])


def _backbone(config: Config) -> str:
    if config.init:
        folder = find_model(config.init)
        Manifest.read(folder, kind="graphplan")
        return str(folder.absolute() / WRITER)
    return config.writer.model or (GPT2 if config.model == Config().model else config.model)


def _check(config: Config) -> Config:
    if config.graph or config.extra_rewards:
        raise UserError("graph and extra_rewards are for `analepsis train`, which has a policy.")
    if config.planner.encoder:
        load_encoder(config.planner.encoder)
    if config.writer.steps != 0:
        PlanWriter.load(_backbone(config))
    # Nothing is sampled while the writer trains, so actors would only validate.
    return config.where_unset(actors=0).model_copy(
        update={"objective": "supervised", "reward": "ot"}
    )


def _settle(config: Config, run: Run, corpus: Corpus) -> tuple[Config, Manifest]:
    stories = corpus.train
    if untitled := sum(not story.title for story in stories):
        stand_in = "prompts" if any(story.prompt for story in stories) else "opening sentences"
        warn(f"{untitled:,} of {len(stories):,} stories have no title; their {stand_in} stand in.")
    planner = run.planner
    if not planner.exists():
        built = EventGraphs.build(stories, corpus.valid, config.planner, config.seed)
        with whole_folder(planner) as folder:
            built.save(folder)
    measures = EventGraphs.load(planner).measures
    say(
        f"A true pair outranks a random one in {measures['event_accuracy']:.0%} of cases for "
        f"event-event coherence, and in {measures['input_accuracy']:.0%} for input-event."
    )
    if measures["event_accuracy"] < NEAR_CHANCE:
        warn(
            "That is near chance, so scores and exclusions mean little. They need a larger corpus."
        )
    if config.writer.steps == 0:
        say("No writer is trained; --resume with writer.steps above 0 adds one.")
    else:
        config = config.where_unset(
            steps=math.ceil(config.epochs * len(stories) / config.batch_size)
        )
    manifest = Manifest(
        kind="graphplan",
        input="title",
        length=min(median_low(len(story.sentences) for story in stories), MAX_USUAL_LENGTH),
        data_fingerprint=corpus.fingerprint,
    ).after(as_given(config).as_dict(), measures)
    if run.model.exists():  # A resumed run may bring other settings for the search.
        Manifest.read(run.model).after(as_given(config).as_dict(), {}).write(run.model)
    else:
        with run.new_best(()) as folder:
            shutil.copytree(planner, folder / PLANNER)
            manifest.write(folder)
    return config, manifest


def _model(config: Config, _: Manifest) -> PlanWriter:
    torch.manual_seed(derive(config.seed, "weights"))
    return PlanWriter.load(_backbone(config))


def _task(config: Config, manifest: Manifest, run: Run, corpus: Corpus) -> WriterTask:
    planner = run.planner
    lexicon = EventGraphs.load(planner).lexicon
    epochs, valid = Epochs(corpus.train, config.seed), corpus.valid or corpus.train
    return WriterTask(_model(config, manifest), config, manifest, planner, lexicon, epochs, valid)


METHOD = Method(_check, _settle, _model, _task)
