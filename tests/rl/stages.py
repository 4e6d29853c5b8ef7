"""A step's stages run one by one, with no learner, for tests to look between them."""

import copy
from unittest.mock import Mock

import torch

from rl.config import configure
from rl.credit import with_credit
from rl.rollout.group import Job
from rl.rollout.worker import RolloutWorker
from rl.tasks.objectives import check_objective
from rl.tasks.stories import StoryTask
from rl.trainer.epochs import Epochs
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.loss import loss
from rl.trainer.optimizer import trainable
from rl.trainer.rollout_manager import RolloutManager
from rl.trainer.trainer import Trainer
from rl.trainer.trajectory import count_tokens


def make_task(model, rows, *layers, **settings):
    """A task whose batch is all the rows."""
    defaults = {"objective": "policy_gradient", "batch_size": len(rows), "samples": 2}
    defaults |= {"eta": 2.5, "clip": 0, "micro_batch_tokens": None}
    config = configure(defaults, *layers, settings)
    checked = check_objective(config, [model.format.prompt_for(rows[0])])
    config = checked.model_copy(update={"micro_batch_tokens": config.micro_batch_tokens})
    return StoryTask(model, config, Epochs(rows, seed=0), rows)


def worker_of(task, precision="fp32"):
    return RolloutWorker(copy.deepcopy(task.model), task.config, torch.device("cpu"), precision)


def rolled_out(task, step=1, groups=None):
    """The step's groups with their samples, rewards and credit."""
    job = Job("sample", groups or task.groups(step), task.config.is_rewarded(step), learned=True)
    return with_credit(worker_of(task).submit(job)(), task.config)


def batch_of(task, groups):
    return [task.trajectories(1, group) for group in groups]


def loss_of(task, examples):
    """The loss of a whole batch, and its mean metrics."""
    value, metrics = loss(
        task.model, task.config, task.config.eta, examples, count_tokens(examples)
    )
    return value, {name: values.float().mean() for name, values in metrics.items()}


def trainer_of(task, kind, learners=None, start=None, device="cpu", precision="fp32"):
    """A real trainer that can make steps, and has no run folder."""
    learners = learners or LearnerGroup.current()
    worker = worker_of(task, precision) if learners.is_leader else None
    learner = kind(task.model, task.config, learners, torch.device(device), start)
    rollouts = RolloutManager(task, learner, worker)
    return Trainer(task, learner, rollouts, learners, None, Mock(), task.config)


def step_with_gradients(trainer):
    """The first step's metrics, and the gradients that the optimiser was given."""
    gradients, parameters = {}, trainable(trainer.task.model)
    trainer.learner.optimizer.adamw.register_step_pre_hook(
        lambda *_: gradients.update({name: p.grad.clone() for name, p in parameters.items()})
    )
    metrics = trainer.step(1, last=1)
    return {k: v for k, v in metrics.items() if not k.startswith("time/")}, gradients
