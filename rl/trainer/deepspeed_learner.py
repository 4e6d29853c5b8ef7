"""The learner on DeepSpeed, which adds several learners and ZeRO.

DeepSpeed's own bf16 is not used: it casts the norms and the output layer, and sums gradients in 16
bits. `planners/models/precision.py` has ours.
"""

import importlib.util
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn import functional
from torch.serialization import get_unsafe_globals_in_checkpoint

from basics.errors import Failure
from basics.migrations import migrated_weights
from planners.models.precision import train_in
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.learner import WEIGHTS, Learner

FORMAT_1_CLASSES = {
    "deepspeed.runtime.fp16.loss_scaler.LossScaler",
    "deepspeed.runtime.zero.config.ZeroStageEnum",
    "deepspeed.utils.tensor_fragment.fragment_address",
}


def has_deepspeed() -> bool:
    return importlib.util.find_spec("deepspeed") is not None


class DeepSpeedLearner(Learner):
    @contextmanager
    def gathered(self, parameters: Iterable[nn.Parameter]) -> Iterator[None]:
        """Under ZeRO-3 they go to the leader's host one by one, so no GPU has to hold them all."""
        from deepspeed import zero

        with ExitStack() as undo:
            for parameter in parameters if self.config.zero == 3 else ():
                with zero.GatheredParameters([parameter]):
                    whole = parameter.data.to("cpu", copy=True) if self.learners.is_leader else None
                if whole is not None:
                    undo.callback(setattr, parameter, "data", parameter.data)
                    parameter.data = whole
            yield

    def _wrap(self, start: Checkpoint | None) -> nn.Module:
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
        # A format 1 checkpoint in bf16 loads only into the kind of optimiser that wrote it.
        if casts := bool(start and not start.is_portable and start.precision == "bf16"):
            train_in(self.module.model, torch.float32, device)
        settings = {
            "train_micro_batch_size_per_gpu": -(-config.batch_size // self.learners.size),
            "gradient_clipping": 0,  # Our optimiser clips, and must see all its shard in one step.
            "zero_optimization": {"stage": config.zero, "sub_group_size": 10**12},
            "bf16": {"enabled": casts},
        }
        if config.zero == 3 and not casts:  # Each weight is sharded as it reaches the device.
            deepspeed.zero.Init(self.module, config_dict_or_path=settings, dtype=torch.float32)
        self.engine, *_ = deepspeed.initialize(
            model=self.module.to(device), optimizer=self.optimizer.adamw, config=settings
        )
        if self.learners.size == 1 and config.zero == 0:
            # Averaging one learner's gradients with themselves is a tenth of a CPU step.
            self.engine.enable_backward_allreduce = False
        return self.engine

    def _begin_pass(self, is_last: bool) -> None:
        self.engine.set_gradient_accumulation_boundary(is_last)

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        # DeepSpeed averages over learners, and the terms of our loss have to be summed.
        self.engine.backward(loss * self.learners.size)
        self.engine.step()  # An update after the last pass, and bookkeeping after the others.

    def _begin_state(self, updates: int) -> None:
        if self.config.zero == 3:  # Between steps it takes its shards out of the optimiser.
            [group] = self.optimizer.adamw.param_groups
            before = group["params"]
            group["params"] = self.engine.optimizer.fp32_partitioned_groups_flat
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
            even = functional.pad(value.flatten(), (0, -value.numel() % self.learners.size))
            value = even.chunk(self.learners.size)[self.learners.rank]
        parameter = self.parameters[name]
        return weight(parameter, value) if part == WEIGHTS else moment(parameter, value, part)

    def _load_format_1(self, folder: Path) -> None:
        if (folder / "torch.pt").exists():
            return super()._load_format_1(folder)
        for file in folder.rglob("*.pt"):  # DeepSpeed would run whatever code a pickle names.
            if names := set(get_unsafe_globals_in_checkpoint(file)) - FORMAT_1_CLASSES:
                raise Failure(
                    f"{file} names {min(names)}, as no checkpoint does. It is not loaded."
                )

        def load(src: dict[str, Tensor], dst: nn.Module) -> None:
            dst.load_state_dict(migrated_weights(src))

        own = None if self.config.zero == 3 else load
        loaded, _ = self.engine.load_checkpoint(str(folder), tag="deepspeed", custom_load_fn=own)
        if loaded is None:
            raise FileNotFoundError(f"{folder} holds no DeepSpeed checkpoint")
        return None
