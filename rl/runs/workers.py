"""Running the learner loop to its end: in Ray Train's workers, or in this process."""

import copy
import sys
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import torch
from torch import nn

from basics.errors import Failure
from basics.terminal import say, warn
from cluster.capacity import await_room
from cluster.home import Home
from cluster.placement import Placement
from planners.models.manifest import Manifest
from rl import paths as inputs
from rl.config import Config
from rl.rollout.engine import Actors, Replica
from rl.runs.folder import Run
from rl.runs.monitor import watch
from rl.runs.placement import place_run_again
from rl.runs.provenance import code_hash
from rl.runs.signals import saving_first
from rl.tasks.method import Method
from rl.trainer.checkpoint_manager import Keeper
from rl.trainer.engine import DeepSpeedEngine, Engine, find_dtype, has_deepspeed
from rl.trainer.learner_group import Group
from rl.trainer.trainer import Learner
from stories.corpus import Corpus

MOST_LOSSES = 5
"""Of learners, with no checkpoint between them."""


@dataclass(frozen=True)
class Job:
    """All that a learner needs, small enough to send to it. Its paths are those of `home`."""

    method: Method
    config: Config
    run: Run
    data: Path
    manifest: Manifest
    placement: Placement
    until: int | None = None
    """A step to pause at, validated and saved."""
    within: str | None = None
    """The run or sweep that this is a stage of, and that is resumed in its place."""
    home: Home = field(default_factory=Home)
    folder: Path = field(default_factory=Path.cwd)
    """Where the command was given, and so where a user's reward may lie."""
    code: str = field(default_factory=code_hash)


def fit(job: Job) -> None:
    run = job.run
    for folder in run.checkpoints.damaged():
        warn(f"The checkpoint {folder.name} is damaged or incomplete, and is passed over.")
    if run.saved_step >= (job.until or job.config.steps or 0):
        say(f"All {run.saved_step} steps are done already. Give a higher steps= to go on.")
        return
    say(f"Training in {run}.")
    try:
        with saving_first(run.ask_to_stop):
            if job.config.ray:
                _fit_on_ray(replace(job, home=Home.current()))
            else:
                with watch(run, job.config, run.rewind()):
                    _learn(job, torch.device("cuda:0" if job.placement.learners.gpus else "cpu"))
    except (KeyboardInterrupt, SystemExit):
        say(f"Stopped. `--resume --out {job.within or run}` goes on after step {run.saved_step}.")
        raise
    except Failure as failure:
        details = f"The details are in {run}/{run.log.name}. " if job.config.ray else ""
        raise Failure(
            f"{failure}\n{details}--resume goes on after step {run.saved_step}."
        ) from failure


def _fit_on_ray(job: Job) -> None:
    """Start the learners, and start them again from the last checkpoint whenever one is lost."""
    from cluster.training import Lost, run_workers

    first, losses, run = job.placement, 0, job.run
    while not run.is_asked_to_stop:
        start = run.rewind()
        if await_room(job.placement):
            try:
                with watch(run, job.config, start):
                    return run_workers(partial(_work, job), job.placement.learners, run.folder)
            except Lost as lost:
                losses = 1 + losses * (run.saved_step == start)
                if losses == MOST_LOSSES:
                    raise Failure(
                        f"{lost}\nThat is {losses} losses in a row; is memory short?"
                    ) from lost
                warn(f"A learner was lost. Going on after step {run.saved_step}.")
        if (placement := place_run_again(job.config, first)) != job.placement:
            say(f"{placement}, on the cluster as it is now.")
            job = replace(job, placement=placement)
    return None


def _work(job: Job) -> None:
    """What each of Ray Train's workers runs."""
    import ray.train.torch

    from rl.rollout.ray_engine import RayActors

    sys.path.append(str(job.folder))
    _check_code(job)
    role, actors = job.placement.actors, None
    if role.count:
        # The leader starts them: they then take what the learners have left, and end with it.
        role = role if Group.current().leads else replace(role, count=0)
        actors = RayActors.start(partial(_build, job), role, job.config.precision)
    _learn(job, ray.train.torch.get_device(), actors)


def _build(job: Job) -> nn.Module:
    _check_code(job)
    return job.method.model(inputs.fetched(job.config, job.home), job.manifest)


def _check_code(job: Job) -> None:
    if not job.home.is_here and code_hash() != job.code:
        raise Failure(
            f"A worker's node has other code (hash {code_hash()}) than this one ({job.code}). "
            "Run `ray up` again, or submit with --working-dir."
        )


def _learn(job: Job, device: torch.device, actors: Actors | None = None) -> None:
    torch.set_num_threads(job.placement.learners.threads)
    home, group = job.home, Group.current()
    config = inputs.fetched(job.config, home)
    start = home.call(job.run.checkpoints.last)
    # A run keeps the precision that it began in, whatever `auto` would mean here.
    is_bf16 = find_dtype(config.precision, device) == torch.bfloat16
    precision = start.precision if start else "bf16" if is_bf16 else "fp32"
    config = config.model_copy(update={"precision": precision})
    planner = home.fetch(job.run.planner) if job.manifest.kind == "graphplan" else job.run.planner
    task = job.method.task(config, job.manifest, Run(planner.parent), Corpus(home.fetch(job.data)))
    if actors is None:
        replica = copy.deepcopy(task.model).to(device, find_dtype(config.precision, device))
        actors = Replica(replica, int8=job.config.precision == "auto")
    with ExitStack() as stack:
        if start:
            start = replace(start, folder=stack.enter_context(home.borrowing(start.folder)))
        kind = DeepSpeedEngine if has_deepspeed() else Engine
        engine = kind(task, config, group, device, start)
    learner = Learner(task, engine, actors, group, Keeper(job.run, home), config)
    learner.learn(start.step if start else 0, job.until)
