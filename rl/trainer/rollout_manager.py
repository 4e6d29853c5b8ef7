"""The learners' side of rollouts: sending weights to the workers, and asking for samples early."""

import time
from collections import deque
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from planners.models.precision import as_computed
from rl.rollout.group import Group, Job
from rl.rollout.worker import POLICY, REFERENCE, STOPS, Pending, Weights, Workers
from rl.trainer.learner import Learner, read_tensors
from rl.trainer.optimizer import trainable
from rl.trainer.task import Task


@dataclass
class RolloutManager:
    """Only the leader talks to the workers. It passes the results to the other learners."""

    task: Task
    learner: Learner
    workers: Workers | None
    version: int = 0
    """How many updates the learners' weights have had."""
    reference: Weights | None = None
    """Once a job has needed them: the trained weights as they were then, on the leader."""
    _sent: dict[str, int] = field(default_factory=dict)
    _queue: deque[Pending] = field(default_factory=deque)

    def for_step(self, step: int, last: int) -> tuple[list[Group], dict[str, float]]:
        """Ask for the groups of the next `staleness` steps too, and wait for this step's."""
        started, ahead = time.perf_counter(), min(step + self.task.config.staleness, last)
        for later in range(step + len(self._queue), ahead + 1):
            groups, is_rewarded = self.task.groups(later), self.task.config.is_rewarded(later)
            job = Job("sample", groups, is_rewarded, learned=True)
            self._queue.append(self._submit(job) if any(g.size for g in groups) else groups.copy)
        sent = time.perf_counter()
        groups = self._queue.popleft()()
        times = {"time/sending": sent - started, "time/rollouts": time.perf_counter() - started}
        return groups, times | (self.workers.metrics() if self.workers else {})

    def run(self, job: Job) -> list[Any]:
        return self._submit(job)()

    def snapshot(self) -> dict[str, Weights]:
        """Its part of a checkpoint, which never changes and so needs no copy."""
        return {REFERENCE: self.reference} if self.reference else {}

    def load(self, checkpoint: Path) -> None:
        if self.workers and (checkpoint / f"{REFERENCE}.safetensors").is_file():
            self.reference = {k: v.clone() for k, v in read_tensors(checkpoint, REFERENCE).items()}

    def _submit(self, job: Job) -> Pending:
        if self._sent.get(POLICY) != self.version:
            self._send(POLICY, self.version)
        is_anchored = job.rewarded and job.learned and self.task.config.needs_reference
        if is_anchored and REFERENCE not in self._sent:
            self._send(REFERENCE, 0)
        with self.learner.learners.failing_together(*STOPS):
            results = self.workers.submit(job) if self.workers else list
        return partial(self._shared, results)

    def _shared(self, results: Pending) -> list[Any]:
        with self.learner.learners.failing_together(*STOPS):
            found = results()
        return self.learner.learners.broadcast(found)

    def _send(self, name: str, version: int) -> None:
        model, self._sent[name] = self.task.model, version
        with self.learner.gathered(trainable(model).values()):
            if self.workers and name == REFERENCE:
                now = ((k, v.detach().to("cpu", copy=True)) for k, v in trainable(model).items())
                self.reference = self.reference or dict(now)
                self.workers.update_weights(name, version, self.reference)
            elif self.workers:
                weights = {
                    f"{prefix}.{key}": value
                    for prefix, network in model.named_children()
                    for key, value in as_computed(network, trainable(network)).items()
                }
                self.workers.update_weights(name, version, weights)
