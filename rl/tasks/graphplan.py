"""Training GraphPlan. `prepare` builds the planner, and then the trainer trains the writer."""

import math
import random
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from statistics import fmean, median_low
from typing import Self

import torch

from basics.errors import UserError
from basics.files import whole_folder
from basics.seeds import derive
from basics.terminal import say, warn
from planners.graphplan.event_graphs import EventGraphs
from planners.graphplan.lexicon import Lexicon
from planners.graphplan.pipeline import PLANNER
from planners.graphplan.settings import DECAY, PlannerSettings
from planners.models.backbones import GPT2
from planners.models.lora import stored_settings
from planners.models.manifest import MAX_USUAL_LENGTH, Manifest, find_model
from planners.writer import Writer
from rl.config import OF_EVENTS, Config
from rl.effects import Start, used_settings
from rl.paths import as_given
from rl.rollout.group import Group
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.initial_model import trainable_writer
from rl.tasks.objectives import check_objective
from rl.tasks.stories import StoryTask
from rl.trainer.checkpoint_manager import MODEL, CheckpointManager
from rl.trainer.epochs import Epochs
from rl.trainer.task import Fetch, supervised_only, validation_rows
from rl.trainer.validation import NO_VALIDATION
from stories.alignment.networks import Encoder
from stories.corpus import Corpus
from stories.prompt import Prompt, Row
from stories.story import Event, Sketch, Story

NEAR_CHANCE = 0.55


@dataclass
class GraphPlanTask(StoryTask):
    """Its stories have their phrases as events, and the writer follows those of the real one."""

    _: KW_ONLY
    planner: Path
    lexicon: Lexicon

    @classmethod
    def check(cls, config: Config, prompts: Sequence[Prompt]) -> Config:
        if not prompts[0].story:
            raise UserError("GraphPlan is built from stories, and the data has only prompts.")
        config = config if config.objective == "grpo" else supervised_only(config)
        if config.planner.encoder:
            Encoder(config.planner.encoder, "cpu")
        if config.writer.steps != 0:
            with torch.device("meta"):
                cls.build_model(config, Manifest(kind="graphplan", input="title", length=1))
        return check_objective(config, prompts, lacking=("order", *OF_EVENTS))

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        name, is_trained = _backbone(config), bool(config.init)
        uses_model = not (is_trained or config.writer.model)
        return Start(True, is_trained, uses_model, stored_settings(Path(name))), name

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        stories = corpus.stories("train")
        if untitled := sum(not story.title for story in stories):
            stand_in = "prompts" if any(story.prompt for story in stories) else "opening sentences"
            warn(
                f"{untitled:,} of {len(stories):,} stories have no title; "
                f"their {stand_in} stand in."
            )
        config, planner = _with_planner(config, corpus, run), run / PLANNER
        _describe(measures := EventGraphs.load(planner).measures)
        manifest = Manifest(
            kind="graphplan",
            input="title",
            length=min(median_low(len(story.sentences) for story in stories), MAX_USUAL_LENGTH),
            data_fingerprint=corpus.fingerprint,
            metrics=measures,
        )
        if config.writer.steps == 0:
            say("No writer is trained; --resume with writer.steps above 0 adds one.")
        else:
            task = cls.build(config, manifest, corpus, run.joinpath)
            config = config.with_steps(
                math.ceil(config.epochs * len(task.epochs) / config.batch_size)
            )
            warn_of_cuts(task.epochs.stories, task.model.format.fitting)
            if not task.valid:
                say(NO_VALIDATION)
        manifest = manifest.with_settings(
            used_settings(as_given(config), "graphplan", cls.start(config)[0])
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
    def build_model(cls, config: Config, manifest: Manifest) -> Writer:
        torch.manual_seed(derive(config.seed, "weights"))
        return trainable_writer(Writer.from_backbone(_backbone(config), manifest), config)

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        model, planner = cls.build_model(config, manifest), fetch(PLANNER)
        lexicon, format = EventGraphs.load(planner).lexicon, model.format
        train = fitted(
            list(map(lexicon.for_writer, corpus.stories("train"))), format.fitting, config
        )
        valid = map(lexicon.for_writer, validation_rows(corpus, fetch))
        train, usable = (list(filter(format.can_learn, rows)) for rows in (train, valid))
        if not train:
            raise UserError("No training story has a first sentence that fits the writer.")
        return cls(
            model, config, Epochs(train, config.seed), usable, planner=planner, lexicon=lexicon
        )

    def data_metrics(self, step: int, groups: list[Group]) -> dict[str, float]:
        masked = fmean(not (e and e.verb) for group in groups for e in group.draft.plan.events)
        return super().data_metrics(step, groups) | {"data/masked": masked}

    def used(self, plan: Sketch, sentences: Sequence[str], first: int) -> list[bool]:
        phrases = [self.lexicon.phrase_of(event or Event()) for event in plan.events]
        return self.lexicon.verbs_used(phrases, sentences)

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        shutil.copytree(self.planner, folder / PLANNER)
        super().save(folder, metrics)

    def _varied(self, row: Row, step: int, index: int) -> Row:
        """The paper's two noises: some phrases are masked, and sometimes all."""
        assert isinstance(row, Story)
        noise, chance = (
            self.config.writer,
            random.Random(derive(self.config.seed, "noise", step, index)),
        )
        share = 1.0 if chance.random() < noise.mask_all else noise.mask
        events = [Event() if chance.random() < share else event for event in row.events or ()]
        return row.model_copy(update={"events": events})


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
        valid = validation_rows(corpus, run.joinpath)
        EventGraphs.build(corpus.stories("train"), valid, config.planner, config.seed).save(folder)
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


def _backbone(config: Config) -> str:
    if config.init:
        folder = find_model(config.init)
        return str(folder.absolute() / Manifest.read(folder, kind="graphplan").story_folder)
    return config.writer.model or config.model or GPT2
