"""What turns a loss into an update: DeepSpeed, or plain torch where that is not installed."""

import importlib.util
import os
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor
from torch.nn import functional

from rl.config import Config
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.learner_group import Group
from rl.trainer.optimizer import PARTS, WEIGHTS, Optimizer, read_part, read_updates, write_part
from rl.trainer.passes import Networks, Passes
from rl.trainer.task import Task


def has_deepspeed() -> bool:
    return importlib.util.find_spec("deepspeed") is not None


def find_dtype(precision: str, device: torch.device) -> torch.dtype:
    if precision == "auto":
        has_bf16 = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        precision = "bf16" if has_bf16 else "fp32"
    return torch.bfloat16 if precision == "bf16" else torch.float32


class Engine:
    """One learner on plain torch, in fp32. All learners must call each method together."""

    def __init__(
        self,
        task: Task,
        config: Config,
        group: Group,
        device: torch.device,
        start: Checkpoint | None = None,
    ) -> None:
        self.config, self.group, self.device = config, group, device
        self.module, self.passes = Networks(task, config), Passes.of(task, config, group, device)
        self.parameters = dict(self.module.named_parameters())
        is_portable = start is not None and start.is_portable
        if start and is_portable:  # Before they are cast or sharded.
            for name, tensor in read_part(start.folder, WEIGHTS):
                self.parameters[name].data.copy_(tensor)
        self.module.to(device)
        self.optimizer = Optimizer(self.module, config, (group if config.zero else Group()).total)
        self._wrap()
        if start and not is_portable:
            self._load_format_1(start.folder)
            return
        self._begin_state(read_updates(start.folder) if start else 0)
        for part in PARTS if start else ():
            for name, tensor in read_part(start.folder, part):  # type: ignore[union-attr]
                self._set(name, part, tensor.to(device))

    def update(self, step: int, share: list[Any], rate: float) -> dict[str, float]:
        """Make one update from this learner's share of the batch; return the global metrics.

        If `gradient_norm` is not finite, the weights and the optimiser are as they were.
        """
        self.optimizer.begin_step(rate)
        return self._step(step, share) | {"gradient_norm": self.optimizer.norm.item()}

    def whole(self) -> AbstractContextManager[object]:
        """A block in which the model holds all its weights, however they are sharded."""
        return nullcontext()

    def save(self, folder: Path | None) -> None:
        """The leader gives the folder. The others only help to gather the tensors."""
        for part in PARTS:
            gathered = ((name, self._get(name, part)) for name in self.parameters)
            tensors = {name: tensor.detach().cpu() for name, tensor in gathered if folder}
            if folder:
                write_part(folder, part, tensors, self.optimizer.updates)

    def _wrap(self) -> None:
        assert self.group.size == 1

    def _step(self, step: int, share: list[Any]) -> dict[str, float]:
        metrics = self.passes.run(self.module, Tensor.backward, step, share)
        self.optimizer.adamw.step()
        self.optimizer.adamw.zero_grad()
        return metrics

    def _begin_state(self, updates: int) -> None:
        self.optimizer.begin_state(updates)

    def _get(self, name: str, part: str) -> Tensor:
        tensor = dict(zip(self.parameters, self.optimizer.tensors, strict=True))[name]
        return tensor if part == WEIGHTS else self.optimizer.adamw.state[tensor][part]

    def _set(self, name: str, part: str, value: Tensor) -> None:
        self._get(name, part).data.copy_(value)

    def _load_format_1(self, folder: Path) -> None:
        state = torch.load(folder / "torch.pt", map_location="cpu")
        self.module.load_state_dict(state["module"])
        self.optimizer.adamw.load_state_dict(state["optimizer"])


class DeepSpeedEngine(Engine):
    def whole(self) -> AbstractContextManager[object]:
        from deepspeed import zero

        return zero.GatheredParameters(
            list(self.parameters.values()), enabled=self.config.zero == 3
        )

    def _wrap(self) -> None:
        config, device = self.config, self.device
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
        settings = {
            "train_micro_batch_size_per_gpu": -(-config.batch_size // self.group.size),
            "gradient_accumulation_steps": self.passes.count,
            "gradient_clipping": 0,  # Our optimiser clips, and must see all its shard in one step.
            "zero_optimization": {"stage": config.zero, "sub_group_size": 10**12},
            "bf16": {"enabled": find_dtype(config.precision, device) == torch.bfloat16},
        }
        self.engine, *_ = deepspeed.initialize(
            model=self.module, optimizer=self.optimizer.adamw, config=settings
        )
        if self.group.size == 1 and config.zero == 0:
            # Averaging one learner's gradients with themselves is a tenth of a CPU step.
            self.engine.enable_backward_allreduce = False

    def _step(self, step: int, share: list[Any]) -> dict[str, float]:
        return self.passes.run(self.engine, self._backward, step, share)

    def _backward(self, loss: Tensor) -> None:
        # DeepSpeed averages over learners and passes, and the terms of our loss have to be summed.
        self.engine.backward(loss * self.group.size * self.passes.count)
        self.engine.step()  # An update after the last pass, and bookkeeping after the others.

    def _begin_state(self, updates: int) -> None:
        if self.config.zero == 3:  # Between steps it takes its shards out of the optimiser.
            [group] = self.optimizer.adamw.param_groups
            group["params"], before = (
                self.engine.optimizer.fp32_partitioned_groups_flat,
                group["params"],
            )
            super()._begin_state(updates)
            group["params"] = before
            return
        super()._begin_state(updates)
        if self.config.zero:
            self.engine.optimizer._lazy_init_hp_params_optimizer_state()

    def _get(self, name: str, part: str) -> Tensor:
        from deepspeed import utils

        if not self.config.zero:
            return super()._get(name, part)
        if part == WEIGHTS:
            return utils.safe_get_full_fp32_param(self.parameters[name])
        return utils.safe_get_full_optimizer_state(self.parameters[name], part)

    def _set(self, name: str, part: str, value: Tensor) -> None:
        from deepspeed import utils

        if not self.config.zero:
            return super()._set(name, part, value)
        weight, moment = utils.safe_set_full_fp32_param, utils.safe_set_full_optimizer_state
        if self.config.zero == 3:  # Those two fail here on a size that does not divide evenly.
            weight, moment = utils.safe_set_local_fp32_param, utils.safe_set_local_optimizer_state
            even = functional.pad(value.flatten(), (0, -value.numel() % self.group.size))
            value = even.chunk(self.group.size)[self.group.rank]
        parameter = self.parameters[name]
        return weight(parameter, value) if part == WEIGHTS else moment(parameter, value, part)

    def _load_format_1(self, folder: Path) -> None:
        if (folder / "torch.pt").exists():
            return super()._load_format_1(folder)
        loaded, _ = self.engine.load_checkpoint(str(folder), tag="deepspeed")
        if loaded is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")
        return None
