"""The result of a step's reward stage."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from rl.algorithms.losses import MetricValues

MAIN = "mean"
"""The name of the reward that the `reward` key chooses. It is logged as `reward/mean`."""


@dataclass(frozen=True)
class Rewards:
    """Each tensor is [rollout, event]. The rollouts of one example are consecutive rows."""

    by_name: dict[str, Tensor]
    mask: Tensor
    """False for padding, and for the event of an opening, which is given."""

    @classmethod
    def concat(cls, parts: Sequence[Self]) -> Self:
        by_name = {name: _pad([part.by_name[name] for part in parts]) for name in parts[0].by_name}
        return cls(by_name, _pad([part.mask for part in parts]))

    def total(self, weights: Mapping[str, float]) -> Tensor:
        """The main reward, plus the others by their weights."""
        added = (weight * self.by_name[name] for name, weight in weights.items())
        return sum(added, start=self.by_name[MAIN])

    def metrics(self) -> MetricValues:
        return {f"reward/{name}": values[self.mask] for name, values in self.by_name.items()}


def _pad(tensors: Sequence[Tensor]) -> Tensor:
    return pad_sequence([row for tensor in tensors for row in tensor], batch_first=True)
