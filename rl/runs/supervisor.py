"""Starting a run's learners, and starting them again from a checkpoint when one is lost.

Ray Train's own retries would repeat a user's error too, and could not place the learners anew on a
cluster that has changed.
"""

import gc
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

import torch

from basics.errors import Failure
from basics.terminal import say, warn
from cluster.capacity import await_room
from cluster.home import Home
from cluster.placement import Placement
from planners.critic.model import load_critic
from planners.critic.sense import load_sense
from rl.runs.assembly import learn, learn_on_ray
from rl.runs.monitor import monitor
from rl.runs.placement import place_run_again
from rl.runs.signals import graceful_stop
from rl.runs.spec import RunSpec
from stories.alignment import load_aligner

MAX_RESTARTS = 5
"""A run fails once it has lost learners this many times with no checkpoint in between."""


def supervise(spec: RunSpec, placement: Placement) -> None:
    run = spec.run
    for folder in run.checkpoints.damaged():
        warn(f"The checkpoint {folder.name} is damaged or incomplete, and is passed over.")
    is_done = run.saved_step > spec.last_step or run.has_reached(spec.last_step)
    if is_done and run.model.exists():
        say(f"All {run.saved_step} steps are done already. Give a higher steps= to go on.")
        return
    say(f"Training in {run}.")
    try:
        with graceful_stop(run.ask_to_stop):
            if spec.config.ray:
                _supervise_on_ray(replace(spec, home=Home.current()), placement)
            else:
                device = torch.device("cuda:0" if placement.learners.gpus else "cpu")
                with monitor(run, spec.config, run.rewind()), ExitStack() as undo:
                    undo.callback(torch.set_num_threads, torch.get_num_threads())
                    products = torch.backends.cuda.matmul
                    undo.callback(setattr, products, "fp32_precision", products.fp32_precision)
                    learn(spec, placement, device)
    except (KeyboardInterrupt, SystemExit):
        say(f"Stopped. `--resume --out {spec.parent or run}` goes on after step {run.saved_step}.")
        raise
    except Failure as failure:
        details = f"The details are in {run}/{run.log.name}. " if spec.config.ray else ""
        raise Failure(
            f"{failure}\n{details}--resume goes on after step {run.saved_step}."
        ) from failure
    if (best := run.checkpoints.best_step()) and best < run.saved_step:
        say(f"The model is that of step {best:.0f}, which did best in validation.")


def _supervise_on_ray(spec: RunSpec, first: Placement) -> None:
    from cluster.checks import check_gpu_nodes
    from cluster.training import NoRoom, WorkerLost, run_workers

    for loader in (load_critic, load_sense, load_aligner):  # Only the workers need them now.
        loader.cache_clear()
    gc.collect()
    run, placement, restarts = spec.run, first, 0
    while not run.logger.is_asked_to_stop():
        start = run.rewind()
        if await_room(placement):
            if placement.learners.gpus:  # These nodes may be new.
                check_gpu_nodes()
            try:
                with monitor(run, spec.config, start, placement.actors.count):
                    learner = partial(learn_on_ray, spec, placement)
                    run_workers(learner, placement.learners, run.folder)
                    return
            except NoRoom:  # Another job was quicker, as a sweep's other trial may be.
                continue
            except WorkerLost as lost:
                restarts = restarts + 1 if run.saved_step == start else 1
                if restarts == MAX_RESTARTS:
                    raise Failure(
                        f"{lost}\nThat is {restarts} losses in a row. Memory may be short, or a "
                        "collective may hang, which `analepsis doctor` tests."
                    ) from lost
                warn(f"A learner was lost. Going on after step {run.saved_step}.")
        before, placement = placement, place_run_again(spec.config, first)
        if placement != before:
            say(f"{placement}, on the cluster as it is now.")
