"""How much memory a model's learners and actors need. These are estimates, from its shapes."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from rl.config import Config
from rl.trainer.optimizer import trainable

FEWEST_TOKENS, MOST_TOKENS = 1024, 32768
CPU_PASS_BYTES = 3e9
"""What a laptop can spare."""
ACTIVATION_SHARE = 0.6
"""Of the memory that a GPU has left. The rest is for the allocator's gaps and for our errors."""


@dataclass(frozen=True)
class ModelSize:
    weights: int
    trained: int
    """These two count numbers. The others count the numbers that one token needs."""
    activations: int
    logits: int
    cache: int

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        """Of a model whose weights have not been sharded yet."""
        weights, trained = (
            sum(p.numel() for p in own) for own in (model.parameters(), trainable(model).values())
        )
        networks = list(model.children())
        config: Any = networks[0].config
        text = config.get_text_config()
        cache = 2 * text.num_hidden_layers * text.hidden_size
        return cls(weights, trained, max(map(_activations, networks)), text.vocab_size, cache)

    def learner_state(self, config: Config, learners: int, is_mixed: bool) -> float:
        """The bytes of weights, gradients and AdamW's moments. Each ZeRO stage shards one more."""
        moments, gradients, weights = (learners if config.zero >= n else 1 for n in (1, 2, 3))
        masters = 4 / learners if config.zero else 0
        each_trained = 8 / moments + 4 / gradients + masters
        return self.weights * (4 / weights + 2 * is_mixed) + self.trained * each_trained

    def token(self, config: Config, is_mixed: bool) -> float:
        """The bytes that a learner needs for each token of a pass."""
        kept = self.activations / (8 if config.activation_checkpointing else 1)
        return kept * (3 if is_mixed else 4) + 8 * self.logits

    def actor_state(self, config: Config) -> float:
        """Its weights, their copy for decoding, and the reference's."""
        return 8 * self.weights + 4 * self.trained * (config.objective == "grpo")


def tokens_that_fit(
    size: ModelSize, config: Config, learners: int, is_mixed: bool, device: torch.device
) -> int:
    """What `micro_batch_tokens=auto` means on this learner's device."""
    room = CPU_PASS_BYTES
    if device.type == "cuda":
        room = torch.cuda.get_device_properties(device).total_memory * (config.learner_gpus or 1)
        room -= size.learner_state(config, learners, is_mixed)
        room -= 0 if config.actors else size.actor_state(config)
        room *= ACTIVATION_SHARE
    return min(max(int(room / size.token(config, is_mixed)), FEWEST_TOKENS), MOST_TOKENS)


def _activations(network: Any) -> int:
    """What the backward pass keeps comes to about the inputs and outputs of the linear layers."""
    head = set(network.get_output_embeddings().modules())
    return sum(
        sum(layer.weight.shape)
        for name, layer in network.named_modules()
        if isinstance(layer, nn.Linear | Conv1D) and layer not in head and "lora_" not in name
    )
