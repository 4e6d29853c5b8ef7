"""A learner's process: it assembles a `Trainer` from the run's spec, and runs it."""

import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch

from basics.errors import Failure
from cluster.connection import leave_private_home
from cluster.placement import Placement
from planners.decoding.vllm import START_SECONDS
from planners.models.copies import sharing_frozen
from planners.models.precision import find_dtype, train_in
from rl.paths import fetched
from rl.rewards.passed import PASSED
from rl.rollout.worker import RolloutWorker, Workers
from rl.runs.footprint import placed
from rl.runs.provenance import code_hash
from rl.runs.spec import RunSpec
from rl.tasks.registry import TASKS
from rl.trainer.checkpoint_manager import CheckpointManager
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.deepspeed_learner import DeepSpeedLearner, has_deepspeed
from rl.trainer.learner import Learner
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.logger import MetricsLogger
from rl.trainer.memory import Memory
from rl.trainer.rollout_manager import RolloutManager
from rl.trainer.trainer import Trainer
from stories.corpus import Corpus


def learn(
    spec: RunSpec, placement: Placement, device: torch.device, actors: Workers | None = None
) -> None:
    """Train from the last checkpoint on. Without `actors`, rollouts are decoded here."""
    torch.set_num_threads(placement.learners.threads)
    home, folder, learners = spec.home, spec.run.folder, LearnerGroup.current()
    checkpoints = CheckpointManager(folder, home)
    start, config = checkpoints.last(), fetched(spec.config, home)
    task = TASKS[spec.manifest.kind].build(
        config, spec.manifest, Corpus(home.fetch(spec.data)), lambda name: home.fetch(folder / name)
    )
    # A run keeps the precision that it began in, whatever `auto` would mean here.
    is_bf16 = find_dtype(config.precision, device, task.model) == torch.bfloat16
    precision = learners.broadcast(start.precision if start else "bf16" if is_bf16 else "fp32")
    config = placed(config, placement).model_copy(update={"precision": precision})
    if actors is None and learners.is_leader:
        room = Memory.on(device, task.model, config).cache_room
        # The weights get their last type and device first, or each side would make its own copy.
        train_in(task.model, find_dtype(precision, device, task.model), device)
        model = sharing_frozen(task.model if config.zero == 3 else task.model.to(device))
        actors = RolloutWorker(model, task.config, device, _rollout_precision(spec, start), room)
    with ExitStack() as stack:
        if start:
            start = replace(start, folder=stack.enter_context(home.temporary_copy(start.folder)))
        learners.barrier()  # One node may take much longer than another to fetch all this.
        kind = DeepSpeedLearner if has_deepspeed() else Learner
        learner = kind(task.model, config, learners, device, start)
        rollouts = RolloutManager(task, learner, actors)
        if start:
            rollouts.load(start.folder)
    logger = MetricsLogger(folder, home)
    trainer = Trainer(task, learner, rollouts, learners, checkpoints, logger, config)
    trainer.fit(start.step if start else 0, spec.last_step)


def learn_on_ray(spec: RunSpec, placement: Placement) -> None:
    """What each of Ray Train's workers runs."""
    import ray.train.torch

    from rl.rollout.actors import RayWorkers

    _join(spec)
    actors = None
    # The leader starts the actors, so they take what the learners have left, and end with it.
    if placement.actors.count and LearnerGroup.current().is_leader:
        precision = _rollout_precision(spec, CheckpointManager(spec.run.folder, spec.home).last())
        build = partial(_build_worker, spec, placement, precision)
        patience = START_SECONDS * (spec.config.engine == "vllm")
        actors = RayWorkers.start(build, placement.actors, spec.config.staleness, patience)
    learn(spec, placement, ray.train.torch.get_device(), actors)


def _rollout_precision(spec: RunSpec, start: Checkpoint | None) -> str:
    """A run that began in fp32 keeps it for its reference and its validation too."""
    began_in_fp32 = start is not None and start.precision == "fp32"
    return "int8" if began_in_fp32 and spec.config.precision == "auto" else spec.config.precision


def _build_worker(
    spec: RunSpec, placement: Placement, precision: str, device: torch.device
) -> RolloutWorker:
    _join(spec)
    config = fetched(spec.config, spec.home)
    model = TASKS[spec.manifest.kind].build_model(config, spec.manifest)
    room = Memory.on(device, model, placed(config, placement)).cache_room
    return RolloutWorker(model, config, device, precision, room)


def _join(spec: RunSpec) -> None:
    """Give a worker the user's rewards and their folder, and check that it runs the same code."""
    leave_private_home()
    sys.path.append(str(spec.working_folder))
    if spec.working_folder.is_dir():  # A node with no shared disk has only a job's own folder.
        os.chdir(spec.working_folder)
    PASSED.update(spec.passed_rewards)
    if not spec.home.is_here and code_hash() != spec.code:
        raise Failure(
            f"A worker's node has other code (hash {code_hash()}) than this one ({spec.code}). "
            "Run `ray up` again, or submit with --working-dir."
        )
