"""Token sequences as the decoder writes them and the learner scores them."""

from bisect import bisect
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest
from typing import Self

import torch
from numpy.typing import ArrayLike
from torch import Tensor

from planners.constraints import Rule, Span

Given = Sequence[str | None]
"""A story's first sentences, with `None` for each that is still to be written."""


@dataclass
class Output:
    """A network's input and output, with each output token's segment and how it was chosen."""

    source: Sequence[int]
    tokens: list[int] = field(default_factory=list)
    segments: list[int] = field(default_factory=list)
    rules: list[Rule] = field(default_factory=list)
    log_probs: list[float] = field(default_factory=list)
    """The log-probability with which each token's action was sampled, or 0 if it was not."""
    cut: frozenset[int] = frozenset()
    """The sentences that reached their limit of tokens before their end."""

    @classmethod
    def given(cls, source: Sequence[int], template: Sequence[Span]) -> Self:
        """The output of a template that leaves nothing open."""
        output = cls(source)
        for span in template:
            assert span.given is not None
            for token in (*span.given, span.closer):
                output.append(token, span.segment)
        return output

    @property
    def scored(self) -> list[int]:
        """The tokens of events and sentences. The others, such as an opening, are only read."""
        return [token for token, own in zip(self.tokens, self.segments, strict=True) if own >= 0]

    @property
    def actions(self) -> int:
        """How many of its tokens were sampled."""
        return len(self.rules) - self.rules.count(Rule.NO_CHOICE)

    def copy(self) -> Self:
        columns = self.tokens[:], self.segments[:], self.rules[:], self.log_probs[:]
        return type(self)(self.source, *columns, self.cut)

    def append(
        self, token: int, segment: int, rule: Rule = Rule.NO_CHOICE, log_prob: float = 0.0
    ) -> None:
        self.tokens.append(token)
        self.segments.append(segment)
        self.rules.append(rule)
        self.log_probs.append(log_prob)


def on_device(values: ArrayLike, device: torch.device) -> Tensor:
    """Unlike `torch.tensor(values, device=...)`, this does not make the host wait for a GPU."""
    return torch.as_tensor(values).to(device, non_blocking=True)


def padded(rows: Sequence[Sequence[float]], device: torch.device, fill: int = 0) -> Tensor:
    width = max(map(len, rows))
    return on_device([[*row, *[fill] * (width - len(row))] for row in rows], device)


def present(rows: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """The attention mask of `padded(rows)`."""
    return padded([[1] * len(row) for row in rows], device)


def longest_fitting(sentences: int, fits: Callable[[int], bool]) -> int:
    """How many of a story's first sentences a network has room for."""
    if fits(sentences):
        return sentences
    return bisect(range(1, sentences), False, key=lambda length: not fits(length))


def with_given(given: Given, decoded: Sequence[str]) -> list[str]:
    """The story up to its first unfinished sentence, with the given ones as they were given."""
    sentences = [own or new or "" for own, new in zip_longest(given, decoded)]
    return list(takewhile(bool, sentences))
