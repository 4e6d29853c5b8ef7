"""Decoding with int8 weights on x86 CPUs, where a step is bound by reading the weights.

Each token's activations have a scale of their own and the products are exact integers, so a row's
result does not depend on its batch.
"""

import warnings
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from planners.models import kernels
from planners.models.bart import Bart, is_bart, projections
from planners.models.copies import with_layers
from planners.models.kernels import MOST_ACTIVATION
from planners.models.packing import is_packable
from planners.models.precision import compute_in, has_experts
from planners.models.types import Network

LEAST_WIDTH = 512
"""A narrower network's weights stay in the caches, and quantising would only slow it down."""
MOST_WEIGHT = 63
"""Without VNNI, two products are added in 16 bits, which full-range weights would overflow."""
MOST_ROTATED_WEIGHT = 100
"""Rotated values are bell-shaped, so two that are large enough to overflow almost never meet."""
ZERO = 128
FEW_ROWS = 5
"""Up to this many, a library takes longer to arrange the weights than to multiply by them."""


def is_faster(network: Network) -> bool:
    is_able = network.device.type in ("cpu", "meta")
    is_able &= torch.backends.quantized.engine in ("x86", "fbgemm")
    is_able &= is_bart(network) or (is_packable(network) and not has_experts(network))
    return is_able and network.config.hidden_size >= LEAST_WIDTH


def quantised(network: Network) -> Network:
    """A copy of the network that has int8 weights, or itself if that would not be faster here."""
    if not is_faster(network):
        return network
    if is_bart(network):
        copy = with_layers(network, {})
        groups = list(projections(copy))
        copy.int8 = dict(zip(groups, _in_parallel(Int8Linear, groups), strict=True))
    else:
        layers = [layer for layer in network.modules() if isinstance(layer, nn.Linear | Conv1D)]
        copy = with_layers(network, {layer: RotatedInt8Linear([layer]) for layer in layers})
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
    """Linear layers that read the same states, as one matrix with a scale for each output."""

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        # In pieces that stay in the cache through all the passes over them.
        pieces = (_round(own, MOST_WEIGHT) for each in layers for own in each.weight.split(128))
        rounded, scales = zip(*((each.to(torch.int8), own) for each, own in pieces), strict=True)
        self.multiply = _packed(torch.cat(rounded), torch.cat(scales).flatten())
        self.bias = None if layers[0].bias is None else torch.cat([each.bias for each in layers])

    def forward(self, states: Tensor) -> Tensor:
        rounded, scale = _round(states, MOST_ACTIVATION)
        product = self.multiply(rounded).mul_(scale)
        return product if self.bias is None else product.add_(self.bias)


class RotatedInt8Linear(nn.Module):
    """Causal models have a few huge activations, beside which the others would round to zero.

    A Hadamard rotation of inputs and weights spreads them out (QuaRot, Ashkboos et al. 2024).
    """

    def __init__(self, layers: Sequence[Any]) -> None:
        super().__init__()
        kernels.use_torch_threads()
        matrices = (each.weight.T if isinstance(each, Conv1D) else each.weight for each in layers)
        pieces = [
            kernels.rotated_and_rounded(as_array(piece), MOST_ROTATED_WEIGHT)
            for matrix in matrices
            for piece in matrix.split(1024)
        ]
        whole, self.scales = map(np.concatenate, zip(*pieces, strict=True))
        biases = [as_array(each.bias) for each in layers if each.bias is not None]
        self.bias = np.concatenate(biases) if biases else np.zeros_like(self.scales)
        self.whole, self.multiply = whole, _multiplier(torch.from_numpy(whole))

    def forward(self, states: Tensor) -> Tensor:
        kernels.use_torch_threads()
        return torch.from_numpy(self.of(as_array(states.flatten(0, -2)))).unflatten(
            0, states.shape[:-1]
        )

    def of(self, states: np.ndarray) -> np.ndarray:
        if len(states) <= FEW_ROWS:
            return kernels.small_product(states, self.whole, self.scales, self.bias)
        whole, scales = kernels.rotated_and_rounded(states, MOST_ACTIVATION)
        product = self.multiply(torch.from_numpy(whole)).numpy()
        return kernels.scaled(product, scales, self.scales, self.bias)


def as_array(values: Tensor) -> np.ndarray:
    return values.detach().float().contiguous().numpy()


def has_vnni() -> bool:
    return bool(torch.cpu.get_capabilities().get("avx512_vnni"))


def _multiplier(weights: Tensor) -> Callable[[Tensor], Tensor]:
    """oneDNN needs no packed copy, but without VNNI torch would use a plain loop instead."""
    if has_vnni():
        columns = weights.T
        return lambda whole: torch._int_mm(whole, columns)
    with warnings.catch_warnings(action="ignore"):
        multiply = _packed(weights, torch.ones(len(weights)))
    return lambda whole: multiply(whole.float())


def _packed(weights: Tensor, scales: Tensor) -> Callable[[Tensor], Tensor]:
    """FBGEMM's product, which takes whole numbers in fp32."""
    zeros, operations = torch.zeros(len(scales), dtype=torch.long), torch.ops.quantized
    quantised = torch._make_per_channel_quantized_tensor(weights, scales.double(), zeros, 0)
    packed = operations.linear_prepack(quantised, None)
    multiply = operations.linear_with_input_q_dq_qweight_dq_output_fp32
    return lambda whole: multiply(whole, 1.0, ZERO, packed)


def _in_parallel(quantise: Callable[[Any], Int8Linear], layers: Iterable[Any]) -> list[Int8Linear]:
    # torch warns, for each quantised tensor, that these will move to another package.
    with (
        warnings.catch_warnings(action="ignore"),
        ThreadPoolExecutor(torch.get_num_threads()) as pool,
    ):
        return list(pool.map(torch.no_grad()(quantise), layers))


def _round(values: Tensor, most: int) -> tuple[Tensor, Tensor]:
    """Whole numbers, and for each row of them the scale that they are to be multiplied by."""
    scale = values.abs().amax(-1, keepdim=True).clamp_(min=1e-12).div_(most)
    return (values / scale).round_(), scale
