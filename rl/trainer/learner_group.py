"""The learner processes that train one model together, and how they exchange values."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cache
from typing import Any, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

from rl.algorithms.losses import MetricValues

T = TypeVar("T")

PATIENCE = timedelta(hours=4)
"""How long the others wait while the leader validates, or has the actors sample."""


@dataclass(frozen=True)
class LearnerGroup:
    """Every learner must call the methods that exchange values, and in the same order.

    Tensors go through torch's default group, which soon gives up on a hung collective. Whatever may
    have to wait for the leader goes through a patient group on the CPUs.
    """

    rank: int = 0
    size: int = 1
    patient: Any = None

    @classmethod
    def current(cls) -> Self:
        if not dist.is_initialized() or dist.get_world_size() == 1:
            return cls()
        return cls(dist.get_rank(), dist.get_world_size(), _patient_group(dist.group.WORLD))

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

    def most(self, own: int) -> int:
        value = torch.tensor(own)
        if self.size > 1:
            dist.all_reduce(value, dist.ReduceOp.MAX, self.patient)
        return int(value)

    def barrier(self) -> None:
        self.most(0)

    def means(self, metrics: MetricValues) -> dict[str, float]:
        """The mean of each metric over the values of all learners, or NaN if there are none."""
        values = [each.detach().float() for each in metrics.values()]
        sums = torch.stack([each.sum() for each in values])
        counts = sums.new_tensor([each.numel() for each in values])
        sums, counts = self.sum(torch.stack([sums, counts]))
        return dict(zip(metrics, (sums / counts).tolist(), strict=True))

    @contextmanager
    def failing_together(self, *kinds: type[BaseException]) -> Iterator[None]:
        """If the block raises such an error on any learner, it does so on all of them."""
        errors: list[BaseException | None] = [None] * self.size
        try:
            yield
        except kinds as error:
            errors[self.rank] = error
        if self.size > 1:
            dist.all_gather_object(errors, errors[self.rank], self.patient)
        if first := next(filter(None, errors), None):
            raise first

    def broadcast(self, value: T) -> T:
        """The leader's value."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, group=self.patient)
        return box[0]


@cache
def _patient_group(_world: object) -> Any:
    return dist.new_group(backend="gloo", timeout=PATIENCE)
