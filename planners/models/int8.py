"""Decoding with int8 weights on x86 CPUs, where a step is bound by reading the weights.

Each token's activations have a scale of their own and the products are exact integers, so a row's
result does not depend on its batch.
"""

import math
import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
from scipy.linalg import hadamard
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from planners.models.bart import Bart, is_bart, projections
from planners.models.copies import with_layers
from planners.models.packing import is_packable
from planners.models.precision import compute_in
from planners.models.types import Network

LEAST_WIDTH = 512
"""A narrower network's weights stay in the caches, and quantising would only slow it down."""
MOST_WEIGHT = 63
"""Without VNNI, two products are added in 16 bits, which full-range weights would overflow."""
MOST_ROTATED_WEIGHT = 100
"""Rotated values are bell-shaped, so two that are large enough to overflow almost never meet."""
MOST_ACTIVATION, ZERO = 127, 128
ROTATION = 64
MOST_EXACT = 2**24 // ROTATION
"""fp32 adds whole numbers up to this size exactly, so a rotation does not depend on the batch."""

Rounded = tuple[Tensor, Tensor]
"""Whole numbers, and for each row of them the scale that they are to be multiplied by."""


def quantised(network: Network) -> Network:
    """A copy of the network that has int8 weights, or itself if that would not be faster here."""
    is_able = network.device.type == "cpu" and network.dtype == torch.float32
    is_able &= torch.backends.quantized.engine in ("x86", "fbgemm")
    if not is_able or network.get_input_embeddings().embedding_dim < LEAST_WIDTH:
        return network
    if is_bart(network):
        copy = with_layers(network, {})
        groups = list(projections(copy))
        copy.int8 = dict(zip(groups, _in_parallel(Int8Linear.fused, groups), strict=True))
    elif is_packable(network):
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | Conv1D)]
        packed = _in_parallel(RotatedInt8Linear, layers)
        copy = with_layers(network, dict(zip(layers, packed, strict=True)))
    else:
        return network
    compute_in(copy, torch.float32)
    return copy


def bart_of(network: Network) -> Bart:
    """BART's forward pass, with the int8 weights of a network that has them."""
    if not (packed := getattr(network, "int8", None)):
        return Bart(network)

    def project(states: Tensor, *layers: nn.Linear) -> Sequence[Tensor]:
        return packed[layers](states).chunk(len(layers), 1)

    # Padding changes the encoder's rounding in fp32, and quantising would magnify that.
    return Bart(network, project, torch.float64)


class Int8Linear(nn.Module):
    """A matrix [output, input] in int8, with a scale for each output."""

    def __init__(self, matrix: Tensor, bias: Tensor | None, most: int = MOST_WEIGHT) -> None:
        super().__init__()
        # In pieces that stay in the cache through all the passes over them.
        pieces = (_round(piece, most) for piece in matrix.split(128))
        rounded, scales = zip(*((each.to(torch.int8), own) for each, own in pieces), strict=True)
        scale = torch.cat(scales).flatten().double()
        weights = torch._make_per_channel_quantized_tensor(
            torch.cat(rounded).contiguous(), scale, torch.zeros(len(scale), dtype=torch.long), 0
        )
        self.packed, self.bias = torch.ops.quantized.linear_prepack(weights, None), bias

    @classmethod
    def fused(cls, layers: Sequence[Any]) -> "Int8Linear":
        """Layers that read the same states, as one."""
        bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])
        return cls(torch.cat([each.weight for each in layers]), bias)

    def forward(self, states: Tensor) -> Tensor:
        rounded, scale = self.round_input(states)
        product = torch.ops.quantized.linear_with_input_q_dq_qweight_dq_output_fp32(
            rounded, 1.0, ZERO, self.packed
        ).mul_(scale)
        return product if self.bias is None else product.add_(self.bias)

    def round_input(self, states: Tensor) -> Rounded:
        return _round(states, MOST_ACTIVATION)


class RotatedInt8Linear(Int8Linear):
    """Causal models have a few huge activations, beside which the others would round to zero.

    A Hadamard rotation of inputs and weights spreads them out (QuaRot, Ashkboos et al. 2024).
    """

    def __init__(self, layer: Any) -> None:
        matrix = (layer.weight.T if isinstance(layer, Conv1D) else layer.weight).float()
        size = math.gcd(ROTATION, matrix.shape[1])
        rotation = torch.from_numpy(hadamard(size)).float()
        rotated = matrix.reshape(-1, size) @ (rotation / size)
        super().__init__(rotated.view(matrix.shape), layer.bias, MOST_ROTATED_WEIGHT)
        self.rotation = rotation

    def round_input(self, states: Any) -> Rounded:
        """The result is kept on the tensor, since up to three layers read the same one."""
        if not hasattr(states, "rotated"):
            whole, unit = _round(states, MOST_EXACT)
            rotated = whole.reshape(-1, len(self.rotation)) @ self.rotation
            rounded, scale = super().round_input(rotated.view(states.shape))
            states.rotated = rounded, scale.mul_(unit)
        return states.rotated


def _in_parallel(quantise: Callable[[Any], Int8Linear], layers: Iterable[Any]) -> list[Int8Linear]:
    # torch warns, for each quantised tensor, that these will move to another package.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        return list(pool.map(torch.no_grad()(quantise), layers))


def _round(values: Tensor, most: int) -> Rounded:
    scale = values.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(most)
    return (values / scale).round_(), scale
