"""The training loop. It knows neither which model it trains nor where the rollouts run."""

import math
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

import psutil
import torch

from basics.errors import Failure
from basics.seeds import derive
from basics.waiting import Interrupted, interrupted_when
from rl.config import Config
from rl.credit import with_credit
from rl.rewards.functions import RewardError
from rl.rollout.worker import STOPS
from rl.trainer.background import BackgroundWriter
from rl.trainer.checkpoint_manager import CheckpointManager
from rl.trainer.diagnostics import group_metrics, records
from rl.trainer.learner import Learner, Snapshot
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.logger import MetricsLogger
from rl.trainer.loss import loss
from rl.trainer.optimizer import learning_rate
from rl.trainer.rollout_manager import RolloutManager
from rl.trainer.task import Task
from rl.trainer.validation import SAMPLES_KEPT, Validation

MAX_SKIPS = 5
"""A run fails after this many steps in a row whose gradient is not finite."""
CHECKPOINT_SECONDS = 15 * 60
"""The most work that a kill or a power cut can cost, besides one step."""


class _Diverged(Failure):
    pass


@dataclass
class Trainer:
    """Each learner has one, and they all call the same methods at the same time."""

    task: Task
    learner: Learner
    rollouts: RolloutManager
    learners: LearnerGroup
    checkpoints: CheckpointManager
    logger: MetricsLogger
    config: Config
    writer: BackgroundWriter = field(default_factory=BackgroundWriter)
    _skips: int = 0
    _step: int = 0
    _finished: int = 0
    _saved: int = 0
    """The step in hand, the last that was made and recorded, and the last with a checkpoint."""

    def step(self, step: int, last: int) -> dict[str, float]:
        """Make one update, as in BPOT's Algorithm 1, and return its metrics."""
        task, config, started = self.task, self.config, time.perf_counter()
        groups, metrics = self.rollouts.for_step(step, last)  # Sampled, and rewarded.
        groups = with_credit(groups, config)
        examples = [task.trajectories(step, group) for group in self.learners.shard(groups)]

        eta = (config.eta or 0) if step > (config.warmup or 0) else 0
        rate = self._learning_rate(step, config.steps or last)
        torch.manual_seed(derive(config.seed, "dropout", step, self.learners.rank))
        metrics |= self.learner.update(partial(loss, task.model, config, eta), examples, rate)

        metrics |= task.data_metrics(step, groups) | group_metrics(step, groups, config)
        if self.learners.is_leader and config.objective == "grpo" and groups[0].rewards:
            self.logger.log_rollouts(step, records(groups[0], config))
        self.rollouts.version = step
        return metrics | {"learning_rate": rate, "time/step": time.perf_counter() - started}

    def fit(self, start: int, last: int) -> None:
        """Run the steps after `start`, up to `last`. Any stop keeps the last finished step."""
        self.rollouts.version = self._finished = self._saved = start
        with self.writer:
            try:
                with interrupted_when(partial(self.logger.is_asked_to_stop, at_once=True)):
                    self._steps(start, last)
            except BaseException as error:
                self._rescue(error)
                if isinstance(error, RewardError):
                    raise Failure(f"Step {self._step}: {error}") from error
                if not isinstance(error, Interrupted):
                    raise

    def _steps(self, start: int, last: int) -> None:
        config, learners, saved_at = self.config, self.learners, time.monotonic()
        self._step = start
        if (metrics := learners.broadcast(self.logger.postponed(start))) is not None:
            self._log_with_validation(start, metrics)
        elif start >= last:
            self._validate(start)
        for step in range(start + 1, last + 1):
            self._step = step
            self._logged_step(step, last)
            self.writer.check()
            is_overdue = time.monotonic() > saved_at + CHECKPOINT_SECONDS
            stops = learners.is_leader and self.logger.is_asked_to_stop()
            stops, is_overdue = learners.broadcast((stops, is_overdue))
            if step % config.checkpoint_every == 0 or step == last or stops or is_overdue:
                self.save_checkpoint(step, wait=step == last or stops)
                saved_at = time.monotonic()
            if stops:
                return

    def _rescue(self, error: BaseException) -> None:
        """Saving takes every learner, and only some errors are known to reach them all."""
        is_shared = self.learners.size == 1 or isinstance(error, (*STOPS, _Diverged))
        if is_shared and self._finished > self._saved and not self.learner.optimizer.has_moved:
            with suppress(*[] if isinstance(error, STOPS) else [Exception]):
                self.save_checkpoint(self._finished, wait=True)

    def save_checkpoint(self, step: int, wait: bool) -> None:
        """Without `wait`, a copy of the state is written while the next steps go on."""
        self._await_checkpoint()
        is_short = psutil.virtual_memory().available < 2 * self.learner.snapshot_bytes
        wait = self.learners.broadcast(wait or is_short)
        snapshot = self.learner.snapshot(copy=not wait)
        if self.learners.is_leader:
            snapshot.parts.update(self.rollouts.snapshot())
            self.writer.start(partial(self._write_checkpoint, step, snapshot))
        if wait:
            self._await_checkpoint()
        self._saved = step

    def _learning_rate(self, step: int, steps: int) -> float:
        """Under `grpo`, the rewarded steps are like a run of their own."""
        warmup = int(self.config.warmup or 0) if self.config.objective == "grpo" else 0
        begins, ends = (warmup, steps) if step > warmup else (0, warmup)
        return learning_rate(self.config.learning_rate, step - begins, ends - begins)

    def _logged_step(self, step: int, last: int) -> None:
        task, config, run = self.task, self.config, self.rollouts.run
        before = {}
        if config.objective == "grpo" and step == (config.warmup or 0) + 1:
            # This step's line holds the validation of the model that it started from. What the
            # warm-up taught exists nowhere else, so it stays the best model until RL beats it.
            if task.valid:
                start = self._validate(step - 1) if step > 1 else task.validate(run, False)
                before = start.metrics
            self.learner.optimizer.restart()
        metrics = before | self.step(step, last)
        self._skips = 0 if math.isfinite(metrics["gradient_norm"]) else self._skips + 1
        metrics |= {"skipped": 1} if self._skips else {}
        if self._skips == min(MAX_SKIPS, config.steps or last):
            self.learner.optimizer.has_moved = False
            self._await_checkpoint()
            raise _Diverged(
                f"The loss or its gradient was not finite in steps {step - self._skips + 1} to "
                f"{step}. Start from the best model with a lower learning_rate, or in fp32."
            )
        if step % config.validate_every == 0 or step == last:
            self._log_with_validation(step, metrics)
        elif step == 1 and task.valid and not before:
            self._log_with_validation(step, metrics, quick=True)
        else:
            self._record(step, partial(self.logger.log, step, metrics, []))

    def _log_with_validation(
        self, step: int, metrics: dict[str, float], quick: bool = False
    ) -> None:
        self._record(step, partial(self.logger.postpone, step, metrics))
        found = self.task.validate(self.rollouts.run, quick) if quick else self._validate(step)
        samples = [] if quick else found.samples[:SAMPLES_KEPT]
        self._record(step, partial(self.logger.log, step, metrics | found.metrics, samples))

    def _record(self, step: int, write: Callable[[], None]) -> None:
        if self.learners.is_leader:
            write()
        self._finished, self.learner.optimizer.has_moved = step, False

    def _validate(self, step: int) -> Validation:
        """Validate, and export the model if it is the best so far."""
        validation = Validation({}, [], merit=(step,))
        if self.task.valid:
            validation = self.task.validate(self.rollouts.run, quick=False)
        leads = self.learners.is_leader
        if self.learners.broadcast(leads and validation.beats(self.checkpoints.best_merit())):
            self._await_checkpoint()  # Its pruning reads `model/`, and they share a staging folder.
            with self.learner.gathered(self.task.model.parameters()):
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
