"""Rollout actors: replicas of the model on Ray."""

import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import ray
import torch
from torch import nn

from basics.errors import Failure
from cluster.placement import Role
from rl.rollout.engine import Replica, Weights
from rl.trainer.engine import find_dtype
from rl.trainer.task import Work

Packed = dict[str, tuple[np.ndarray, torch.dtype]]


PATIENCE_SECONDS = 90
"""How long the learner waits with no actor up, before it decodes for itself."""
LOSSES = (
    ray.exceptions.RayActorError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.ObjectLostError,
)
MOST_LOSSES = 3
"""Of actors with the same piece of work, beyond all of them going at once, as spot nodes do."""

Versions = dict[str, tuple[int, Any]]
"""For each network, the version wanted and a reference to its weights."""


class Decoder:
    def __init__(self, build: Callable[[], nn.Module], precision: str, threads: int = 0) -> None:
        torch.set_num_threads(threads or torch.get_num_threads())
        device = torch.device("cuda" if ray.get_gpu_ids() else "cpu")
        self.replica = Replica(
            build().to(device, find_dtype(precision, device)), precision == "auto"
        )

    def is_up(self) -> bool:
        return True

    def run(self, work: Work, weights: Versions) -> list[Any]:
        # A restarted actor has its initial weights, so every call names those that it must hold.
        for network, (version, reference) in weights.items():
            if self.replica.versions.get(network) != version:
                self.replica.publish(network, version, _unpack(ray.get(reference)))
        return self.replica.submit(work)()


class RolloutActor(Decoder):
    """The name under which Ray lists them."""


@dataclass
class RayActors:
    """Ray restarts a lost actor wherever there is room. Meanwhile the others take its work.

    Only calls that are still out hold old weights: `staleness` + 1 versions at most.
    """

    handles: Sequence[Any]
    stand_in: Callable[[], Decoder]
    weights: Versions = field(default_factory=dict)
    down: dict[Any, Any] = field(default_factory=dict)
    """The actors that are starting, each with a call that returns once it is up."""
    patient_until: float = 0

    @classmethod
    def start(cls, build: Callable[[], nn.Module], role: Role, precision: str) -> Self:
        marks = {name: amount for name, amount in role.resources.items() if name == role.mark}
        actor = ray.remote(
            num_cpus=role.cpus,
            num_gpus=role.gpus,
            resources=marks,
            max_restarts=-1,
            scheduling_strategy="DEFAULT",
        )(RolloutActor)
        handles = [actor.remote(build, precision, role.threads) for _ in range(role.count)]
        actors = cls(handles, cache(lambda: Decoder(build, precision)))
        for handle in handles:
            actors._lose(handle)
        return actors

    def publish(self, network: str, version: int, weights: Weights) -> None:
        self.weights[network] = version, ray.put(_pack(weights))

    def submit(self, work: Work) -> Callable[[], list[Any]]:
        weights = {network: self.weights[network] for network in work.networks}
        # The parts do not depend on who is up, and so neither does the rounding of their results.
        size = -(-len(work.items) // len(self.handles))
        parts = [work.items[start : start + size] for start in range(0, len(work.items), size)]
        calls = [self._send(replace(work, items=p), weights, turn) for turn, p in enumerate(parts)]
        return lambda: [result for call in calls for result in call()]

    def describe(self) -> dict[str, float]:
        return {"rollout/actors": len(self._up(wait=False))}

    def _send(
        self, work: Work, weights: Versions, turn: int, losses: int = 0
    ) -> Callable[[], list[Any]]:
        if not (up := self._up(wait=True)):
            return lambda: self.stand_in().run(work, weights)
        handle = up[turn % len(up)]
        call = handle.run.remote(work, weights)

        def results() -> list[Any]:
            try:
                return ray.get(call)
            except LOSSES as error:
                if losses + 1 == MOST_LOSSES + len(self.handles):
                    raise Failure(
                        f"{losses + 1} actors died on one batch; is memory short?"
                    ) from error
                self._lose(handle)
                return self._send(work, weights, turn, losses + 1)()

        return results

    def _lose(self, handle: Any) -> None:
        if handle not in self.down:
            self.down[handle] = handle.is_up.options(max_task_retries=-1).remote()
            self.patient_until = time.monotonic() + PATIENCE_SECONDS

    def _up(self, wait: bool) -> list[Any]:
        if wait and len(self.down) == len(self.handles):
            left = max(0, self.patient_until - time.monotonic())
            ray.wait(list(self.down.values()), timeout=left)
        for handle, call in list(self.down.items()):
            if ray.wait([call], timeout=0)[0]:
                ray.get(call)  # Raises what its constructor did.
                del self.down[handle]
        return [handle for handle in self.handles if handle not in self.down]


def _pack(weights: Weights) -> Packed:
    """As bytes in arrays, which Ray shares without a copy; NumPy has no bf16."""
    return {
        name: (tensor.detach().cpu().contiguous().view(torch.uint8).numpy(), tensor.dtype)
        for name, tensor in weights.items()
    }


def _unpack(packed: Packed) -> Weights:
    # torch warns that Ray's arrays are read-only; they are only copied from.
    with warnings.catch_warnings(action="ignore"):
        return {name: torch.from_numpy(raw).view(dtype) for name, (raw, dtype) in packed.items()}
