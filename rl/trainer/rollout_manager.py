"""The learners' side of rollouts: sending weights to the engine, and asking for samples early."""

import time
from collections import deque
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rl.rollout.engine import Pending, RolloutEngine, RolloutRequest
from rl.trainer.engine import Engine
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.optimizer import trainable
from rl.trainer.task import Task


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

    def _request_step(self, step: int) -> Pending:
        examples = self.task.examples(step)
        request = self.task.rollout_request(step, examples)
        return self._submit(request) if request else lambda: examples

    def _submit(self, request: RolloutRequest) -> Pending:
        for network in request.networks:
            if self._sent.get(network) != self.version:
                self._send_weights(network)
        results = self.rollout_engine.generate(request) if self.learners.is_leader else None
        return lambda: self.learners.broadcast(results() if results else [])

    def _send_weights(self, network: str) -> None:
        with self.engine.gathered_weights():
            if self.learners.is_leader:
                weights = trainable(self.task.model.get_submodule(network))
                self.rollout_engine.update_weights(network, self.version, weights)
        self._sent[network] = self.version
