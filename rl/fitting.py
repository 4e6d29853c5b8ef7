"""Running the learner loop: in Ray Train's workers beside rollout actors, or in this process."""

import copy
import math
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from cluster.placement import Placement
from planners.manifest import Manifest
from rl.bpot_task import describe_corpus, make_task, starting_model
from rl.config import Config
from rl.engine import DeepSpeedEngine, TorchEngine, find_dtype, has_deepspeed
from rl.group import Group
from rl.learner import Learner
from rl.replica import Actors, Replica
from rl.run import Run
from rl.watching import watch
from stories.corpus import Corpus
from stories.errors import Failure
from stories.terminal import say, warn

AUTHORS_ETA = 2.5


@dataclass(frozen=True)
class Job:
    """All that a learner needs, small enough to send to it."""

    config: Config
    run: Run
    data: Path
    manifest: Manifest
    placement: Placement


def plan_job(config: Config, run: Run, corpus: Corpus, placement: Placement) -> Job:
    """Settle what the configuration left open."""
    manifest = describe_corpus(config, corpus)
    task = make_task(config, starting_model(config, manifest), corpus)
    if unusable := len(corpus.train) - len(task.epochs.stories):
        warn(f"{unusable:,} training stories are left out: nothing follows their {manifest.input}.")
    if task.valid is task.epochs.stories:
        warn("There are no validation stories, so training stories stand in for them.")
    steps = config.steps or math.ceil(config.epochs * len(task.epochs) / config.batch_size)
    defaults = {
        "steps": steps,
        "input": manifest.input,
        "warmup": steps * 3 // 4 if config.objective == "policy_gradient" else 0,
        "eta": AUTHORS_ETA if config.uses_ot_reward else 0.0,
        "learners": placement.learners.count,
        "actors": placement.actors.count,
    }
    settled = {key: value for key, value in defaults.items() if getattr(config, key) is None}
    return Job(config.model_copy(update=settled), run, corpus.folder, manifest, placement)


def fit(job: Job) -> None:
    checkpoint = job.run.last_checkpoint()
    start = checkpoint.step if checkpoint else 0
    if start == job.config.steps:
        say(f"All {start} steps are done already. Give a higher steps= to go on.")
        return
    job.run.rewind(start)
    with watch(job.run, job.config, start):
        if job.config.ray:
            _fit_on_ray(job)
        else:
            _learn(job, torch.device("cuda:0" if job.placement.learners.gpus else "cpu"), None)


def _learn(job: Job, device: torch.device, actors: Actors | None) -> None:
    config, group = job.config, Group.current()
    task = make_task(config, starting_model(config, job.manifest), Corpus(job.data))
    if actors is None:
        replica = copy.deepcopy(task.model)
        actors = Replica(replica.to(device, find_dtype(config.precision, device)))
    engine = (DeepSpeedEngine if has_deepspeed() else TorchEngine)(task, config, group, device)
    Learner(task, engine, actors, group, job.run, config).learn()


def _fit_on_ray(job: Job) -> None:
    from cluster.training import run_workers
    from rl.actors import RayActors

    build = partial(starting_model, job.config, job.manifest)
    actors = RayActors.start(build, job.placement.actors, job.config.precision)
    try:
        given = actors if actors.handles else None
        run_workers(lambda: _work(job, given), job.placement.learners, job.run.folder)
    except Failure as failure:
        advice = f"The details are in {job.run.log}. --resume continues from the last checkpoint."
        raise Failure(f"{failure}\n{advice}") from failure
    finally:
        actors.stop()


def _work(job: Job, actors: Actors | None) -> None:
    """What each of Ray Train's workers runs."""
    import ray.train.torch

    if not (job.run.has_begun and job.data.exists()):
        raise Failure(f"A learner's node cannot see {job.run.folder} or {job.data}; share them.")
    torch.set_num_threads(job.placement.learners.threads)
    _learn(job, ray.train.torch.get_device(), actors)
