"""Cheap copies of a network, which share its weights and have some layers or weights replaced."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import Tensor, nn


def with_layers(network: Any, replacements: Mapping[nn.Module, nn.Module]) -> Any:
    kept = [*network.parameters(), *network.buffers()]
    memo = {id(tensor): tensor for tensor in kept}
    return copy.deepcopy(network, memo | {id(old): new for old, new in replacements.items()})


def with_weights(network: Any, weights: Mapping[str, Tensor]) -> Any:
    memo: dict[int, Tensor] = {id(t): t for t in (*network.parameters(), *network.buffers())}
    for name, value in weights.items():
        if value is not (old := network.get_parameter(name)):
            memo[id(old)] = nn.Parameter(value.to(old.device, copy=True), requires_grad=False)
    return copy.deepcopy(network, memo)
