"""A step's stages run one by one, with no engine, for tests to look between them."""

import copy
from functools import partial
from unittest.mock import Mock

import torch

from rl.config import configure
from rl.rewards.functions import reward_functions
from rl.rollout.engine import LocalRolloutEngine
from rl.tasks.bpot.task import BpotTask
from rl.tasks.epochs import Epochs
from rl.tasks.grpo.task import GrpoTask
from rl.tasks.registry import task_class
from rl.trainer.dropout import dropout
from rl.trainer.learner_group import LearnerGroup
from rl.trainer.optimizer import trainable
from rl.trainer.rollout_manager import RolloutManager
from rl.trainer.trainer import Trainer


def make_task(model, stories, *layers, **settings):
    """A task whose batch is all the stories."""
    defaults = {"objective": "policy_gradient", "batch_size": len(stories), "samples": 2}
    defaults |= {"eta": 2.5, "clip": 0}
    config = configure(defaults, *layers, settings)
    epochs = Epochs(stories, seed=0)
    if config.objective == "grpo":
        return GrpoTask(BpotTask(model, config, epochs, stories))
    return task_class("bpot", config)(model, config, epochs, [], reward_functions(config))


def rolled_out(task, step=1):
    examples = task.examples(step)
    if request := task.rollout_request(step, examples):
        with dropout(task.model, enabled=False):
            given = {"rewards": reward_functions(task.config), "reference": None}
            return request.function(
                task.model, 0, request.items, **given if request.rewarded else {}
            )
    return examples


def rewards_of(task, examples):
    with torch.no_grad(), dropout(task.model, enabled=False):
        return task.rewards(examples)


def batch_of(task, examples):
    is_rewarded = task.is_rewarded(1)
    advantages = (
        task.advantages(rewards_of(task, examples), LearnerGroup()) if is_rewarded else None
    )
    return task.train_batch(1, examples, advantages)


def loss_of(task, batch):
    """The loss of a whole batch, and its mean metrics."""
    loss, metrics = task.loss(1, batch, batch.counts())
    return loss, {name: values.float().mean() for name, values in metrics.items()}


def trainer_of(task, engine_class, learners=None, start=None, device="cpu", precision="fp32"):
    """A real trainer that can make steps, and has no run folder."""
    learners = learners or LearnerGroup.current()
    rewards = partial(reward_functions, task.config)
    actors = LocalRolloutEngine(copy.deepcopy(task.model), torch.device("cpu"), precision, rewards)
    engine = engine_class(task.model, task.config, learners, torch.device(device), start)
    rollouts = RolloutManager(task, engine, actors, learners)
    return Trainer(task, engine, rollouts, learners, None, Mock(), task.config)


def step_with_gradients(trainer):
    """The first step's metrics, and the gradients that the optimiser was given."""
    gradients, parameters = {}, trainable(trainer.task.model)
    trainer.engine.optimizer.adamw.register_step_pre_hook(
        lambda *_: gradients.update({name: p.grad.clone() for name, p in parameters.items()})
    )
    metrics = trainer.step(1, last=1)
    return {k: v for k, v in metrics.items() if not k.startswith("time/")}, gradients
