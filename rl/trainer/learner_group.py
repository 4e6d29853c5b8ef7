"""The learners of a run, as each of them sees the others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self, TypeVar

import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


@dataclass(frozen=True)
class Group:
    """All learners must call these methods together, and in the same order."""

    rank: int = 0
    size: int = 1

    @classmethod
    def current(cls) -> Self:
        return cls(dist.get_rank(), dist.get_world_size()) if dist.is_initialized() else cls()

    @property
    def leads(self) -> bool:
        """Whether this learner is the one that talks to actors and writes the run's files."""
        return self.rank == 0

    def share(self, batch: Sequence[T]) -> list[T]:
        return list(batch[self.rank :: self.size])

    def total(self, value: Tensor) -> Tensor:
        value = value.detach().clone()
        if self.size > 1:
            dist.all_reduce(value)
        return value

    def from_leader(self, value: T) -> T:
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box)
        return box[0]

    def wait(self) -> None:
        if self.size > 1:
            dist.barrier()
