"""Copies of the model that work for the learner, and the interface by which it reaches them."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from planners.models.int8 import quantise
from rl.trainer.task import Work

Weights = Mapping[str, Tensor]


class Actors(Protocol):
    def publish(self, network: str, version: int, weights: Weights) -> None:
        """Make these the weights of all work submitted from now on."""

    def submit(self, work: Work) -> Callable[[], list[Any]]:
        """Start the work, and return a function that waits for its results."""

    def describe(self) -> dict[str, float]:
        """Metrics of the actors themselves."""


class Replica:
    """A model that knows which version of each network's weights it holds."""

    def __init__(self, model: nn.Module, int8: bool = False) -> None:
        self.int8 = int8
        self.model = model.eval().requires_grad_(False)
        self.versions: dict[str, int] = {}

    @torch.no_grad()
    def publish(self, network: str, version: int, weights: Weights) -> None:
        for name, parameter in self.model.get_submodule(network).named_parameters():
            parameter.copy_(weights[name])
        if self.int8:
            quantise(self.model.get_submodule(network))
        self.versions[network] = version

    def submit(self, work: Work) -> Callable[[], list[Any]]:
        version = min(self.versions[network] for network in work.networks)
        results = work.function(self.model, version, work.items)
        return lambda: results

    def describe(self) -> dict[str, float]:
        return {}
