"""The forward and backward passes of one update."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import torch
from torch import Tensor, nn

from rl.config import Config
from rl.trainer.activation_checkpointing import recompute_layers
from rl.trainer.learner_group import Group
from rl.trainer.task import Task

T = TypeVar("T")


class Networks(nn.Module):
    """A task's networks as one module, so that one engine and one backward pass serve them all."""

    def __init__(self, task: Task, config: Config) -> None:
        super().__init__()
        self.model = task.model
        self.train(config.dropout)
        if config.activation_checkpointing:
            recompute_layers(self)

    def forward(self, function: Callable[..., T], *arguments: object) -> T:
        return function(*arguments)


@dataclass(frozen=True)
class Passes:
    """A learner's share of a batch, taken in parts whose gradients add up to the whole's."""

    task: Task
    group: Group
    device: torch.device
    count: int

    @classmethod
    def of(cls, task: Task, config: Config, group: Group, device: torch.device) -> Self:
        # Under ZeRO every learner must make the same number, whatever its share.
        count = min(config.gradient_accumulation, config.batch_size // group.size)
        return cls(task, group, device, count)

    def run(
        self, networks: nn.Module, backward: Callable[[Tensor], object], step: int, share: list[Any]
    ) -> dict[str, float]:
        """Call `backward` with each part's loss, and return the global batch's metrics."""
        parts = [share[start :: self.count] for start in range(self.count)]
        with torch.no_grad():
            own = [networks(self.task.sizes, step, part) for part in parts]
        summed = torch.tensor([[*sizes.values()] for sizes in own], dtype=torch.float64).sum(0)
        sizes = dict(zip(own[0], self.group.total(summed.to(self.device)).tolist(), strict=True))

        sums, counts = [], []
        for part in parts:
            loss, metrics = networks(self.task.loss, step, part, sizes)
            # An infinite loss can have a finite gradient. This makes that NaN, for all to see.
            backward(loss * (1 + 0 * loss.detach()))
            sums.append(torch.stack([v.detach().float().sum() for v in (loss, *metrics.values())]))
            counts.append([0, *(values.numel() for values in metrics.values())])
        both = torch.stack([torch.stack(sums), torch.tensor(counts, device=self.device).float()])
        total, count = self.group.total(both.sum(1))
        return dict(
            zip(["loss/total", *metrics], (total / count.clamp(min=1)).tolist(), strict=True)
        )
