"""The training engine, which turns a loss into an update. This one is plain torch, in fp32."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from rl.algorithms.losses import Loss
from rl.config import Config
from rl.trainer.activation_checkpointing import recompute_layers
from rl.trainer.batch import TrainBatch, even_slices
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.dropout import dropout
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.optimizer import MOMENTS, Optimizer, trainable

T = TypeVar("T")
LossFunction = Callable[[TrainBatch, Mapping[str, float]], Loss]

WEIGHTS = "weights"
PARTS = (WEIGHTS, *MOMENTS)
"""A checkpoint's files. Each has one fp32 tensor for each trained parameter."""


class ModelWrapper(nn.Module):
    """Calls any function as its forward pass, so that DeepSpeed sees all networks as one."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[..., T], *arguments: object) -> T:
        return function(*arguments)


class Engine:
    """All learners must call each method together."""

    def __init__(
        self,
        model: nn.Module,
        config: Config,
        learners: LearnerGroup,
        device: torch.device,
        start: Checkpoint | None = None,
    ) -> None:
        self.config, self.learners, self.device = config, learners, device
        # Under ZeRO every learner must make the same number of passes, whatever its shard.
        self.micro_batches = min(config.gradient_accumulation, config.batch_size // learners.size)
        self.module = ModelWrapper(model).train(config.dropout)
        if config.activation_checkpointing:
            recompute_layers(self.module)
        self.parameters = trainable(self.module)
        if start and start.is_portable:  # The weights are needed before they are cast or sharded.
            with safe_open(start.folder / f"{WEIGHTS}.safetensors", "pt") as file:
                for name, parameter in self.parameters.items():
                    parameter.data.copy_(file.get_tensor(name))
        self.module.to(device)
        sharing = learners if config.zero else LearnerGroup()
        self.optimizer = Optimizer(self.module, config, sharing.sum)
        self.forward = self._wrap()
        if start is None:
            self._begin_state(updates=0)
        elif start.is_portable:
            self._load(start.folder)
        else:
            self._load_format_1(start.folder)

    @torch.no_grad()
    def infer(self, function: Callable[[Sequence[Any]], T], examples: Sequence[Any]) -> list[T]:
        """Call `function` on each micro-batch, without gradients and without dropout."""
        parts = even_slices(len(examples), self.micro_batches)
        with dropout(self.module, enabled=False):
            return [self.forward(function, examples[part]) for part in parts]

    def update(self, loss_of: LossFunction, batch: TrainBatch, rate: float) -> dict[str, float]:
        """Make one update from this learner's shard, and return the global batch's metrics.

        If `gradient_norm` is not finite, the weights and the optimiser are left as they were.
        """
        own = batch.counts()
        summed = self.learners.sum(torch.tensor([*own.values()], device=self.device))
        counts = dict(zip(own, summed.tolist(), strict=True))
        self.optimizer.begin_step(rate)
        losses = []
        for part in even_slices(len(batch.examples), self.micro_batches):
            value, metrics = self.forward(loss_of, batch.take(part), counts)
            # An infinite loss can have a finite gradient. This makes it NaN on every learner.
            self._backward(value * (1 + 0 * value.detach()), is_last=part.stop == own["examples"])
            losses.append(Loss(value.detach(), {name: v.detach() for name, v in metrics.items()}))
        total = self.learners.sum(torch.stack([loss.value for loss in losses]).sum())
        values = {name: torch.cat([loss.metrics[name] for loss in losses]) for name in metrics}
        norm = self.optimizer.norm.item()
        return {"loss/total": total.item(), **self.learners.means(values), "gradient_norm": norm}

    def gathered_weights(self) -> AbstractContextManager[object]:
        """A block in which the model holds all of its weights, however they are sharded."""
        return nullcontext()

    def save(self, folder: Path | None) -> None:
        """The leader gives the folder. The other learners only help to gather the tensors."""
        for part in PARTS:
            gathered = ((name, self._get(name, part)) for name in self.parameters)
            tensors = {name: tensor.detach().cpu() for name, tensor in gathered if folder}
            if folder:
                metadata = {"updates": str(self.optimizer.updates)}
                save_file(tensors, folder / f"{part}.safetensors", metadata)

    def _load(self, folder: Path) -> None:
        for part in PARTS:
            with safe_open(folder / f"{part}.safetensors", "pt") as file:
                if part == WEIGHTS:
                    self._begin_state(int(file.metadata()["updates"]))
                for name in self.parameters:
                    self._set(name, part, file.get_tensor(name).to(self.device))

    def _wrap(self) -> nn.Module:
        assert self.learners.size == 1
        return self.module

    def _backward(self, loss: Tensor, is_last: bool) -> None:
        loss.backward()
        if is_last:
            self.optimizer.adamw.step()
            self.optimizer.adamw.zero_grad()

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
