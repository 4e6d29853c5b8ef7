"""Cheap copies of a network, which share its weights and have some layers or weights replaced."""

import copy
from collections.abc import Mapping
from typing import TypeVar

from torch import Tensor, nn

from planners.models.types import Network

Module = TypeVar("Module", bound=nn.Module)


def with_layers(network: Network, replacements: Mapping[nn.Module, nn.Module]) -> Network:
    kept = [*network.parameters(), *network.buffers()]
    memo = {id(tensor): tensor for tensor in kept}
    return copy.deepcopy(network, memo | {id(old): new for old, new in replacements.items()})


def with_weights(network: Network, weights: Mapping[str, Tensor]) -> Network:
    memo: dict[int, Tensor] = {id(t): t for t in (*network.parameters(), *network.buffers())}
    for name, value in weights.items():
        if value is not (old := network.get_parameter(name)):
            memo[id(old)] = nn.Parameter(value.to(old.device, copy=True), requires_grad=False)
    return copy.deepcopy(network, memo)


def sharing_frozen(model: Module) -> Module:
    """A copy whose frozen weights lie in the same memory. Either may still be cast or moved."""
    frozen = (each for each in model.parameters() if not each.requires_grad)
    return copy.deepcopy(model, {id(p): nn.Parameter(p.data, requires_grad=False) for p in frozen})
