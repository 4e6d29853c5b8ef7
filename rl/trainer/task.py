"""A task: everything that the trainer needs to know about the model that it trains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self

from torch import Tensor, nn

from basics.errors import UserError
from planners.models.manifest import Manifest
from planners.models.training_stories import FILE, TrainingStories
from rl.algorithms.losses import Loss
from rl.config import Config
from rl.effects import Start
from rl.rewards.rewards import Rewards
from rl.rollout.engine import RolloutRequest
from rl.trainer.batch import TrainBatch
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.validation import Validation
from stories.corpus import Corpus
from stories.story import Story

Generate = Callable[[RolloutRequest], list[Any]]
"""Runs a request on the rollout engine with the current weights, and waits for the results."""
Fetch = Callable[[str], Path]
"""Gives a local copy of the file or folder of this name in the run folder."""


class Task(ABC):
    """The class methods set a run up. The other methods are the stages of a step, in their order.

    A step's examples depend only on its number, which is what makes a resumed run exact.
    """

    model: Any
    valid: Sequence[Story]
    """Without validation stories nothing is validated, and the latest model counts as the best."""
    restarts_after_warmup = False
    """Whether the rewarded steps are like a run of their own. The model is then validated before
    them, for comparison, and AdamW and its schedule begin again."""

    @classmethod
    @abstractmethod
    def check(cls, config: Config) -> Config:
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
    def build_model(cls, config: Config, manifest: Manifest) -> nn.Module:
        """The model before its first update. Every process must build the same one."""

    @classmethod
    @abstractmethod
    def build(cls, config: Config, manifest: Manifest, corpus: Corpus, fetch: Fetch) -> Self:
        """The task, in a learner's process."""

    @abstractmethod
    def examples(self, step: int) -> list[Any]:
        """The step's examples, for all learners together."""

    def rollout_request(self, step: int, examples: list[Any]) -> RolloutRequest | None:
        """A request that returns the examples with their rollouts, if this step needs any."""
        return None

    def is_rewarded(self, step: int) -> bool:
        """Whether this step has the next two stages."""
        return False

    def rewards(self, examples: Sequence[Any]) -> Rewards:
        """Score the examples' rollouts. This runs without gradients and without dropout."""
        raise NotImplementedError

    def reward_tokens(self, example: Any) -> int:
        """About how many tokens the networks read to score this example's rollouts."""
        return 0

    def advantages(self, rewards: Rewards, learners: LearnerGroup) -> Tensor:
        """[rollout, event]: the weight of each event in the loss. `weighted` weighs real events."""
        raise NotImplementedError

    @abstractmethod
    def train_batch(self, step: int, examples: list[Any], advantages: Tensor | None) -> TrainBatch:
        """Tokenise what is to be learned from the examples."""

    @abstractmethod
    def loss(self, step: int, batch: TrainBatch, counts: Mapping[str, float]) -> Loss:
        """A micro-batch's term of the loss. `counts` are those of the global batch."""

    @abstractmethod
    def data_metrics(self, step: int, examples: list[Any]) -> dict[str, float]:
        """Metrics of the step's examples and rollouts that need no network."""

    def rollout_records(self, examples: list[Any], advantages: Tensor) -> list[dict[str, Any]]:
        """What `rollouts.jsonl` keeps of a rewarded step."""
        return []

    @abstractmethod
    def validate(self, generate: Generate, quick: bool) -> Validation:
        """Measure the model on validation data. With `quick`, measure only its perplexity."""

    @abstractmethod
    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        """Write the model folder."""


def validation_stories(corpus: Corpus, fetch: Fetch) -> list[Story]:
    """Those that neither this run learns from, nor did the models that it starts from."""
    learned = TrainingStories.read(fetch(FILE).parent)
    return [story for story in corpus.valid if story not in learned]


def supervised_only(config: Config) -> Config:
    """The settings for a task that samples nothing, in which actors would only validate."""
    if config.graph or config.named_rewards:
        raise UserError(
            "Rewards are for `analepsis train`, or for `graphplan` with objective=grpo."
        )
    config = config.model_copy(update={"objective": "supervised", "reward": "ot"})
    return config.where_unset(actors=0)
