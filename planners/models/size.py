"""How large a model is, counted from its shapes alone."""

from dataclasses import dataclass
from typing import Self

import torch
from torch import nn
from transformers.pytorch_utils import Conv1D

from planners.models import int8
from planners.models.output_layer import frozen_head
from planners.models.precision import matrices
from planners.models.types import Network


@dataclass(frozen=True)
class ModelSize:
    """It counts numbers, and not bytes."""

    weights: int
    trained: int
    matrices: int
    """The weights that are used in 16 bits under bf16."""
    narrow: int
    """Those of them that are also held so."""
    head: int
    quantised: int
    """The weights that a CPU holds in int8 to decode from."""
    layers: int
    width: int
    heads: int
    activations: int
    """This and the next two are for one token."""
    logits: int
    cache: int
    has_frozen_head: bool

    @classmethod
    def of(cls, model: nn.Module) -> Self:
        """Of a model whose weights have not been sharded yet."""
        networks: list[Network] = list(model.children())
        own = [each for network in networks for each in matrices(network)]
        text, head = networks[0].config.get_text_config(), networks[0].get_output_embeddings()
        weights = sum(each.numel() for each in model.parameters())
        return cls(
            weights=weights,
            trained=sum(each.numel() for each in model.parameters() if each.requires_grad),
            matrices=sum(each.numel() for each in own),
            narrow=sum(each.numel() for each in own if each.dtype == torch.bfloat16),
            head=head.weight.numel(),
            quantised=weights * int8.is_faster(networks[0]) * (1 if int8.has_vnni() else 2),
            layers=text.num_hidden_layers,
            width=text.hidden_size,
            heads=text.num_attention_heads,
            activations=max(map(_activations, networks)),
            logits=text.vocab_size,
            cache=cache_numbers(networks[0]),
            has_frozen_head=frozen_head(networks[0]) is not None,
        )


def cache_numbers(network: Network) -> int:
    """The keys and values of one token."""
    text = network.config.get_text_config()
    width = getattr(text, "head_dim", None) or text.hidden_size // text.num_attention_heads
    heads = getattr(text, "num_key_value_heads", None) or text.num_attention_heads
    return 2 * text.num_hidden_layers * heads * width


def _activations(network: Network) -> int:
    """What the backward pass keeps comes to about the inputs and outputs of the linear layers."""
    head, total = set(network.get_output_embeddings().modules()), 0
    for name, layer in network.named_modules():
        if isinstance(layer, nn.Linear | Conv1D) and layer not in head and "lora_" not in name:
            total += sum(layer.weight.shape)
        elif name.endswith(".experts"):
            chosen = getattr(network.config.get_text_config(), "num_experts_per_tok", 2)
            total += chosen * sum(sum(each.shape[-2:]) for each in layer.parameters())
    return total
