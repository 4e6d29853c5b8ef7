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

from planners.models.backbones import Network
from planners.models.bart import Bart, is_bart, projections

LEAST_WIDTH = 512
"""A narrower network's weights stay in the caches, and quantising would only slow it down."""
MOST_WEIGHT = 63
"""Without VNNI, two products are added in 16 bits, which full-range weights would overflow."""
MOST_ACTIVATION, ZERO = 127, 128


def quantise(network: Network) -> None:
    """From now on decode with an int8 copy of the present weights, if that is faster here."""
    is_able = network.device.type == "cpu" and network.dtype == torch.float32
    is_able &= torch.backends.quantized.engine in ("x86", "fbgemm")
    if is_able and is_bart(network) and network.config.d_model >= LEAST_WIDTH:
        network.int8 = None  # The old copy goes before the new one is made.
        network.int8 = Int8Weights(list(projections(network)))


def for_decoding(network: Network) -> Bart:
    if getattr(network, "int8", None):
        # Padding changes the encoder's rounding in fp32, and quantising would magnify that.
        return Bart(network, network.int8, torch.float64)
    return Bart(network)


class Int8Weights:
    def __init__(self, groups: Sequence[tuple[nn.Linear, ...]]) -> None:
        # torch warns, for each quantised tensor, that these will move to another package.
        with (
            warnings.catch_warnings(action="ignore"),
            ThreadPoolExecutor(torch.get_num_threads()) as pool,
        ):
            self.packed = dict(zip(groups, pool.map(_pack, groups), strict=True))

    def __call__(self, states: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        weights, bias = self.packed[layers]
        scale = states.abs().amax(1, keepdim=True).clamp_(min=1e-12).div_(MOST_ACTIVATION)
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            (states / scale).round_(), 1.0, ZERO, weights
        ).mul_(scale)
        return (product if bias is None else product.add_(bias)).chunk(len(layers), 1)


@torch.no_grad()
def _pack(layers: Sequence[nn.Linear]) -> tuple[Any, Tensor | None]:
    """Layers that read the same states become one matrix, with a scale for each output."""
    # In pieces that stay in the cache through all the passes over them.
    pieces = [piece for layer in layers for piece in layer.weight.split(128)]
    scales, rounded = zip(*map(_round, pieces), strict=True)
    scale = torch.cat(scales).flatten().double()
    weights = torch._make_per_channel_quantized_tensor(
        torch.cat(rounded), scale, torch.zeros(len(scale), dtype=torch.long), 0
    )
    bias = None if layers[0].bias is None else torch.cat([layer.bias for layer in layers])
    return torch.ops.quantized.linear_prepack(weights, None), bias


def _round(weights: Tensor) -> tuple[Tensor, Tensor]:
    scale = weights.abs().amax(1, keepdim=True).clamp_(min=1e-12) / MOST_WEIGHT
    return scale, (weights / scale).round_().to(torch.int8)
