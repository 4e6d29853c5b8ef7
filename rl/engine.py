"""What turns a loss into an update: DeepSpeed, or plain torch where that is not installed."""

import importlib.util
import os
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol, Self, TypeVar

import torch
import torch.distributed as dist
from torch import Tensor, nn

from rl.config import Config
from rl.group import Group
from rl.recomputing import recompute_layers
from rl.task import Task

T = TypeVar("T")


class Engine(Protocol):
    """All learners must call each method together."""

    def update(self, step: int, share: list[Any], rate: float) -> dict[str, float]:
        """Make one update from this learner's share of the batch; return the global metrics."""

    def whole(self) -> AbstractContextManager[object]:
        """A block in which the model holds all its weights, however they are sharded."""

    def save(self, folder: Path) -> None: ...

    def load(self, folder: Path) -> None: ...


def has_deepspeed() -> bool:
    return importlib.util.find_spec("deepspeed") is not None


def find_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16" if has_bf16 else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


class _Networks(nn.Module):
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
class _Passes:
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
            backward(loss)
            sums.append(torch.stack([v.detach().float().sum() for v in (loss, *metrics.values())]))
            counts.append([0, *(values.numel() for values in metrics.values())])
        both = torch.stack([torch.stack(sums), torch.tensor(counts, device=self.device).float()])
        total, count = self.group.total(both.sum(1))
        return dict(
            zip(["loss/total", *metrics], (total / count.clamp(min=1)).tolist(), strict=True)
        )


def _optimizer(module: nn.Module, config: Config) -> torch.optim.Optimizer:
    # DeepSpeed's own AdamW would have to be compiled on each machine.
    return torch.optim.AdamW(
        module.parameters(), config.learning_rate, weight_decay=config.weight_decay, fused=True
    )


class DeepSpeedEngine:
    def __init__(self, task: Task, config: Config, group: Group, device: torch.device) -> None:
        os.environ["DS_ACCELERATOR"] = device.type
        os.environ["LOCAL_RANK"] = str(device.index or 0)
        if not dist.is_initialized():  # DeepSpeed needs a process group, even of one.
            os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")
            backend = "nccl" if device.type == "cuda" else "gloo"
            store = dist.HashStore()  # type: ignore[attr-defined]
            dist.init_process_group(backend, store=store, rank=0, world_size=1)
        import deepspeed

        # Spares a minute of compiling a shared-memory all-reduce.
        deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
        module, self.passes = _Networks(task, config), _Passes.of(task, config, group, device)
        settings = {
            "train_micro_batch_size_per_gpu": -(-config.batch_size // group.size),
            "gradient_accumulation_steps": self.passes.count,
            "gradient_clipping": config.clip,
            "bf16": {"enabled": find_dtype(config.precision, device) == torch.bfloat16},
            "zero_optimization": {"stage": config.zero},
        }
        self.engine, *_ = deepspeed.initialize(
            model=module, optimizer=_optimizer(module, config), config=settings
        )
        self.sharded = config.zero == 3
        if group.size == 1 and config.zero == 0:
            # Averaging one learner's gradients with themselves is a tenth of a CPU step.
            self.engine.enable_backward_allreduce = False

    def update(self, step: int, share: list[Any], rate: float) -> dict[str, float]:
        for parameters in self.engine.optimizer.param_groups:
            parameters["lr"] = rate
        return self.passes.run(self.engine, self._backward, step, share)

    def _backward(self, loss: Tensor) -> None:
        # DeepSpeed averages over learners and passes, and the terms of our loss have to be summed.
        self.engine.backward(loss * self.passes.group.size * self.passes.count)
        self.engine.step()  # An update after the last pass, and bookkeeping after the others.

    def whole(self) -> AbstractContextManager[object]:
        from deepspeed import zero

        return zero.GatheredParameters(list(self.engine.parameters()), enabled=self.sharded)

    def save(self, folder: Path) -> None:
        self.engine.save_checkpoint(str(folder), tag="deepspeed", save_latest=False)

    def load(self, folder: Path) -> None:
        loaded, _ = self.engine.load_checkpoint(str(folder), tag="deepspeed")
        if loaded is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")


class TorchEngine:
    """One learner, in fp32."""

    def __init__(self, task: Task, config: Config, group: Group, device: torch.device) -> None:
        assert group.size == 1
        self.module = _Networks(task, config).to(device)
        self.passes = _Passes.of(task, config, group, device)
        self.optimizer = _optimizer(self.module, config)
        self.clip = config.clip

    def update(self, step: int, share: list[Any], rate: float) -> dict[str, float]:
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = rate
        metrics = self.passes.run(self.module, Tensor.backward, step, share)
        if self.clip:
            nn.utils.clip_grad_norm_(self.module.parameters(), self.clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return metrics

    def whole(self) -> AbstractContextManager[object]:
        return nullcontext()

    def save(self, folder: Path) -> None:
        state = {"module": self.module.state_dict(), "optimizer": self.optimizer.state_dict()}
        torch.save(state, folder / "torch.pt")

    def load(self, folder: Path) -> None:
        state = torch.load(folder / "torch.pt", map_location="cpu")
        self.module.load_state_dict(state["module"])
        self.optimizer.load_state_dict(state["optimizer"])
