"""A task: everything that the trainer needs to know about the model and the data of a run."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from basics.errors import UserError
from planners.models.manifest import Manifest
from planners.models.training_stories import FILE, TrainingStories
from planners.writer import Writer
from rl.config import Config
from rl.effects import Start
from rl.rollout.group import Group, Job
from rl.trainer.epochs import Epochs
from rl.trainer.trajectory import Example
from rl.trainer.validation import Validation
from stories.corpus import Corpus
from stories.prompt import Prompt, Row

Run = Callable[[Job], list[Any]]
"""Runs a job on the rollout workers with the current weights, and waits for the results."""
Fetch = Callable[[str], Path]
"""Gives a local copy of the file or folder of this name in the run folder."""


@dataclass
class Task(ABC):
    """The class methods set a run up, and the others serve its steps."""

    model: Writer
    config: Config
    epochs: Epochs
    valid: Sequence[Row] = ()
    """Without these nothing is validated, and the latest model counts as the best."""

    @classmethod
    @abstractmethod
    def check(cls, config: Config, prompts: Sequence[Prompt]) -> Config:
        """Refuse settings that cannot work, and download what is missing. Nothing is written."""

    @classmethod
    @abstractmethod
    def start(cls, config: Config) -> tuple[Start, str]:
        """For settings that have passed `check`: what they start from, and a network's name."""

    @classmethod
    @abstractmethod
    def prepare(cls, config: Config, corpus: Corpus, run: Path) -> tuple[Config, Manifest]:
        """Fill in the unset keys, and do whatever has to be done once before training."""

    @classmethod
    @abstractmethod
    def build_model(cls, config: Config, manifest: Manifest) -> Writer:
        """The model before its first update. Every process must build the same one."""

    @classmethod
    @abstractmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        """The task, in a learner's process."""

    @abstractmethod
    def groups(self, step: int) -> list[Group]:
        """A step's prompts. They depend only on its number, which makes a resumed run exact."""

    @abstractmethod
    def trajectories(self, step: int, group: Group) -> Example:
        """What is to be learned from a group that has its samples and its credit."""

    @abstractmethod
    def data_metrics(self, step: int, groups: list[Group]) -> dict[str, float]: ...

    @abstractmethod
    def validate(self, run: Run, quick: bool) -> Validation:
        """Measure the model on validation data. With `quick`, measure only its perplexity."""

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        self.model.manifest = self.model.manifest.after(metrics)
        self.model.save(folder)


def validation_rows(corpus: Corpus, fetch: Fetch) -> list[Any]:
    """Those that neither this run learns from, nor did the models that it starts from."""
    learned = TrainingStories.read(fetch(FILE).parent)
    return [row for row in corpus.valid if row not in learned]


def supervised_only(config: Config) -> Config:
    """The settings for a task that samples nothing, in which actors would only validate."""
    if config.reward_entries:
        raise UserError(
            "Rewards are for `analepsis train`, or for `graphplan` with objective=grpo."
        )
    config = config.model_copy(update={"objective": "supervised", "reward": "ot"})
    return config.where_unset(actors=0)
