"""All that a learner is given."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor

from planners.sequences import Output

POLICY = "policy"
"""The term of the loss that sampled trajectories belong to."""


@dataclass(frozen=True)
class Trajectory:
    """One network's tokens, and how much each is to be learned. A real one had no sampler."""

    part: str
    output: Output
    """The tokens with their spans, the rules that held, and the sampler's log-probabilities."""
    term: str
    """The loss is a sum of terms, each a mean over its tokens in the whole batch."""
    advantages: Tensor
    """For each scored token. Those of a real trajectory are plain weights."""
    temperature: float = 0
    reference: Tensor | None = None
    """The reference's log-probability of each sampled action."""
    version: int = 0
    """How many updates the sampler's weights had received."""
    reported: Tensor | None = None
    """The scored tokens that the logged loss is of, if not all."""

    @classmethod
    def real(cls, part: str, output: Output, weight: float = 1) -> Self:
        return cls(part, output, part, torch.full((len(output.scored),), float(weight)))

    @property
    def learned_tokens(self) -> int:
        return self.output.actions if self.term == POLICY else len(self.advantages)

    @property
    def is_idle(self) -> bool:
        """Whether its gradient is 0, as in a group whose samples all got the same reward."""
        return self.term == POLICY and self.reference is None and not self.advantages.any()


Example = Sequence[Trajectory]
"""Those of one prompt. They share a pass, since they share their first tokens."""


def by_token(output: Output, by_segment: Tensor) -> Tensor:
    return by_segment[[segment for segment in output.segments if segment >= 0]]


def tokens_read(example: Example) -> int:
    """A source that its trajectories share is read once."""
    sources = {tuple(each.output.source) for each in example}
    return sum(map(len, sources)) + sum(len(each.output.tokens) for each in example)


def count_tokens(examples: Sequence[Example]) -> dict[str, int]:
    """The number of examples, and of learned tokens in each term."""
    counts = Counter(examples=len(examples))
    for each in (each for example in examples for each in example):
        counts[each.term] += each.learned_tokens
    return dict(counts)
