"""Training a story writer, under any objective and in any format."""

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import torch

from basics.errors import UserError
from basics.seeds import derive
from basics.terminal import say, warn
from planners.decoding import SamplingParams
from planners.draft import SKETCH, STORY, Draft
from planners.formats.briefs import room_for
from planners.models.manifest import Manifest, find_model
from planners.pipeline import TEMPERATURE
from planners.prose import settling
from planners.writer import Writer
from rl.config import OF_EVENTS, Config
from rl.effects import Start
from rl.rollout.group import Group
from rl.tasks import validation
from rl.tasks.cuts import fitted, warn_of_cuts
from rl.tasks.initial_manifest import initial_manifest, outlined
from rl.tasks.initial_model import (
    check_initial_model,
    describe_start,
    earlier_manifest,
    initial_model,
)
from rl.tasks.objectives import check_objective, usual_eta
from rl.trainer.epochs import Epochs
from rl.trainer.task import Fetch, Run, Task, validation_rows
from rl.trainer.trajectory import POLICY, Example, Trajectory, by_token
from rl.trainer.validation import NO_VALIDATION, Validation
from stories.corpus import Corpus
from stories.outline import usual_events
from stories.outlining import without_made_outline
from stories.prompt import Prompt, Row
from stories.story import Sketch, Story, untitled
from stories.words import verbs_used


@dataclass
class StoryTask(Task):
    def groups(self, step: int) -> list[Group]:
        config, groups, is_rewarded = self.config, [], self.config.is_rewarded(step)
        for index, row in enumerate(self.epochs.batch(step, config.batch_size)):
            chance = random.Random(seed := derive(config.seed, "example", step, index))
            generated = chance.random() < config.generated_share and self.model.format.plans
            draft = self._revealed(self._draft(self._varied(row, step, index)), chance)
            size = 1 if config.objective == "weighted" else config.samples
            if config.objective == "grpo" and is_rewarded:
                seed, generated = derive(derive(config.seed, "group", step), index), False
            draft = replace(draft, seed=seed, **self._sampling(is_rewarded))
            groups.append(Group(draft, size if is_rewarded else int(generated), generated))
        return groups

    def trajectories(self, step: int, group: Group) -> Example:
        """The real story and its sketch, if they are learned, and then the samples."""
        config, sampled = self.config, []
        if config.objective != "weighted":
            for row, sample in enumerate(group.samples):
                for part, advantages in group.advantages.items():
                    output, heat = sample.outputs[part], group.draft.temperature(part)
                    reference = group.reference[row][part] if group.reference else None
                    own = by_token(output, advantages[row])
                    sampled.append(
                        Trajectory(part, output, POLICY, own, heat, reference, group.version)
                    )
        has_ot_loss = config.eta and self.model.format.plans
        is_learned = STORY not in group.advantages or config.anchor or has_ot_loss
        return [*(self._real(group) if is_learned else ()), *sampled]

    def _real(self, group: Group) -> list[Trajectory]:
        """Beside a policy gradient on the same part, the real one is only an anchor."""
        format, config = self.model.format, self.config
        weights = dict.fromkeys(group.advantages, config.anchor)
        plan = group.samples[0].plan if group.generated else None
        told = format.lesson(group.prompt, plan, group.draft.seed, config.one_pass_share)
        story = Trajectory.real(STORY, told, weights.get(STORY, 1))
        if not format.plans:
            return [story]
        output = format.sketch_output(group.draft)
        sketch = Trajectory.real(SKETCH, output, weights.get(SKETCH, 1))
        if config.objective == "weighted" and group.advantages:
            sketch = replace(sketch, advantages=by_token(output, group.advantages[SKETCH][0]))
        return [story, sketch]

    def data_metrics(self, step: int, groups: list[Group]) -> dict[str, float]:
        rows = self.epochs.batch(step, len(groups))
        return {"data/cut": sum(not self.model.format.holds(row) for row in rows)}

    def validate(self, run: Run, quick: bool) -> Validation:
        """Under `grpo` it writes as `generate` does, with the same seeds every time."""
        rows = enumerate(self.valid[: self.config.valid_size])
        drafts = [self._draft(self._with_input(row, random.Random(n))) for n, row in rows]
        if quick or self.config.objective != "grpo":
            return validation.by_perplexity(self.model, self.config, drafts, run, self.used, quick)
        heat = TEMPERATURE, 0.0 if self.model.format.plans else TEMPERATURE
        planning, writing = map(SamplingParams, heat)
        if self.config.follows_outlines:
            planning = writing = SamplingParams(settling.TEMPERATURE, top_p=settling.TOP_P)
        drafts = [
            replace(draft, seed=derive(0, n), planning=planning, writing=writing, vary_verbs=True)
            for n, draft in enumerate(drafts)
        ]
        return validation.by_reward(self.config, drafts, run, self.used)

    def used(self, plan: Sketch, sentences: Sequence[str], first: int) -> list[bool]:
        """For each planned verb, whether its sentence uses it."""
        verbs = [event.verb if event else "" for event in plan.events[first:]]
        return verbs_used(verbs, sentences[first:])

    def _draft(self, row: Row) -> Draft:
        format = self.model.format
        prompt = format.prompt_for(format.cut(row))
        prompt = prompt.model_copy(update={"columns": self._no_columns | prompt.columns})
        events = 0
        if self.config.follows_outlines and not prompt.outline:
            words = prompt.words or self.model.manifest.words or settling.USUAL_WORDS
            prompt, events = prompt.model_copy(update={"words": words}), usual_events(words)
        most = self.config.max_tokens or room_for(prompt)
        return replace(format.blank(prompt), max_tokens=most, events=events)

    @cached_property
    def _no_columns(self) -> dict[str, None]:
        """A reward may read any column of the corpus, though no row of its batch has it."""
        rows = [*self.epochs.stories, *self.valid]
        named = (name for name in ("title", "outline") if any(getattr(r, name, 0) for r in rows))
        return dict.fromkeys([*named, *(name for row in rows for name in row.columns or ())])

    def _sampling(self, is_rewarded: bool) -> dict[str, Any]:
        """Stories are written only if something will read them."""
        config, sampled = self.config, SamplingParams(self.config.temperature)
        if config.objective == "grpo" and is_rewarded:
            writing = SamplingParams(config.story_temperature or config.temperature)
            return {"planning": sampled, "writing": writing}
        is_read = is_rewarded and any(e.name not in OF_EVENTS for e in config.reward_entries)
        planning = sampled if config.objective == "policy_gradient" else SamplingParams()
        return {"planning": planning, "writing": SamplingParams() if is_read else None}

    def _varied(self, row: Row, step: int, index: int) -> Row:
        chance = random.Random(derive(derive(self.config.seed, "example", step, index), "variant"))
        if not isinstance(story := self._with_input(row, chance), Story):
            return row
        is_shortened = len(story.sentences) > 2 and chance.random() < self.config.shorten
        return story.beginning(chance.randrange(2, len(story.sentences))) if is_shortened else story

    def _with_input(self, row: Row, chance: random.Random) -> Row:
        """Under `input=any`, a story that loses its title is written from its opening."""
        takes_any = self.model.manifest.input == "any" and isinstance(row, Story)
        if not takes_any or chance.random() < self.config.prompt_share:
            return row
        assert isinstance(row, Story)
        return untitled(row) if self.model.format.can_learn(untitled(row)) else row

    def _revealed(self, draft: Draft, chance: random.Random) -> Draft:
        if not (self.model.format.plans and draft.prompt.story):
            return draft
        events = [
            event if index >= draft.prompt.first and chance.random() < self.config.reveal else None
            for index, event in enumerate(draft.prompt.story.sketch.events)
        ]
        return replace(draft, plan=Sketch(events=events, order=draft.plan.order))

    @classmethod
    def check(cls, config: Config, prompts: Sequence[Prompt]) -> Config:
        if config.graph:
            Manifest.read(find_model(config.graph), kind="graphplan")
        config, earlier = check_initial_model(config), earlier_manifest(config.init)
        is_given = any(without_made_outline(each.story or each).outline for each in prompts)
        is_prose = config.format == "chat" and (is_given or bool(earlier and earlier.words))
        return check_objective(config, prompts, is_prose=is_prose)

    @classmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        return describe_start(config)

    @classmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        manifest = initial_manifest(config, corpus)
        with torch.device("meta"):  # Only its format is needed here.
            task = cls.build(config, manifest, corpus, run.joinpath)
        config = config.with_steps(math.ceil(config.epochs * len(task.epochs) / config.batch_size))
        config = config.where_unset(input=manifest.input, eta=usual_eta(config))
        if unusable := sum(not task.model.format.can_learn(row) for row in corpus.train):
            warn(f"{unusable:,} training rows are left out. Each needs {_needs(task.model)}.")
        warn_of_cuts(task.epochs.stories, task.model.format.fitting)
        if not task.valid:
            say(NO_VALIDATION)
        if config.objective != "supervised" and (config.warmup or 0) >= (config.steps or 0):
            warn(f"warmup={config.warmup} takes all the steps, so {config.objective} never starts.")
        if config.eta and not config.uses_ot_reward and config.format != "chat":
            warn(f"eta={config.eta} adds the OT loss without the OT reward; eta=0 leaves it out.")
        return config, manifest

    @classmethod
    def build_model(cls, config: Config, manifest: Manifest) -> Writer:
        return initial_model(config, manifest)

    @classmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        model = cls.build_model(config, manifest)
        train, valid = (
            outlined(rows) if manifest.words else list(map(without_made_outline, rows))
            for rows in (corpus.train, validation_rows(corpus, fetch))
        )
        train = list(filter(can_learn := model.format.can_learn, train))
        pieces = fitted(train, model.format.fitting, config)
        if not (train := train if pieces is train else list(filter(can_learn, pieces))):
            raise UserError(f"No training story can be used: each needs {_needs(model)}.")
        valid = list(filter(can_learn, valid))
        return cls(model, config, Epochs(train, config.seed, config.flashback_share), valid)


def _needs(model: Writer) -> str:
    start = "a prompt and a sentence" if model.manifest.input == "prompt" else "two sentences"
    return f"{start} that fit the model's {model.format.positions} positions"
