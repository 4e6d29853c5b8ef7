"""AdamW with a guard on each update, and its state as whole tensors."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from rl.config import Config

WEIGHTS, MOMENTS = "weights", ("exp_avg", "exp_avg_sq")
PARTS = (WEIGHTS, *MOMENTS)
"""A checkpoint's files. Each has one fp32 tensor for each parameter."""


class Optimizer:
    """Clips the gradient, or skips the update on every learner if it is not finite.

    The fused kernel does both from two scalars, which spares a pass over all the gradients.
    """

    def __init__(
        self, module: nn.Module, config: Config, total: Callable[[Tensor], Tensor]
    ) -> None:
        """`total` sums a value over the learners that share the gradient between them."""
        # DeepSpeed's own AdamW would have to be compiled on each machine.
        self.adamw: Any = torch.optim.AdamW(
            module.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
        )
        self.adamw.register_step_pre_hook(self._guard)
        self.clip, self.total, self.norm = config.clip, total, torch.tensor(torch.nan)

    @property
    def tensors(self) -> list[Tensor]:
        """What it updates: the parameters, or DeepSpeed's fp32 copies or flat shards of them."""
        return [tensor for group in self.adamw.param_groups for tensor in group["params"]]

    @property
    def updates(self) -> int:
        return int(next(iter(self.adamw.state.values()))["step"])

    def begin_state(self, updates: int) -> None:
        """AdamW would make it at its first update, too late to be loaded or saved."""
        for tensor in self.tensors:
            self.adamw.state[tensor] = {moment: torch.zeros_like(tensor) for moment in MOMENTS}
            self.adamw.state[tensor]["step"] = torch.tensor(float(updates), device=tensor.device)

    def begin_step(self, rate: float) -> None:
        # In bf16 DeepSpeed may skip an update by itself, and then the guard is not called.
        self.norm = torch.tensor(torch.nan)
        for group in self.adamw.param_groups:
            group["lr"] = rate

    def _guard(self, *_: object) -> None:
        gradients = [tensor.grad for tensor in self.tensors if tensor.grad is not None]
        self.norm = self.total(nn.utils.get_total_norm(gradients).float().square()).sqrt()
        self.adamw.found_inf = (~self.norm.isfinite()).float()
        self.adamw.grad_scale = (self.norm / self.clip).clamp(min=1) if self.clip else None


def write_part(folder: Path, part: str, tensors: dict[str, Tensor], updates: int) -> None:
    save_file(tensors, folder / f"{part}.safetensors", {"updates": str(updates)})


def read_part(folder: Path, part: str) -> Iterator[tuple[str, Tensor]]:
    with safe_open(folder / f"{part}.safetensors", "pt") as file:
        yield from ((name, file.get_tensor(name)) for name in file.offset_keys())


def read_updates(folder: Path) -> int:
    with safe_open(folder / f"{WEIGHTS}.safetensors", "pt") as file:
        return int(file.metadata()["updates"])
