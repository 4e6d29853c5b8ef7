"""The learners' side of rollouts: sending weights to the engine, and asking for samples early."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from safetensors.torch import load_file

from planners.models.precision import as_computed
from rl.rollout.engine import REFERENCE, STOPS, Pending, RolloutEngine, RolloutRequest, Weights
from rl.trainer.engine import Engine
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.optimizer import trainable
from rl.trainer.task import Task

REFERENCE_FILE = f"{REFERENCE}.safetensors"


class Rollouts(NamedTuple):
    examples: list[Any]
    """The global batch. Each example holds the rollouts that its task asked for."""
    metrics: dict[str, float]


@dataclass
class RolloutManager:
    """Only the leader talks to the rollout engine. It passes the results to the other learners."""

    task: Task
    engine: Engine
    rollout_engine: RolloutEngine
    learners: LearnerGroup
    staleness: int = 0
    version: int = 0
    """How many updates the learners' weights have had."""
    reference: Weights | None = None
    """Once a request has needed them: the trained weights as they were then, on the leader."""
    _sent: dict[str, int] = field(default_factory=dict)
    _queue: deque[Pending] = field(default_factory=deque)

    def for_step(self, step: int, last: int) -> Rollouts:
        """Request the rollouts of the next `staleness` steps too, and wait for this step's."""
        started = time.perf_counter()
        for later in range(step + len(self._queue), min(step + self.staleness, last) + 1):
            self._queue.append(self._request_step(later))
        sent = time.perf_counter()
        examples = self._queue.popleft()()
        times = {"time/sending": sent - started, "time/rollouts": time.perf_counter() - started}
        return Rollouts(examples, times | self.rollout_engine.metrics())

    def generate(self, request: RolloutRequest) -> list[Any]:
        return self._submit(request)()

    def snapshot(self) -> dict[str, Weights]:
        """Its part of a checkpoint, which never changes and so needs no copy."""
        return {REFERENCE: self.reference} if self.reference else {}

    def load(self, checkpoint: Path) -> None:
        if self.learners.is_leader and (checkpoint / REFERENCE_FILE).is_file():
            self.reference = {
                k: v.clone() for k, v in load_file(checkpoint / REFERENCE_FILE).items()
            }

    def _request_step(self, step: int) -> Pending:
        examples = self.task.examples(step)
        request = self.task.rollout_request(step, examples)
        return self._submit(request) if request else lambda: examples

    def _submit(self, request: RolloutRequest) -> Pending:
        for network in request.networks:
            if self._sent.get(network) != self.version:
                self._send_weights(network)
        if request.anchored and REFERENCE not in self._sent:
            self._send_reference()
        results = self.rollout_engine.generate(request) if self.learners.is_leader else None
        return partial(self._shared, results)

    def _shared(self, results: Pending | None) -> list[Any]:
        with self.learners.failing_together(*STOPS):
            found = results() if results else []
        return self.learners.broadcast(found)

    def _send_reference(self) -> None:
        with self.engine.gathered(self.engine.parameters.values()):
            if self.learners.is_leader:
                self.reference = self.reference or {
                    name: weights.detach().to("cpu", copy=True)
                    for name, weights in trainable(self.task.model).items()
                }
                self.rollout_engine.update_weights(REFERENCE, 0, self.reference)
        self._sent[REFERENCE] = 0

    def _send_weights(self, network: str) -> None:
        weights = trainable(module := self.task.model.get_submodule(network))
        with self.engine.gathered(weights.values()):
            if self.learners.is_leader:
                sent = as_computed(module, weights)
                self.rollout_engine.update_weights(network, self.version, sent)
        self._sent[network] = self.version
