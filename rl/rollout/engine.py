"""The interface of a rollout engine, and the engine that decodes in the caller's process."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cache
from typing import Any, Protocol

import torch
from torch import Tensor, nn

from basics.errors import Failure
from basics.waiting import Interrupted
from planners.models.copies import with_weights
from planners.models.inference import optimise
from planners.models.precision import find_dtype, train_in
from rl.rewards.functions import RewardError

Weights = Mapping[str, Tensor]
Pending = Callable[[], list[Any]]
"""Waits for the results of a request, and returns them."""

REFERENCE = "reference"
"""The frozen model that a KL penalty compares with. It shares all weights that are not trained."""


class RolloutFailure(Failure):
    """The engine cannot go on."""


STOPS = RewardError, RolloutFailure, Interrupted
"""What ends a run with its weights sound, so that nothing has to be lost."""


@dataclass(frozen=True)
class RolloutRequest:
    """A call of `function(model, version, items)`. An engine may split the items among actors."""

    function: Callable[..., list[Any]]
    items: Sequence[Any]
    networks: tuple[str, ...]
    """The children of the model whose current weights the function needs."""
    rewarded: bool = False
    """Whether the function also takes the run's `rewards`, and the `reference` model."""
    anchored: bool = False
    """Whether there has to be a reference: the model as it was at the first such request."""


class RolloutEngine(Protocol):
    def update_weights(self, network: str, version: int, weights: Weights) -> None:
        """Use these weights for a child of the model, or for `REFERENCE`, from now on."""

    def generate(self, request: RolloutRequest) -> Pending:
        """Start the request."""

    def metrics(self) -> dict[str, float]:
        """Metrics of the engine itself."""


class LocalRolloutEngine:
    """Holds its own copy of the model, and knows which version of each network that is."""

    def __init__(
        self,
        model: nn.Module,
        device: torch.device,
        precision: str,
        rewards: Callable[[], Mapping[str, Any]] = dict,
    ) -> None:
        """`precision` is the setting, or `int8` for fp32 with the int8 decoding of `auto`."""
        self.rewards = cache(rewards)
        self.reference: nn.Module | None = None
        self.model = model.to(device).eval().requires_grad_(False)
        train_in(model, find_dtype(precision, device, model), device)
        self.int8 = precision in ("auto", "int8")  # It applies only where it is faster.
        self.versions: dict[str, int] = {}

    @torch.no_grad()
    def update_weights(self, network: str, version: int, weights: Weights) -> None:
        if network == REFERENCE:
            self.reference = with_weights(self.model, weights)
        else:
            module = self.model.get_submodule(network)
            for name, value in weights.items():
                module.get_parameter(name).copy_(value)
            optimise(module, quantise=self.int8)
        self.versions[network] = version

    def generate(self, request: RolloutRequest) -> Pending:
        version = min(self.versions[network] for network in request.networks)
        given = {"rewards": self.rewards(), "reference": self.reference} if request.rewarded else {}
        results: Future[list[Any]] = Future()
        try:
            results.set_result(request.function(self.model, version, request.items, **given))
        except STOPS as error:  # It belongs to the step that waits for these results.
            results.set_exception(error)
        return results.result

    def metrics(self) -> dict[str, float]:
        return {}
