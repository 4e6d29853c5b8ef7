"""Rollout workers as Ray actors, and the transfer of weights to them."""

import math
import threading
import time
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, Self

import numpy as np
import ray
import torch

from basics.batches import batches
from basics.errors import Failure, last_line
from basics.gpus import require_gpu
from basics.waiting import POLL_SECONDS, check_interrupt
from cluster.placement import Role
from rl.rewards.functions import RewardError
from rl.rollout.group import Job
from rl.rollout.worker import Pending, RolloutFailure, RolloutWorker, Weights

Build = Callable[[torch.device], RolloutWorker]
Packed = dict[str, tuple[np.ndarray, torch.dtype]]

PATIENCE_SECONDS = 90
"""How long the learner waits with no actor up, before it decodes for itself."""
DEATHS = (
    ray.exceptions.RayActorError,
    ray.exceptions.OutOfMemoryError,
    ray.exceptions.ObjectLostError,
)
MAX_DEATHS = 3
"""How many actors may die on one job, besides all going at once, as spot nodes do."""

Versions = dict[str, tuple[int, Any]]
"""For the policy and any reference: the version wanted, and where Ray holds its weights."""


class RolloutActor:
    def __init__(self, build: Build, threads: int = 0) -> None:
        torch.set_num_threads(threads or torch.get_num_threads())
        if ray.get_gpu_ids():
            require_gpu()
        self.worker = build(torch.device("cuda" if ray.get_gpu_ids() else "cpu"))
        self.sampling = threading.Lock()

    def is_up(self) -> bool:
        return True

    def run(self, job: Job, weights: Versions) -> list[Any]:
        with self.sampling:
            # A restarted actor has its initial weights, so each call names those that it must hold.
            for name, (version, stored) in weights.items():
                if self.worker.versions.get(name) != version:
                    self.worker.update_weights(name, version, _unpack(ray.get(stored)))
            finish = self.worker.start(job)
        return finish()


@dataclass
class RayWorkers:
    """Ray restarts a lost actor wherever there is room. Meanwhile the others take its work.

    Only calls that are still out hold old weights: `staleness` + 1 versions at most.
    """

    handles: Sequence[Any]
    fallback: Callable[[], RolloutActor]
    weights: Versions = field(default_factory=dict)
    down: dict[Any, Any] = field(default_factory=dict)
    """The actors that are starting, each with a call that returns once it is up."""
    patience: float = 0
    """Seconds to wait besides `PATIENCE_SECONDS`, for an engine that is slow to start."""
    patient_until: float = 0

    @classmethod
    def start(cls, build: Build, role: Role, staleness: int = 0, patience: float = 0) -> Self:
        marks = {name: amount for name, amount in role.resources.items() if name == role.mark}
        actor = ray.remote(
            num_cpus=role.cpus,
            num_gpus=role.gpus,
            resources=marks,
            max_restarts=-1,
            max_concurrency=staleness + 1,  # One job is sampled while earlier ones are rewarded.
            scheduling_strategy="DEFAULT",
        )(RolloutActor)
        handles = [actor.remote(build, role.threads) for _ in range(role.count)]
        workers = cls(handles, cache(lambda: RolloutActor(build)), patience=patience)
        for handle in handles:
            workers._mark_down(handle)
        return workers

    def update_weights(self, name: str, version: int, weights: Weights) -> None:
        self.weights[name] = version, ray.put(_pack(weights))

    def submit(self, job: Job) -> Pending:
        # The parts do not depend on who is up, and so neither does the rounding of their results.
        parts = enumerate(batches(job.items, math.ceil(len(job.items) / len(self.handles))))
        calls = [self._send(replace(job, items=p), dict(self.weights), turn) for turn, p in parts]
        return lambda: [result for call in calls for result in call()]

    def metrics(self) -> dict[str, float]:
        return {"rollout/actors": len(self._up(wait=False))}

    def _send(self, job: Job, weights: Versions, turn: int, deaths: int = 0) -> Pending:
        if not (up := self._up(wait=True)):
            return lambda: self.fallback().run(job, weights)
        handle = up[turn % len(up)]
        call = handle.run.remote(job, weights)

        def results() -> list[Any]:
            try:
                while not ray.wait([call], timeout=POLL_SECONDS)[0]:
                    check_interrupt()
                return ray.get(call)
            except (RewardError, RolloutFailure) as error:
                raise getattr(error, "cause", error) from None  # Without Ray's traceback.
            except DEATHS as error:
                if deaths + 1 == MAX_DEATHS + len(self.handles):
                    raise RolloutFailure(
                        f"{deaths + 1} actors died on one batch; is memory short?"
                    ) from error
                self._mark_down(handle)
                return self._send(job, weights, turn, deaths + 1)()

        return results

    def _mark_down(self, handle: Any) -> None:
        if handle not in self.down:
            self.down[handle] = handle.is_up.options(max_task_retries=-1).remote()
            self.patient_until = time.monotonic() + PATIENCE_SECONDS + self.patience

    def _up(self, wait: bool) -> list[Any]:
        while (
            wait and len(self.down) == len(self.handles) and time.monotonic() < self.patient_until
        ):
            check_interrupt()
            if ray.wait(list(self.down.values()), timeout=POLL_SECONDS)[0]:
                break
        for handle, call in list(self.down.items()):
            if ray.wait([call], timeout=0)[0]:
                try:
                    ray.get(call)
                except ray.exceptions.RayActorError as error:  # Ray retries all but a constructor.
                    cause = last_line(error)
                    raise Failure(f"An actor could not start: {cause}") from None
                del self.down[handle]
        return [handle for handle in self.handles if handle not in self.down]


def _pack(weights: Weights) -> Packed:
    """Ray shares NumPy arrays without a copy. They hold raw bytes, since NumPy has no bf16."""
    return {
        name: (tensor.detach().cpu().contiguous().view(torch.uint8).numpy(), tensor.dtype)
        for name, tensor in weights.items()
    }


def _unpack(packed: Packed) -> Weights:
    # torch warns that Ray's arrays are read-only; they are only copied from.
    with warnings.catch_warnings(action="ignore"):
        return {name: torch.from_numpy(raw).view(dtype) for name, (raw, dtype) in packed.items()}
