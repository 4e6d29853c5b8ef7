"""What a loss is computed from: tokenised sequences, with their advantages."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

from torch import Tensor

from planners.constraints import Rule
from planners.sequences import Output


@dataclass(frozen=True)
class Sequences:
    """The input of one forward pass. Every example has the same number of consecutive rows."""

    outputs: Sequence[Output]
    advantages: Tensor | None = None
    """[row, segment]: the weight of each event's or sentence's tokens."""
    sampled: bool = False
    """Whether they are rollouts, of which only the tokens that the sampler chose are learned."""

    def count_tokens(self) -> int:
        if self.sampled:
            return sum(rule != Rule.NO_CHOICE for output in self.outputs for rule in output.rules)
        return sum(len(output.scored) for output in self.outputs)

    def take(self, part: slice, examples: int) -> Self:
        """The rows that belong to this part of the examples."""
        each = len(self.outputs) // examples
        rows = slice(part.start * each, part.stop * each)
        advantages = None if self.advantages is None else self.advantages[rows]
        return replace(self, outputs=self.outputs[rows], advantages=advantages)


@dataclass(frozen=True)
class TrainBatch:
    examples: Sequence[Any]
    sequences: dict[str, Sequences]

    def counts(self) -> dict[str, float]:
        """The number of examples, and of learned tokens under each name."""
        tokens = {name: sequences.count_tokens() for name, sequences in self.sequences.items()}
        return {"examples": len(self.examples), **tokens}

    def take(self, part: slice) -> Self:
        size = len(self.examples)
        sequences = {name: each.take(part, size) for name, each in self.sequences.items()}
        return type(self)(self.examples[part], sequences)


def even_slices(size: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(size * n // count for n in range(count + 1))]
