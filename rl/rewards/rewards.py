"""The result of a step's reward stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from rl.algorithms.losses import MetricValues
from rl.transport import Coupling

MAIN = "mean"
"""The name of `reward/mean`: the paper's reward, or under `grpo` the weighted sum of all."""


@dataclass(frozen=True)
class Rewards:
    """Each tensor is [rollout, position]. The rollouts of one example are consecutive rows."""

    by_name: dict[str, Tensor]
    mask: Tensor
    """False for padding, and for an opening, which is given."""
    of_story: dict[str, Tensor] = field(default_factory=dict)
    """[rollout]: under `grpo`, what a reward gave to a story as a whole."""
    coupling: Coupling | None = None
    """Under `grpo`, how each rollout's events map to its sentences."""
    scored: dict[str, Tensor] = field(default_factory=dict)
    """[rollout]: false where a reward gave `None`."""

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        first, mask = parts[0], pad([part.mask for part in parts])
        by_name = {name: pad([part.by_name[name] for part in parts]) for name in first.by_name}
        of_story = {name: torch.cat([p.of_story[name] for p in parts]) for name in first.of_story}
        coupling = None
        if own := [part.coupling for part in parts if part.coupling]:
            coupling = Coupling(pad([c.cost for c in own]), pad([c.plan for c in own]), mask)
        scored = {name: torch.cat([part.scored[name] for part in parts]) for name in first.scored}
        return cls(by_name, mask, of_story, coupling, scored)

    def to(self, device: torch.device) -> Self:
        own, mask = self.coupling, self.mask.to(device)
        return type(self)(
            {name: values.to(device) for name, values in self.by_name.items()},
            mask,
            {name: values.to(device) for name, values in self.of_story.items()},
            own and Coupling(own.cost.to(device), own.plan.to(device), mask),
            {name: values.to(device) for name, values in self.scored.items()},
        )

    def weighted(self, weights: Mapping[str, float]) -> Tensor:
        terms = (weight * self.by_name[name] for name, weight in weights.items())
        return sum(terms, start=torch.zeros_like(self.mask, dtype=torch.float))

    def spread(self, name: str) -> Tensor:
        """A reward at each position, counting what it gave to the whole story."""
        whole = self.of_story[name][:, None] if name in self.of_story else 0
        return (self.by_name[name] + whole).where(self.mask, 0)

    def means(self) -> dict[str, Tensor]:
        """Each reward's mean over the positions of each rollout."""
        return {name: self.spread(name).sum(1) / self.mask.sum(1) for name in self.by_name}

    def metrics(self) -> MetricValues:
        counted = {name: self.mask & own[:, None] for name, own in self.scored.items()}
        rewards = {f"reward/{n}": self.spread(n)[counted.get(n, self.mask)] for n in self.by_name}
        return rewards | (self.coupling.diagnostics() if self.coupling else {})


def pad(tensors: Sequence[Tensor]) -> Tensor:
    """Join tensors [rollout, position, ...] that differ in their number of positions."""
    most = max(tensor.shape[1] for tensor in tensors)
    return torch.cat([functional.pad(t, (0, most - t.shape[1]) * (t.ndim - 1)) for t in tensors])
