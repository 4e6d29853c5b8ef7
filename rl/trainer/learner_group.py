"""The learner processes that train one model together, and how they exchange values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rl.algorithms.losses import MetricValues

T = TypeVar("T")


@dataclass(frozen=True)
class LearnerGroup:
    """Every learner must call the methods that exchange values, and in the same order."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def is_leader(self) -> bool:
        """Whether this is the learner that talks to the actors and writes the run's files."""
        return self.rank == 0

    def shard(self, batch: Sequence[T]) -> list[T]:
        return list(batch[self.rank :: self.size])

    def sum(self, value: Tensor) -> Tensor:
        value = value.detach().clone()
        if self.size > 1:
            dist.all_reduce(value)
        return value

    def means(self, metrics: MetricValues) -> dict[str, float]:
        """The mean of each metric over the values of all learners."""
        values = [each.detach().float() for each in metrics.values()]
        sums = torch.stack([each.sum() for each in values])
        counts = sums.new_tensor([each.numel() for each in values])
        sums, counts = self.sum(torch.stack([sums, counts]))
        return dict(zip(metrics, (sums / counts.clamp(min=1)).tolist(), strict=True))

    @contextmanager
    def failing_together(self, kind: type[Exception]) -> Iterator[None]:
        """If the block raises this kind of error on any learner, it does so on all of them."""
        errors: list[Exception | None] = [None] * self.size
        try:
            yield
        except kind as error:
            errors[self.rank] = error
        if self.size > 1:
            dist.all_gather_object(errors, errors[self.rank])
        if first := next(filter(None, errors), None):
            raise first

    def broadcast(self, value: T) -> T:
        """The leader's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]
