"""What the learner loop asks of anything that it trains."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from torch import Tensor, nn

from rl.group import Group


@dataclass(frozen=True)
class Work:
    """A call for the actors: `function(model, version, items)`, spread over them by item."""

    function: Callable[[Any, int, Sequence[Any]], list[Any]]
    items: Sequence[Any]
    networks: tuple[str, ...]
    """The model's children whose weights it needs."""


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, float]
    samples: list[dict[str, Any]]
    merit: tuple[float, ...]
    """The model with the highest is the run's best."""


class Task(Protocol):
    """Batches are a function of the step alone, which makes resuming exact."""

    @property
    def model(self) -> nn.Module: ...

    def batch(self, step: int) -> list[Any]:
        """The global batch."""

    def rollouts(self, step: int, batch: list[Any]) -> Work | None:
        """Work whose results take the batch's place, if this step needs any."""

    def loss(self, step: int, share: list[Any], group: Group) -> tuple[Tensor, dict[str, Tensor]]:
        """One learner's part of the loss and of each metric."""

    def describe(self, step: int, batch: list[Any]) -> dict[str, float]:
        """Metrics of the global batch that need no network."""

    def validate(self, run: Callable[[Work], list[Any]], quick: bool) -> Validation:
        """With `quick`, perplexity alone."""

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        """Write the model folder."""
