"""Rollout actors: replicas of the model on Ray."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import ray
import torch
from torch import nn

from cluster.placement import Role
from rl.engine import find_dtype
from rl.replica import Replica, Weights
from rl.task import Work

Packed = dict[str, tuple[np.ndarray, torch.dtype]]


# A restarted actor has its initial weights, so every call names the ones that it must hold.
@ray.remote(max_restarts=3, max_task_retries=3)
class RolloutActor:
    def __init__(self, build: Callable[[], nn.Module], role: Role, precision: str) -> None:
        torch.set_num_threads(role.threads)
        device = torch.device("cuda" if role.gpus else "cpu")
        self.replica = Replica(build().to(device, find_dtype(precision, device)))

    def run(self, work: Work, weights: dict[str, tuple[int, Any]]) -> list[Any]:
        for network, (version, reference) in weights.items():
            if self.replica.versions.get(network) != version:
                self.replica.publish(network, version, _unpack(ray.get(reference)))
        return self.replica.submit(work)()


@dataclass
class RayActors:
    handles: Sequence[Any]
    weights: dict[str, tuple[int, Any]] = field(default_factory=dict)

    @classmethod
    def start(cls, build: Callable[[], nn.Module], role: Role, precision: str) -> Self:
        actor = RolloutActor.options(  # type: ignore[attr-defined]
            num_cpus=role.cpus, num_gpus=role.gpus, scheduling_strategy="DEFAULT"
        )
        return cls([actor.remote(build, role, precision) for _ in range(role.count)])

    def publish(self, network: str, version: int, weights: Weights) -> None:
        self.weights[network] = version, ray.put(_pack(weights))

    def submit(self, work: Work) -> Callable[[], list[Any]]:
        weights = {network: self.weights[network] for network in work.networks}
        size = -(-len(work.items) // len(self.handles))
        parts = [work.items[start : start + size] for start in range(0, len(work.items), size)]
        calls = [
            handle.run.remote(replace(work, items=part), weights)
            for handle, part in zip(self.handles, parts, strict=False)
        ]
        return lambda: [result for results in ray.get(calls) for result in results]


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
