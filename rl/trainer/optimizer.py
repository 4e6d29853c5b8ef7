"""AdamW with a guard on each update, and the schedule of its learning rate."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from rl.config import Config

MOMENTS = ("exp_avg", "exp_avg_sq")


class Optimizer:
    """Clips the gradient, or skips the update on every learner if it is not finite.

    The fused kernel does both from two scalars, which spares a pass over all the gradients.
    """

    def __init__(
        self, module: nn.Module, config: Config, total: Callable[[Tensor], Tensor]
    ) -> None:
        """`total` sums a value over the learners that share the gradient between them."""
        trained = trainable(module).values()
        # DeepSpeed's own AdamW would have to be compiled on each machine.
        self.adamw: Any = torch.optim.AdamW(
            trained, config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        self.adamw.register_step_pre_hook(self._guard)
        self.clip, self.total, self.norm = config.clip, total, torch.tensor(torch.nan)
        self.has_moved = False
        """Set as an update begins to change the weights. The trainer clears it."""

    @property
    def tensors(self) -> list[Tensor]:
        """What it updates: the parameters, or DeepSpeed's copies or flat shards of them."""
        return [tensor for group in self.adamw.param_groups for tensor in group["params"]]

    @property
    def updates(self) -> int:
        return int(next(iter(self.adamw.state.values()))["step"])

    def begin_state(self, updates: int) -> None:
        """Create AdamW's state now. At its first update would be too late to load or save it."""
        for tensor in self.tensors:
            self.adamw.state[tensor] = {moment: torch.zeros_like(tensor) for moment in MOMENTS}
            self.adamw.state[tensor]["step"] = torch.tensor(float(updates), device=tensor.device)

    def restart(self) -> None:
        """Moments of larger gradients than those to come would damp the updates for a long time."""
        for state in self.adamw.state.values():
            for name in (*MOMENTS, "step"):
                state[name].zero_()

    def begin_step(self, rate: float) -> None:
        # DeepSpeed may skip an update by itself, and then the guard is not called.
        self.norm = torch.tensor(torch.nan)
        for group in self.adamw.param_groups:
            group["lr"] = rate

    def _guard(self, *_: object) -> None:
        self.has_moved = True
        gradients = [tensor.grad for tensor in self.tensors if tensor.grad is not None]
        self.norm = self.total(nn.utils.get_total_norm(gradients).float().square()).sqrt()
        self.adamw.found_inf = (~self.norm.isfinite()).float()
        self.adamw.grad_scale = (self.norm / self.clip).clamp(min=1) if self.clip else None


def trainable(module: nn.Module) -> dict[str, nn.Parameter]:
    """With LoRA, these are the adapter alone. Nothing else is checkpointed or sent to actors."""
    return {name: each for name, each in module.named_parameters() if each.requires_grad}


def learning_rate(peak: float, step: int, steps: int) -> float:
    """The rate rises over the first 5% of the steps, then falls linearly to a fifth of its peak."""
    rise = math.ceil(steps / 20)
    return peak * min(step / rise, 1 - 0.8 * (step - rise) / max(steps - rise, 1))
