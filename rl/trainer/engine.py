"""The training engine, which turns a loss into an update. This one is plain torch."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

from planners.models.precision import find_dtype, train_in
from rl.algorithms.losses import Loss
from rl.config import Config
from rl.trainer.activation_checkpointing import recompute_layers
from rl.trainer.batch import TrainBatch, even_slices, token_slices
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.dropout import dropout
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.memory import ModelSize, tokens_that_fit
from rl.trainer.optimizer import MOMENTS, Optimizer, trainable

T = TypeVar("T")
LossFunction = Callable[[TrainBatch, Mapping[str, float]], Loss]

WEIGHTS = "weights"
SNAPSHOT_FILES = (WEIGHTS, *MOMENTS)
"""A checkpoint's files. Each has one fp32 tensor for each trained parameter."""


class Snapshot(NamedTuple):
    """A checkpoint's tensors on the host, by the name of their file."""

    parts: dict[str, Mapping[str, Tensor]]
    updates: int

    def write(self, folder: Path) -> None:
        """Each part is let go as soon as it is written."""
        for part in list(self.parts):
            metadata = {"updates": str(self.updates)}
            save_file(dict(self.parts.pop(part)), folder / f"{part}.safetensors", metadata)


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
        self.dtype = find_dtype(config.precision, device, model)
        train_in(model, self.dtype, device)
        self.most_tokens = self._most_tokens(model)
        self.module = ModelWrapper(model).train(config.dropout)
        if config.activation_checkpointing:
            recompute_layers(self.module)
        self.parameters = trainable(self.module)
        self.snapshot_bytes = len(SNAPSHOT_FILES) * sum(
            each.nbytes for each in self.parameters.values()
        )
        if start and start.is_portable:  # The weights are needed before they are sharded.
            with safe_open(start.folder / f"{WEIGHTS}.safetensors", "pt") as file:
                for name, parameter in self.parameters.items():
                    parameter.data.copy_(file.get_tensor(name))
        sharing = learners if config.zero else LearnerGroup()
        self.optimizer = Optimizer(self.module, config, sharing.sum)
        self.forward = self._wrap(start)
        if start is None:
            self._begin_state(updates=0)
        elif start.is_portable:
            self._load(start.folder)
        else:
            self._load_format_1(start.folder)

    @torch.no_grad()
    def infer(
        self, function: Callable[[Sequence[Any]], T], examples: Sequence[Any], tokens: Sequence[int]
    ) -> list[T]:
        """Call `function` on each micro-batch, without gradients and without dropout."""
        parts = self._micro_batches(tokens)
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
        batch = batch.longest_first() if self.most_tokens else batch
        for part in self._micro_batches(batch.tokens()):
            self._begin_pass(is_last := part.stop == own["examples"])
            value, metrics = self.forward(loss_of, batch.take(range(part.start, part.stop)), counts)
            # An infinite loss can have a finite gradient. This makes it NaN on every learner.
            self._backward(value * (1 + 0 * value.detach()), is_last)
            losses.append(Loss(value.detach(), {name: v.detach() for name, v in metrics.items()}))
        total = self.learners.sum(torch.stack([loss.value for loss in losses]).sum())
        values = {name: torch.cat([loss.metrics[name] for loss in losses]) for name in metrics}
        norm = self.optimizer.norm.item()
        return {"loss/total": total.item(), **self.learners.means(values), "gradient_norm": norm}

    def gathered(self, parameters: Iterable[nn.Parameter]) -> AbstractContextManager[object]:
        """A block in which the leader can read these weights whole, however they are sharded."""
        return nullcontext()

    def snapshot(self, copy: bool = True) -> Snapshot:
        """Only the leader's has tensors. Without `copy`, the next update may change them."""
        leads, parts = self.learners.is_leader, {}
        for part in SNAPSHOT_FILES:
            gathered = ((name, self._get(name, part).detach()) for name in self.parameters)
            parts[part] = {name: each.to("cpu", copy=copy) for name, each in gathered if leads}
        return Snapshot({**parts}, self.optimizer.updates)

    def _load(self, folder: Path) -> None:
        for part in SNAPSHOT_FILES:
            with safe_open(folder / f"{part}.safetensors", "pt") as file:
                if part == WEIGHTS:
                    self._begin_state(int(file.metadata()["updates"]))
                for name in self.parameters:
                    self._set(name, part, file.get_tensor(name).to(self.device))

    def _most_tokens(self, model: nn.Module) -> int | None:
        if (tokens := self.config.micro_batch_tokens) != "auto":
            return tokens
        size, is_mixed = ModelSize.of(model), self.dtype != torch.float32
        return tokens_that_fit(size, self.config, self.learners.size, is_mixed, self.device)

    def _micro_batches(self, tokens: Sequence[int]) -> list[slice]:
        """Under ZeRO every learner must make the same number of passes, whatever its shard."""
        count = self.config.gradient_accumulation
        most = self.config.batch_size // self.learners.size
        if not self.most_tokens:
            return even_slices(len(tokens), min(count, most))
        count = max(count, self.learners.most(len(token_slices(tokens, self.most_tokens))))
        return token_slices(tokens, self.most_tokens, min(count, most))

    def _wrap(self, start: Checkpoint | None) -> nn.Module:
        assert self.learners.size == 1
        return self.module.to(self.device)

    def _begin_pass(self, is_last: bool) -> None:
        pass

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
