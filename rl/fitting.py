"""Running the learner loop: in Ray Train's workers beside rollout actors, or in this process."""

import copy
import sys
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch

from cluster.placement import Placement
from planners.manifest import Manifest
from rl.config import Config
from rl.engine import DeepSpeedEngine, TorchEngine, find_dtype, has_deepspeed
from rl.group import Group
from rl.learner import Learner
from rl.replica import Actors, Replica
from rl.run import Run
from rl.task import Method
from rl.watching import watch
from stories.corpus import Corpus
from stories.errors import Failure
from stories.terminal import say


@dataclass(frozen=True)
class Job:
    """All that a learner needs, small enough to send to it."""

    method: Method
    config: Config
    run: Run
    data: Path
    manifest: Manifest
    placement: Placement
    folder: Path = field(default_factory=Path.cwd)
    """Where the command was given, and so where a user's reward may lie."""


def fit(job: Job) -> None:
    checkpoint = job.run.last_checkpoint()
    start = checkpoint.step if checkpoint else 0
    if start == job.config.steps:
        say(f"All {start} steps are done already. Give a higher steps= to go on.")
        return
    say(f"Training in {job.run.folder}.")
    job.run.rewind(start)
    with watch(job.run, job.config, start):
        if job.config.ray:
            _fit_on_ray(job)
        else:
            _learn(job, torch.device("cuda:0" if job.placement.learners.gpus else "cpu"), None)


def _learn(job: Job, device: torch.device, actors: Actors | None) -> None:
    config, group = job.config, Group.current()
    # A checkpoint loads only in the precision that wrote it, whatever `auto` would mean here.
    checkpoint = job.run.last_checkpoint()
    is_bf16 = find_dtype(config.precision, device) == torch.bfloat16
    precision = checkpoint.precision if checkpoint else "bf16" if is_bf16 else "fp32"
    config = config.model_copy(update={"precision": precision})
    task = job.method.task(config, job.manifest, job.run, Corpus(job.data))
    if actors is None:
        replica = copy.deepcopy(task.model)
        actors = Replica(replica.to(device, find_dtype(config.precision, device)))
    engine = (DeepSpeedEngine if has_deepspeed() else TorchEngine)(task, config, group, device)
    Learner(task, engine, actors, group, job.run, config).learn()


def _fit_on_ray(job: Job) -> None:
    from cluster.training import run_workers

    try:
        run_workers(lambda: _work(job), job.placement.learners, job.run.folder)
    except Failure as failure:
        advice = f"The details are in {job.run.log}. --resume continues from the last checkpoint."
        raise Failure(f"{failure}\n{advice}") from failure


def _work(job: Job) -> None:
    """What each of Ray Train's workers runs."""
    import ray.train.torch

    from rl.actors import RayActors

    if not (job.run.has_begun and job.data.exists()):
        raise Failure(f"A learner's node cannot see {job.run.folder} or {job.data}; share them.")
    sys.path.append(str(job.folder))
    torch.set_num_threads(job.placement.learners.threads)
    role, actors = job.placement.actors, None
    if role.count:
        # The leader starts them: they then take what the learners have left, and end with it.
        role = role if Group.current().leads else replace(role, count=0)
        build = partial(job.method.model, job.config, job.manifest)
        actors = RayActors.start(build, role, job.config.precision)
    _learn(job, ray.train.torch.get_device(), actors)
