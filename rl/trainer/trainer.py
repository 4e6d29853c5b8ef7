"""The training loop. It knows neither which model it trains nor where the rollouts run."""

import math
import time
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import psutil
import torch

from basics.errors import Failure
from basics.seeds import derive
from rl.config import Config
from rl.rewards.functions import RewardError
from rl.rewards.rewards import Rewards
from rl.trainer.background import BackgroundWriter
from rl.trainer.checkpoint_manager import CheckpointManager
from rl.trainer.engine import Engine, Snapshot
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.logger import MetricsLogger
from rl.trainer.optimizer import learning_rate
from rl.trainer.rollout_manager import RolloutManager
from rl.trainer.task import Task
from rl.trainer.validation import SAMPLES_KEPT, Validation

MAX_SKIPS = 5
"""A run fails after this many steps in a row whose gradient is not finite."""


@dataclass
class Trainer:
    """Each learner has one, and they all call the same methods at the same time."""

    task: Task
    engine: Engine
    rollouts: RolloutManager
    learners: LearnerGroup
    checkpoints: CheckpointManager
    logger: MetricsLogger
    config: Config
    writer: BackgroundWriter = field(default_factory=BackgroundWriter)
    _skips: int = 0

    def step(self, step: int, last: int) -> dict[str, float]:
        """Make one update, as in BPOT's Algorithm 1, and return its metrics."""
        task, engine, learners, config = self.task, self.engine, self.learners, self.config
        started = time.perf_counter()

        rollouts = self.rollouts.for_step(step, last)
        metrics = rollouts.metrics | task.data_metrics(step, rollouts.examples)
        examples = learners.shard(rollouts.examples)

        advantages = None
        if task.is_rewarded(step):
            with learners.failing_together(RewardError):
                tokens = list(map(task.reward_tokens, examples))
                rewards = Rewards.concat(engine.infer(task.rewards, examples, tokens))
            advantages = task.advantages(rewards, learners)
            metrics |= learners.means(rewards.metrics())
            if learners.is_leader and (records := task.rollout_records(examples, advantages)):
                self.logger.log_rollouts(step, records)

        batch = task.train_batch(step, examples, advantages)
        rate = self._learning_rate(step, config.steps or last)
        torch.manual_seed(derive(config.seed, "dropout", step, learners.rank))
        metrics |= engine.update(partial(task.loss, step), batch, rate)
        self.rollouts.version = step
        return metrics | {"learning_rate": rate, "time/step": time.perf_counter() - started}

    def fit(self, start: int, last: int) -> None:
        """Run the steps after `start`, up to `last` or until the run is asked to stop."""
        config, learners = self.config, self.learners
        self.rollouts.version = start
        with self.writer:
            if start >= last:  # A reward failed in the only validation, so there is no model yet.
                self._validate(start)
            for step in range(start + 1, last + 1):
                try:
                    self._logged_step(step, last)
                except RewardError as error:  # The weights are sound, so nothing has to be lost.
                    if (done := self.rollouts.version) > start:
                        self.save_checkpoint(done, wait=True)
                    raise Failure(f"Step {step}: {error}") from error
                self.writer.check()
                stops = learners.broadcast(learners.is_leader and self.logger.is_asked_to_stop())
                if step % config.checkpoint_every == 0 or step == last or stops:
                    self.save_checkpoint(step, wait=step == last or stops)
                if stops:
                    return

    def save_checkpoint(self, step: int, wait: bool) -> None:
        """Without `wait`, a copy of the state is written while the next steps go on."""
        self._await_checkpoint()
        is_short = psutil.virtual_memory().available < 2 * self.engine.snapshot_bytes
        wait = self.learners.broadcast(wait or is_short)
        snapshot = self.engine.snapshot(copy=not wait)
        if self.learners.is_leader:
            snapshot.parts.update(self.rollouts.snapshot())
            self.writer.start(partial(self._write_checkpoint, step, snapshot))
        if wait:
            self._await_checkpoint()

    def _learning_rate(self, step: int, steps: int) -> float:
        warmup = int(self.config.warmup or 0) if self.task.restarts_after_warmup else 0
        begins, ends = (warmup, steps) if step > warmup else (0, warmup)
        return learning_rate(self.config.learning_rate, step - begins, ends - begins)

    def _logged_step(self, step: int, last: int) -> None:
        task, config, generate = self.task, self.config, self.rollouts.generate
        before = {}
        if task.restarts_after_warmup and step == (config.warmup or 0) + 1:
            # This step's line holds the validation of the model that it started from. What the
            # warm-up taught exists nowhere else, so it stays the best model until RL beats it.
            start = self._validate(step - 1) if step > 1 else task.validate(generate, quick=False)
            before = start.metrics
            self.engine.optimizer.restart()
        metrics = before | self.step(step, last)
        self._skips = 0 if math.isfinite(metrics["gradient_norm"]) else self._skips + 1
        if self._skips == min(MAX_SKIPS, config.steps or last):
            self._await_checkpoint()
            raise Failure(
                f"The loss or its gradient was not finite in steps {step - self._skips + 1} to "
                f"{step}. Start from the best model with a lower learning_rate, or in fp32."
            )
        metrics |= {"skipped": 1} if self._skips else {}

        samples: list[dict[str, Any]] = []
        try:
            if step % config.validate_every == 0 or step == last:
                validation = self._validate(step)
                metrics, samples = metrics | validation.metrics, validation.samples[:SAMPLES_KEPT]
            elif step == 1 and not before:
                metrics |= task.validate(generate, quick=True).metrics
        except RewardError:
            self._log(step, metrics, samples)
            raise
        self._log(step, metrics, samples)

    def _log(self, step: int, metrics: dict[str, float], samples: list[dict[str, Any]]) -> None:
        if self.learners.is_leader:
            self.logger.log(step, metrics, samples)

    def _validate(self, step: int) -> Validation:
        """Validate, and export the model if it is the best so far."""
        validation = self.task.validate(self.rollouts.generate, quick=False)
        leads = self.learners.is_leader
        if self.learners.broadcast(leads and validation.beats(self.checkpoints.best_merit())):
            self._await_checkpoint()  # Its pruning reads `model/`, and they share a staging folder.
            with self.engine.gathered(self.task.model.parameters()):
                if leads:
                    with self.checkpoints.new_best(validation.merit) as folder:
                        self.task.save(folder, {"step": step, **validation.metrics})
        return validation

    def _write_checkpoint(self, step: int, snapshot: Snapshot) -> None:
        with self.checkpoints.new_checkpoint(step, self.learners.size, self.config) as folder:
            snapshot.write(folder)

    def _await_checkpoint(self) -> None:
        """All learners wait, since Ray Train ends the leader as soon as any of them fails."""
        with self.learners.failing_together(Failure):
            self.writer.wait()
