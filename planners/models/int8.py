"""Decoding with int8 weights on x86 CPUs, where a step is bound by reading the weights.

Each token's activations have a scale of their own and the products are exact integers, so a row's
result does not depend on its batch.
"""

import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from planners.models.backbones import Network
from planners.models.bart import Bart, is_bart, projections
from planners.models.copies import with_layers
from planners.models.packing import is_packable

LEAST_WIDTH = 512
"""A narrower network's weights stay in the caches, and quantising would only slow it down."""
MOST_WEIGHT = 63
"""Without VNNI, two products are added in 16 bits, which full-range weights would overflow."""
MOST_ACTIVATION, ZERO = 127, 128


def quantised(network: Network) -> Network:
    """A copy of the network that has int8 weights, or itself if that would not be faster here."""
    is_able = network.device.type == "cpu" and network.dtype == torch.float32
    is_able &= torch.backends.quantized.engine in ("x86", "fbgemm")
    if not is_able or network.get_input_embeddings().embedding_dim < LEAST_WIDTH:
        return network
    if is_bart(network):
        copy = with_layers(network, {})
        groups = list(projections(copy))
        copy.int8 = dict(zip(groups, _in_parallel(groups), strict=True))
        return copy
    if is_packable(network):
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | Conv1D)]
        packed = _in_parallel([(layer,) for layer in layers])
        return with_layers(network, dict(zip(layers, packed, strict=True)))
    return network


def bart_of(network: Network) -> Bart:
    """BART's forward pass, with the int8 weights of a network that has them."""
    if not (packed := getattr(network, "int8", None)):
        return Bart(network)

    def project(states: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        return packed[layers](states).chunk(len(layers), 1)

    # Padding changes the encoder's rounding in fp32, and quantising would magnify that.
    return Bart(network, project, torch.float64)


class Int8Linear(nn.Module):
    """Layers that read the same states, as one matrix with a scale for each output."""

    @torch.no_grad()
    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        matrices = [each.weight.T if isinstance(each, Conv1D) else each.weight for each in layers]
        # In pieces that stay in the cache through all the passes over them.
        pieces = [piece for matrix in matrices for piece in matrix.split(128)]
        scales, rounded = zip(*map(_round, pieces), strict=True)
        scale = torch.cat(scales).flatten().double()
        weights = torch._make_per_channel_quantized_tensor(
            torch.cat(rounded).contiguous(), scale, torch.zeros(len(scale), dtype=torch.long), 0
        )
        self.packed = torch.ops.quantized.linear_prepack(weights, None)
        self.bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])

    def forward(self, states: Tensor) -> Tensor:
        scale = states.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(MOST_ACTIVATION)
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            (states / scale).round_(), 1.0, ZERO, self.packed
        ).mul_(scale)
        return product if self.bias is None else product.add_(self.bias)


def _in_parallel(groups: Sequence[Sequence[nn.Module]]) -> list[Int8Linear]:
    # torch warns, for each quantised tensor, that these will move to another package.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        return list(pool.map(Int8Linear, groups))


def _round(weights: Tensor) -> tuple[Tensor, Tensor]:
    scale = weights.abs().amax(1, keepdim=True).clamp_(min=1e-12) / MOST_WEIGHT
    return scale, (weights / scale).round_().to(torch.int8)
