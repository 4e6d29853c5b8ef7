"""The result of a validation, and the rule that picks a run's best model."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Self

FAITHFUL_ENOUGH = 0.8
SAMPLES_KEPT = 8
NO_VALIDATION = "No story is held out for validation, so the model will be that of the last step."


@dataclass(frozen=True)
class Validation:
    metrics: dict[str, float]
    samples: list[dict[str, Any]]
    merit: tuple[float, ...]
    """The model with the highest merit is the run's best."""

    def beats(self, merit: tuple[float, ...]) -> bool:
        """Nothing compares as higher than NaN, so such a model would stay the best for good."""
        return all(map(math.isfinite, self.merit)) and self.merit > merit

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
        metrics = {"valid/ppl": perplexity, "valid/faithfulness": faithfulness}
        if len(losses) > 1:  # A lone story has no other's plan to be checked against.
            metrics["valid/faithfulness_shuffled"] = fmean(used_by_chance or [0])
        # Perplexity alone would favour a writer that has stopped following its plan.
        counted = 1 if best_by == "perplexity" else faithfulness
        return cls(metrics, list(samples), (min(counted, FAITHFUL_ENOUGH), -perplexity))
