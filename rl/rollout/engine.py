"""The interface of a rollout engine, and the engine that decodes in the caller's process."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from planners.models.inference import optimise
from planners.models.precision import find_dtype

Weights = Mapping[str, Tensor]
Pending = Callable[[], list[Any]]
"""Waits for the results of a request, and returns them."""


@dataclass(frozen=True)
class RolloutRequest:
    """A call of `function(model, version, items)`. An engine may split the items among actors."""

    function: Callable[[Any, int, Sequence[Any]], list[Any]]
    items: Sequence[Any]
    networks: tuple[str, ...]
    """The children of the model whose current weights the function needs."""


class RolloutEngine(Protocol):
    def update_weights(self, network: str, version: int, weights: Weights) -> None:
        """Use these weights for every request from now on."""

    def generate(self, request: RolloutRequest) -> Pending:
        """Start the request."""

    def metrics(self) -> dict[str, float]:
        """Metrics of the engine itself."""


class LocalRolloutEngine:
    """Holds its own copy of the model, and knows which version of each network that is."""

    def __init__(self, model: nn.Module, device: torch.device, precision: str) -> None:
        self.model = model.to(device, find_dtype(precision, device)).eval().requires_grad_(False)
        self.int8 = precision == "auto"
        self.versions: dict[str, int] = {}

    @torch.no_grad()
    def update_weights(self, network: str, version: int, weights: Weights) -> None:
        module = self.model.get_submodule(network)
        for name, value in weights.items():
            module.get_parameter(name).copy_(value)
        optimise(module, quantise=self.int8)
        self.versions[network] = version

    def generate(self, request: RolloutRequest) -> Pending:
        version = min(self.versions[network] for network in request.networks)
        results = request.function(self.model, version, request.items)
        return lambda: results

    def metrics(self) -> dict[str, float]:
        return {}
