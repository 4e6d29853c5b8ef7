"""What the learner loop asks of anything that it trains."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean
from typing import Any, Protocol, Self

from torch import Tensor, nn

FAITHFUL_ENOUGH = 0.8
SAMPLES_KEPT = 8

Sizes = dict[str, float]
"""What the means in a loss divide by, such as numbers of tokens."""
Metrics = dict[str, Tensor]
"""Values, each logged as their mean over the global batch."""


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

    @classmethod
    def of(
        cls,
        losses: Sequence[tuple[float, int]],
        used: Sequence[bool] | None = None,
        used_by_chance: Sequence[bool] = (),
        samples: Sequence[dict[str, Any]] = (),
        best_by: str = "faithful_perplexity",
    ) -> Self:
        """From each story's summed loss and tokens, and whether each planned verb was used."""
        loss, tokens = map(sum, zip(*losses, strict=True))
        perplexity = math.exp(min(loss / max(tokens, 1), 700))
        if used is None:
            return cls({"valid/ppl": perplexity}, list(samples), (-perplexity,))
        faithfulness = fmean(used or [0])
        metrics = {
            "valid/ppl": perplexity,
            "valid/faithfulness": faithfulness,
            "valid/faithfulness_shuffled": fmean(used_by_chance or [0]),
        }
        # Perplexity alone would reward a writer that has stopped listening to its plan.
        listening = 1 if best_by == "perplexity" else faithfulness
        return cls(metrics, list(samples), (min(listening, FAITHFUL_ENOUGH), -perplexity))


class Task(Protocol):
    """Batches are a function of the step alone, which makes resuming exact."""

    @property
    def model(self) -> nn.Module: ...

    def batch(self, step: int) -> list[Any]:
        """The global batch."""

    def rollouts(self, step: int, batch: list[Any]) -> Work | None:
        """Work whose results take the batch's place, if this step needs any."""

    def sizes(self, step: int, part: list[Any]) -> Sizes:
        """Those of a part of the batch. They are summed over all parts before any loss is taken."""

    def loss(self, step: int, part: list[Any], sizes: Sizes) -> tuple[Tensor, Metrics]:
        """A part's term of the global loss."""

    def describe(self, step: int, batch: list[Any]) -> dict[str, float]:
        """Metrics of the global batch that need no network."""

    def validate(self, run: Callable[[Work], list[Any]], quick: bool) -> Validation:
        """With `quick`, perplexity alone."""

    def save(self, folder: Path, metrics: dict[str, float]) -> None:
        """Write the model folder."""
