"""The one learner loop. It knows neither what it trains nor where its rollouts run."""

import math
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch

from rl.config import Config
from rl.engine import Engine
from rl.group import Group
from rl.replica import Actors
from rl.run import Journal, Run
from rl.task import SAMPLES_KEPT, Task, Work
from stories.errors import Failure
from stories.seeds import derive


@dataclass
class Learner:
    task: Task
    engine: Engine
    actors: Actors
    group: Group
    run: Run
    config: Config
    version: int = 0
    """How many updates the weights have had."""
    published: dict[str, int] = field(default_factory=dict)

    def learn(self) -> None:
        config, last = self.config, self.config.steps
        assert last is not None
        if checkpoint := self.run.last_checkpoint():
            self.engine.load(checkpoint.folder)
            self.version = checkpoint.step

        ahead: deque[Callable[[], list[Any]]] = deque()
        with Journal(self.run, self.version, writes=self.group.leads) as journal:
            for step in range(self.version + 1, last + 1):
                started = time.perf_counter()
                for later in range(step + len(ahead), min(step + config.staleness, last) + 1):
                    ahead.append(self._request(later))
                batch = ahead.popleft()()
                waited = time.perf_counter() - started

                torch.manual_seed(derive(config.seed, "dropout", step, self.group.rank))
                rate = learning_rate(config.learning_rate, step, last)
                metrics = self.engine.update(step, self.group.share(batch), rate)
                self.version = step
                if not math.isfinite(metrics["loss/total"]):
                    raise Failure(f"The loss is not finite at step {step}; lower learning_rate.")
                metrics |= self.task.describe(step, batch) | {
                    "learning_rate": rate,
                    "time/rollouts": waited,
                    "time/step": time.perf_counter() - started,
                }

                if step % config.validate_every == 0 or step == last:
                    metrics |= self._validate(journal)
                elif step == 1:
                    metrics |= self.task.validate(self._do, quick=True).metrics
                journal.record(step, metrics)
                if step % config.checkpoint_every == 0 or step == last:
                    self.run.save_checkpoint(step, self.engine.save, self.group, config)

    def _request(self, step: int) -> Callable[[], list[Any]]:
        batch = self.task.batch(step)
        work = self.task.rollouts(step, batch)
        return self._submit(work) if work else lambda: batch

    def _submit(self, work: Work) -> Callable[[], list[Any]]:
        """Start work on the present weights. What is returned gives each learner the results."""
        for network in work.networks:
            if self.published.get(network) != self.version:
                with self.engine.whole():
                    if self.group.leads:
                        weights = dict(self.task.model.get_submodule(network).named_parameters())
                        self.actors.publish(network, self.version, weights)
                self.published[network] = self.version
        results = self.actors.submit(work) if self.group.leads else list
        return lambda: self.group.from_leader(results())

    def _do(self, work: Work) -> list[Any]:
        return self._submit(work)()

    def _validate(self, journal: Journal) -> dict[str, float]:
        validation = self.task.validate(self._do, quick=False)
        journal.record_samples(self.version, validation.samples[:SAMPLES_KEPT])
        if self.group.from_leader(validation.merit > self.run.best_merit()):
            metrics = {"step": self.version, **validation.metrics}
            with self.engine.whole():
                if self.group.leads:
                    with self.run.new_best(validation.merit) as folder:
                        self.task.save(folder, metrics)
        return validation.metrics


def learning_rate(peak: float, step: int, steps: int) -> float:
    """Rises over the first 5% of the steps, then falls in a line to a fifth."""
    rise = math.ceil(steps / 20)
    return peak * min(step / rise, 1 - 0.8 * (step - rise) / max(steps - rise, 1))
