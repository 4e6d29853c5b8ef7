"""The forward pass of Llama and Qwen on a CPU, without gradient: four int8 products in each layer.

The layers of `transformers` make some eighty calls each, which for a few tokens take longer than
reading the weights does. Tests hold this pass to theirs.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy import ndarray
from torch import Tensor, nn

from planners.models import kernels
from planners.models.int8 import RotatedInt8Linear, as_array
from planners.models.lora import plain_layer
from planners.models.packing import Attend
from planners.models.types import Network


def is_llama(network: Network) -> bool:
    config = network.config
    return config.model_type in ("llama", "qwen2", "qwen3") and config.hidden_act == "silu"


class Int8Llama(nn.Module):
    """It stands in for a network. Any adapter is merged a layer at a time, so no copy is made."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.config, self.device = network.config, network.device
        model = network.get_decoder()
        self.embed, self.rotary = plain_layer(model.embed_tokens), model.rotary_emb
        self.layers, self.norm = nn.ModuleList(map(_Layer, model.layers)), _Norm(model.norm)
        self.head = RotatedInt8Linear([plain_layer(network.get_output_embeddings())])

    def get_output_embeddings(self) -> nn.Module:
        return self.head

    def packed_states(self, tokens: Tensor, positions: Tensor, attend: Attend) -> Tensor:
        kernels.use_torch_threads()
        embedded = self.embed(tokens).float()
        cos, sin = (as_array(each[0]) for each in self.rotary(embedded, positions[None]))
        hidden = as_array(embedded)
        for layer in self.layers:
            hidden = layer(hidden, cos, sin, attend)
        return torch.from_numpy(self.norm(hidden))


class _Layer(nn.Module):
    def __init__(self, layer: Any) -> None:
        super().__init__()
        own, mlp = layer.self_attn, layer.mlp
        self.number, self.scale, self.width = own.layer_idx, own.scaling, own.head_dim
        self.sizes = own.config.num_attention_heads, *[own.config.num_key_value_heads] * 2
        self.first_norm = _Norm(layer.input_layernorm)
        self.second_norm = _Norm(layer.post_attention_layernorm)
        self.head_norms = [_Norm(getattr(own, n)) for n in ("q_norm", "k_norm") if hasattr(own, n)]
        self.project, self.mix = _linear(own.q_proj, own.k_proj, own.v_proj), _linear(own.o_proj)
        self.widen, self.narrow = _linear(mlp.gate_proj, mlp.up_proj), _linear(mlp.down_proj)

    def forward(self, hidden: ndarray, cos: ndarray, sin: ndarray, attend: Attend) -> ndarray:
        heads = self.project(self.first_norm(hidden)).reshape(len(hidden), -1, self.width)
        keys_at, values_at = self.sizes[0], self.sizes[0] + self.sizes[1]
        parts = heads[:, :keys_at], heads[:, keys_at:values_at], heads[:, values_at:]
        for norm, part in zip(self.head_norms, parts, strict=False):
            part[:] = norm(np.ascontiguousarray(part).reshape(-1, self.width)).reshape(part.shape)
        kernels.rotate_by_position(heads, values_at, cos, sin)
        queries, keys, values = map(torch.from_numpy, parts)
        # Reading the cache is most of attention's cost, and 16 bits halve that.
        mixed = attend(self.number, queries, keys, values.bfloat16(), self.scale, 0)
        hidden = hidden + self.mix(mixed.float().numpy().reshape(len(hidden), -1))
        return hidden + self.narrow(kernels.swiglu(self.widen(self.second_norm(hidden))))


class _Norm:
    def __init__(self, norm: nn.Module) -> None:
        own: Any = plain_layer(norm)
        self.weight, self.epsilon = as_array(own.weight).copy(), own.variance_epsilon

    def __call__(self, values: ndarray) -> ndarray:
        return kernels.rms_norm(values, self.weight, self.epsilon)


def _linear(*layers: nn.Module) -> Callable[[ndarray], ndarray]:
    return RotatedInt8Linear(list(map(plain_layer, layers))).of
