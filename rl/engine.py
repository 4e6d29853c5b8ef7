"""What turns a loss into an update: DeepSpeed, or plain torch where that is not installed."""

import importlib.util
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, Protocol

import torch
import torch.distributed as dist
from torch import Tensor, nn

from rl.config import Config
from rl.group import Group
from rl.task import Task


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


class _Loss(nn.Module):
    """A task as one module, so that one engine and one backward pass serve all its networks."""

    def __init__(self, task: Task, group: Group) -> None:
        super().__init__()
        self.model, self.task, self.group = task.model, task, group

    def forward(self, step: int, share: list[Any]) -> tuple[Tensor, dict[str, float]]:
        loss, metrics = self.task.loss(step, share, self.group)
        metrics = {"loss/total": loss, **metrics}
        totals = self.group.total(torch.stack([part.float() for part in metrics.values()]))
        # DeepSpeed averages the learners' gradients, and the parts of a mean have to be summed.
        return loss * self.group.size, dict(zip(metrics, totals.tolist(), strict=True))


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
        module = _Loss(task, group).train(config.dropout)
        settings = {
            "train_micro_batch_size_per_gpu": -(-config.batch_size // group.size),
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
        loss, metrics = self.engine(step, share)
        self.engine.backward(loss)
        self.engine.step()
        return metrics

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
        self.module = _Loss(task, group).to(device).train(config.dropout)
        self.optimizer = _optimizer(self.module, config)
        self.clip = config.clip

    def update(self, step: int, share: list[Any], rate: float) -> dict[str, float]:
        for parameters in self.optimizer.param_groups:
            parameters["lr"] = rate
        loss, metrics = self.module(step, share)
        loss.backward()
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
