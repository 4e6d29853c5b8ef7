"""A learner, which turns trajectories into an update. This one is plain torch."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import NamedTuple, TypeVar

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from basics.migrations import migrated_weights
from planners.models.bart import is_bart
from planners.models.lora import fuse_adapter
from planners.models.packing import is_packable
from planners.models.precision import find_dtype, train_in
from rl.algorithms.losses import Loss
from rl.config import Config
from rl.trainer.activation_checkpointing import recompute_layers
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.memory import Memory
from rl.trainer.micro_batches import micro_batches
from rl.trainer.optimizer import MOMENTS, Optimizer, trainable
from rl.trainer.trajectory import Example, count_tokens

T = TypeVar("T")
LossFunction = Callable[[Sequence[Example], Mapping[str, float]], Loss]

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


def read_tensors(checkpoint: Path, part: str) -> dict[str, Tensor]:
    return migrated_weights(load_file(checkpoint / f"{part}.safetensors"))


class ModelWrapper(nn.Module):
    """Calls any function as its forward pass, so that DeepSpeed sees all networks as one."""

    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, function: Callable[..., T], *arguments: object) -> T:
        return function(*arguments)


class Learner:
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
        train_in(model.float() if config.zero == 3 else model, self.dtype, device)
        if config.zero != 3:  # It fetches a weight only when that weight's own layer is called.
            fuse_adapter(model)
        self.most_tokens = self._most_tokens(model)
        self.shares_prompts = all(is_packable(own) or is_bart(own) for own in model.children())
        self.module = ModelWrapper(model).train(config.dropout)
        if config.activation_checkpointing:
            recompute_layers(self.module)
        self.parameters = trainable(self.module)
        self.snapshot_bytes = len(SNAPSHOT_FILES) * sum(
            each.nbytes for each in self.parameters.values()
        )
        if start and start.is_portable:  # The weights are needed before they are sharded.
            stored = read_tensors(start.folder, WEIGHTS)
            for name, parameter in self.parameters.items():
                parameter.data.copy_(stored[name])
        sharing = learners if config.zero else LearnerGroup()
        self.optimizer = Optimizer(self.module, config, sharing.sum)
        self.forward = self._wrap(start)
        if start is None:
            self._begin_state(updates=0)
        elif start.is_portable:
            self._load(start.folder)
        else:
            self._load_format_1(start.folder)

    def update(
        self, loss_of: LossFunction, examples: Sequence[Example], rate: float
    ) -> dict[str, float]:
        """Make one update from this learner's shard, and return the global batch's metrics.

        If `gradient_norm` is not finite, the weights and the optimiser are left as they were.
        """
        own = count_tokens(examples)
        summed = self.learners.sum(torch.tensor([*own.values()], device=self.device))
        counts = dict(zip(own, summed.tolist(), strict=True))
        self.optimizer.begin_step(rate)
        passes = micro_batches(
            examples, self.most_tokens, self.shares_prompts, self.config, self.learners
        )
        losses, found = [], defaultdict(list)
        for number, own_examples in enumerate(passes, start=1):
            self._begin_pass(is_last := number == len(passes))
            value, metrics = self.forward(loss_of, own_examples, counts)
            # An infinite loss can have a finite gradient. This makes it NaN on every learner.
            self._backward(value * (1 + 0 * value.detach()), is_last)
            losses.append(value.detach())
            for name, each in metrics.items():
                found[name].append(each.detach())
        total = self.learners.sum(torch.stack(losses).sum())
        values = {name: torch.cat(found[name]) for name in sorted(found)}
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
        with safe_open(folder / f"{WEIGHTS}.safetensors", "pt") as file:
            self._begin_state(int(file.metadata()["updates"]))
        for part in SNAPSHOT_FILES:
            stored = read_tensors(folder, part)
            for name in self.parameters:
                self._set(name, part, stored[name].to(self.device))

    def _most_tokens(self, model: nn.Module) -> int | None:
        if (tokens := self.config.micro_batch_tokens) != "auto":
            return tokens
        return Memory.on(self.device, model, self.config).pass_tokens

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
        self.module.load_state_dict(migrated_weights(state["module"]))
        self.optimizer.adamw.load_state_dict(state["optimizer"])
