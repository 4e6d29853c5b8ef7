"""The one learner loop. It knows neither what it trains nor where its rollouts run."""

import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from basics.errors import Failure
from basics.seeds import derive
from rl.config import Config
from rl.rollout.engine import Actors
from rl.trainer.checkpoint_manager import Keeper
from rl.trainer.engine import Engine
from rl.trainer.learner_group import Group
from rl.trainer.task import SAMPLES_KEPT, Task, Validation, Work

MOST_SKIPS = 5


@dataclass
class Learner:
    task: Task
    engine: Engine
    actors: Actors
    group: Group
    keeper: Keeper
    config: Config
    version: int = 0
    """How many updates the weights have had."""
    published: dict[str, int] = field(default_factory=dict)

    def learn(self, start: int = 0, until: int | None = None) -> None:
        """Go on from step `start`, to the run's end or to a pause at `until`."""
        config, self.version, skips = self.config, start, 0
        assert config.steps is not None
        last = until or config.steps
        ahead: deque[Callable[[], list[Any]]] = deque()
        for step in range(start + 1, last + 1):
            started = time.perf_counter()
            for later in range(step + len(ahead), min(step + config.staleness, last) + 1):
                ahead.append(self._request(later))
            sent = time.perf_counter() - started
            batch = ahead.popleft()()
            waited = time.perf_counter() - started

            torch.manual_seed(derive(config.seed, "dropout", step, self.group.rank))
            rate = learning_rate(config.learning_rate, step, config.steps)
            metrics = self.engine.update(step, self.group.share(batch), rate)
            self.version = step
            skips = 0 if math.isfinite(metrics["gradient_norm"]) else skips + 1
            if skips in (MOST_SKIPS, config.steps):
                raise Failure(
                    f"The loss or its gradient was not finite in steps {step - skips + 1} to "
                    f"{step}. Start from the best model with a lower learning_rate, or in fp32."
                )
            metrics |= self.task.describe(step, batch) | self.actors.describe()
            metrics |= {"skipped": 1} if skips else {}
            metrics |= {"learning_rate": rate, "time/sending": sent, "time/rollouts": waited}
            metrics["time/step"] = time.perf_counter() - started

            samples: list[dict[str, Any]] = []
            if step % config.validate_every == 0 or step == last:
                validation = self._validate()
                metrics, samples = metrics | validation.metrics, validation.samples[:SAMPLES_KEPT]
            elif step == 1:
                metrics |= self.task.validate(self._do, quick=True).metrics
            leads = self.group.leads
            stops = self.group.from_leader(leads and self.keeper.record(step, metrics, samples))
            if step % config.checkpoint_every == 0 or step == last or stops:
                folder = self.keeper.new_checkpoint(step, self.group.size, config)
                with folder if leads else nullcontext() as into:
                    self.engine.save(into)
            if stops:
                return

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

    def _validate(self) -> Validation:
        validation, leads = self.task.validate(self._do, quick=False), self.group.leads
        if self.group.from_leader(leads and validation.merit > self.keeper.best_merit()):
            with self.engine.whole():
                if leads:
                    with self.keeper.new_best(validation.merit) as folder:
                        self.task.save(folder, {"step": self.version, **validation.metrics})
        return validation


def learning_rate(peak: float, step: int, steps: int) -> float:
    """Rises over the first 5% of the steps, then falls in a line to a fifth."""
    rise = math.ceil(steps / 20)
    return peak * min(step / rise, 1 - 0.8 * (step - rise) / max(steps - rise, 1))
