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

    def rows(self, example: int, examples: int) -> range:
        each = len(self.outputs) // examples
        return range(example * each, (example + 1) * each)

    def take(self, chosen: Sequence[int], examples: int) -> Self:
        """The rows that belong to the chosen examples."""
        rows = [row for example in chosen for row in self.rows(example, examples)]
        advantages = None if self.advantages is None else self.advantages[rows]
        return replace(self, outputs=[self.outputs[row] for row in rows], advantages=advantages)


@dataclass(frozen=True)
class TrainBatch:
    examples: Sequence[Any]
    sequences: dict[str, Sequences]

    def counts(self) -> dict[str, float]:
        """The number of examples, and of learned tokens under each name."""
        tokens = {name: sequences.count_tokens() for name, sequences in self.sequences.items()}
        return {"examples": len(self.examples), **tokens}

    def tokens(self) -> list[int]:
        """How many tokens are read for each example. A prefix that rows share counts each time."""
        size = len(self.examples)
        return [
            sum(
                len(each.outputs[row].source) + len(each.outputs[row].tokens)
                for each in self.sequences.values()
                for row in each.rows(example, size)
            )
            for example in range(size)
        ]

    def take(self, chosen: Sequence[int]) -> Self:
        size = len(self.examples)
        sequences = {name: each.take(chosen, size) for name, each in self.sequences.items()}
        return type(self)([self.examples[example] for example in chosen], sequences)

    def longest_first(self) -> Self:
        """Attention pads a micro-batch's rows to the longest, so like lengths belong together."""
        tokens = self.tokens()
        return self.take(sorted(range(len(tokens)), key=lambda example: -tokens[example]))


def even_slices(size: int, count: int) -> list[slice]:
    return [slice(*ends) for ends in pairwise(size * n // count for n in range(count + 1))]


def token_slices(tokens: Sequence[int], most: int, count: int | None = None) -> list[slice]:
    """The fewest runs of examples that have `most` tokens or one example each, or else `count`."""
    starts, held = [0], 0
    for example, own in enumerate(tokens):
        if example and held + own > most:
            starts.append(example)
            held = 0
        held += own
    parts = [slice(*ends) for ends in pairwise([*starts[:count], len(tokens)])]
    while len(parts) < (count or 0):
        sizes = [(1 + sum(tokens[part])) * (part.stop - part.start > 1) for part in parts]
        largest = parts[at := sizes.index(max(sizes))]
        middle = (largest.start + largest.stop) // 2
        parts[at : at + 1] = slice(largest.start, middle), slice(middle, largest.stop)
    return parts
