"""Cheap copies of a network, which share its weights and have some of its layers replaced."""

import copy
from collections.abc import Mapping
from typing import Any

from torch import nn


def with_layers(network: Any, replacements: Mapping[nn.Module, nn.Module]) -> Any:
    kept = [*network.parameters(), *network.buffers()]
    memo = {id(tensor): tensor for tensor in kept}
    return copy.deepcopy(network, memo | {id(old): new for old, new in replacements.items()})
