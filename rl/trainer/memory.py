"""How much memory learners and actors need, and how they divide a device's. These are estimates."""

import math
from dataclasses import dataclass
from typing import Self

import torch
from torch import nn

from planners.models.attention import MOST_KEPT_KEYS
from planners.models.precision import find_dtype
from planners.models.size import ModelSize
from rl.config import Config

FEWEST_TOKENS, MOST_TOKENS = 1024, 32768
CPU_PASS_BYTES = 2e9
"""What a laptop can spare."""
USED_SHARE = 0.7
"""Of the memory that a GPU has left. The rest is for the allocator's gaps and for our errors."""
PROCESS_BYTES = 0.9e9
"""Python with its libraries, or a process's CUDA context."""


@dataclass(frozen=True)
class Memory:
    """In bytes. The numbers of learners and actors in `config`, and their GPUs, are settled."""

    size: ModelSize
    config: Config
    is_mixed: bool
    card: float | None = None
    """The memory of one GPU, if the run has any."""

    @classmethod
    def on(cls, device: torch.device, model: nn.Module, config: Config) -> Self:
        is_mixed = find_dtype(config.precision, device, model) != torch.float32
        return cls(ModelSize.of(model), config, is_mixed, card_bytes(device))

    @property
    def learner(self) -> float:
        """Its weights, gradients and AdamW's moments. Each ZeRO stage shards one more."""
        size, zero, learners = self.size, self.config.zero, self.config.learners or 1
        moments, gradients, weights = (learners if zero >= n else 1 for n in (1, 2, 3))
        each_trained = 8 / moments + 4 / gradients + (4 / learners if zero else 0)
        narrow = size.narrow if self.is_mixed and zero < 3 else 0
        # A pass keeps a copy in 16 bits of each matrix that is not held so.
        casts = 2 * (size.matrices - narrow + size.head) * self.is_mixed
        held = (4 * size.weights - 2 * narrow) / weights + casts + size.trained * each_trained
        if not self.config.actors:  # Its own worker shares the weights that are frozen.
            shared = 0 if zero == 3 else 4 * (size.weights - size.trained) - 2 * narrow
            held += max(self._working - shared, 0) + self._copies + self._server
        return PROCESS_BYTES + held

    @property
    def actor(self) -> float:
        is_idle = self.card and self._server and not self.config.needs_reference
        return PROCESS_BYTES + (0 if is_idle else self._working) + self._copies + self._server

    @property
    def _working(self) -> float:
        """A worker's weights."""
        return 4 * self.size.weights - 2 * self.size.matrices * self.is_mixed

    @property
    def _server(self) -> float:
        return (PROCESS_BYTES + self._working) * (self.config.engine == "vllm")

    @property
    def keeps_cache(self) -> bool:
        """Whether the cache takes its own memory, and not what the passes have just let go."""
        return bool(self.config.actors or self._server)

    @property
    def _copies(self) -> float:
        """A worker's int8 weights and its reference."""
        is_int8 = not self.card and self.config.precision == "auto"
        reference = self.size.trained * self.config.needs_reference * (2 if self.is_mixed else 4)
        return self.size.quantised * is_int8 + reference

    def per_token(self, length: float = MOST_KEPT_KEYS) -> float:
        """What a learner needs for each token of a pass, in rows of this length."""
        size, scores = self.size, 0.0
        if self.is_mixed and not self.card:
            scores = 2 * size.layers * size.heads * min(length, MOST_KEPT_KEYS)
        kept = size.activations * (3 if self.is_mixed else 4) + scores
        if self.config.activation_checkpointing:  # Each layer's input, and two whole layers.
            kept = 4 * size.layers * size.width + 2 * kept / size.layers
        return kept + 8 * size.logits * (self.config.zero == 3 or not size.has_frozen_head)

    @property
    def per_cached_token(self) -> int:
        return self.size.cache * (2 if self.is_mixed else 4)

    @property
    def pass_tokens(self) -> int:
        """What `micro_batch_tokens=auto` means."""
        room = self.spare(of_actor=False) * USED_SHARE if self.card else CPU_PASS_BYTES
        return min(max(int(room / self.per_token()), FEWEST_TOKENS), MOST_TOKENS)

    @property
    def cache_room(self) -> float | None:
        """What a worker's decoder may reserve on its GPU."""
        return self.spare(bool(self.config.actors)) * USED_SHARE if self.card else None

    def spare(self, of_actor: bool) -> float:
        """What the workers on one card leave of it, divided equally among them."""
        learners, actors = self.neighbours(of_actor)
        left = (self.card or 0) - learners * self.learner - actors * self.actor
        return left / (learners + actors + (self.keeps_cache and not self.config.actors))

    def neighbours(self, of_actor: bool) -> tuple[int, int]:
        """How many learners and actors there are on a learner's card, or on an actor's."""
        config = self.config
        learner, actor = config.learner_gpus or 0, config.actor_gpus or 0
        is_shared = bool(config.actors and learner and actor) and learner + actor < 1 + 1e-9
        if not (is_shared or of_actor):
            return 1, 0
        room = math.floor((1 - learner * is_shared) / (actor or 1) + 1e-9)
        return int(is_shared), min(room, config.actors or 1)


def card_bytes(device: torch.device) -> int | None:
    return torch.cuda.get_device_properties(device).total_memory if device.type == "cuda" else None
