"""Real Ray Train workers, DeepSpeed and rollout actors, on one private Ray."""

import os
import sys
from unittest.mock import patch

import psutil
import pytest
import torch
from safetensors.torch import load_file

from analepsis import load
from cluster.connection import connect
from cluster.placement import Role
from planners.models.manifest import Manifest
from rl.config import configure
from rl.rollout.group import Job
from rl.rollout.worker import RolloutWorker
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from rl.tasks.initial_model import initial_model
from rl.trainer import trainer as loop
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.deepspeed_learner import DeepSpeedLearner
from rl.trainer.optimizer import trainable
from tests.rl import stages
from tests.rl.stages import (
    batch_of,
    loss_of,
    make_task,
    rolled_out,
    step_with_gradients,
    trainer_of,
)

MANIFEST = Manifest(kind="bpot", input="opening", length=5)
SETTINGS = {"model": "tiny", "batch_size": 3, "samples": 2, "eta": 2.5, "dropout": False, "clip": 0}
SETTINGS |= {"learning_rate": 1e-3}
CASES = {
    "supervised": {"objective": "supervised"},
    "weighted": {"objective": "weighted", "reward": "story"},
    "policy_gradient": {"objective": "policy_gradient"},
    "grpo": {"objective": "grpo", "rewards": ["length", "diversity", "likelihood"]},
}
CAUSAL = {"model": "tiny-causal"}
CASES |= {
    f"{name}-causal-{rank}": own | CAUSAL | {"lora.rank": rank}
    for name, own in CASES.items()
    for rank in (0, 2)
}

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def private_ray(tmp_path_factory):
    with connect(tmp_path_factory.mktemp("ray") / "log"):
        import ray

        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        ray.cloudpickle.register_pickle_by_value(stages)
        yield ray


def new_task(case, stories, **settings):
    model = initial_model(configure(SETTINGS, CASES[case]), MANIFEST)
    return make_task(model, stories, SETTINGS, CASES[case], **settings)


def save_gradients(stories, folder):
    for case in CASES:
        trainer = trainer_of(new_task(case, stories), DeepSpeedLearner)
        torch.save(step_with_gradients(trainer)[1], folder / f"{case}-{trainer.learners.rank}.pt")


def test_two_learners_with_unequal_shares_compute_plain_torchs_gradients(
    private_ray, stories, tmp_path
):
    from cluster.training import run_workers

    ragged = [stories[0], stories[1].beginning(2), stories[2].beginning(4)]
    run_workers(lambda: save_gradients(ragged, tmp_path), Role(2, 0, 1), tmp_path)
    for case in CASES:
        task = new_task(case, ragged)
        loss_of(task, batch_of(task, rolled_out(task)))[0].backward()
        expected = {name: p.grad for name, p in trainable(task.model).items()}
        for rank in (0, 1):
            found = torch.load(tmp_path / f"{case}-{rank}.pt")
            torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-4)


class Reporter(RolloutWorker):
    """For each item, it tells which weights and which process it had."""

    def __init__(self, device):
        super().__init__(torch.nn.Sequential(torch.nn.Linear(1, 1)), configure(), device, "fp32")

    def start(self, job):
        held = self.versions["policy"], self.model[0].bias.item(), os.getpid()
        return [(item, *held) for item in job.items].copy


def publish(actors, version):
    actors.update_weights("policy", version, {"0.bias": torch.tensor([version / 2])})


def test_actors_use_the_published_weights_even_after_a_restart(private_ray):
    from rl.rollout.actors import RayWorkers

    actors = RayWorkers.start(Reporter, Role(2, 0, 1))
    private_ray.get(list(actors.down.values()))
    publish(actors, 1)
    early = actors.submit(Job("sample", "abc"))
    publish(actors, 2)
    results = early()
    assert [result[:3] for result in results] == [(item, 1, 0.5) for item in "abc"]
    assert len({result[3] for result in results}) == 2

    pids = [results[0][3], results[-1][3]]
    psutil.Process(pids[0]).kill()
    assert actors.submit(Job("sample", "d"))() == [("d", 2, 1.0, pids[1])]
    private_ray.get(list(actors.down.values()))
    [result] = actors.submit(Job("sample", "e"))()
    assert result[:3] == ("e", 2, 1.0) and result[3] not in pids


def test_all_actors_may_be_lost_at_once(private_ray, monkeypatch):
    from rl.rollout import actors as module

    monkeypatch.setattr(module, "MAX_DEATHS", 1)
    actors = module.RayWorkers.start(Reporter, Role(2, 0, 1))
    private_ray.get([handle.is_up.remote() for handle in actors.handles])
    publish(actors, 2)
    killed = {pid for *_, pid in actors.submit(Job("sample", "ab"))()}
    for pid in killed:
        psutil.Process(pid).kill()
    after = actors.submit(Job("sample", "ab"))()
    assert [result[:3] for result in after] == [("a", 2, 1), ("b", 2, 1)]
    assert len(killed) == 2 and {pid for *_, pid in after}.isdisjoint({*killed, os.getpid()})


def test_mapping_keeps_the_order(private_ray):
    from cluster.mapping import map_on_cluster

    assert list(map_on_cluster(sorted, [[n, 0] for n in range(12)])) == [[0, n] for n in range(12)]


def test_a_lost_actors_work_is_done_elsewhere_and_old_weights_are_let_go(private_ray, monkeypatch):
    from rl.rollout import actors as module

    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0)
    actors = module.RayWorkers.start(Reporter, Role(1, 0, 1, cpus=999))  # It never finds room.
    worker = private_ray._private.worker.global_worker.core_worker
    held = []
    for version in range(6):
        publish(actors, version)
        assert actors.submit(Job("sample", "a"))() == [("a", version, version / 2, os.getpid())]
        held.append(len(worker.get_all_reference_counts()))
    assert len(set(held)) == 1 and actors.metrics() == {"rollout/actors": 0}


def learn_and_save(zero, precision, stories, start, folder, poisoned=False):
    task = new_task("supervised", stories, zero=zero, precision=precision, clip=1)
    trainer = trainer_of(
        task, DeepSpeedLearner, start=start and Checkpoint(start, 1, 0, sizes={"a": 0})
    )
    loss, factor = loop.loss, torch.nan if poisoned and trainer.learners.rank == 1 else 1
    with patch.object(loop, "loss", lambda *a: (factor * (found := loss(*a))[0], found[1])):
        trainer.step(1, last=1)
    folder.mkdir(exist_ok=True)
    snapshot = trainer.learner.snapshot()
    if trainer.learners.is_leader:
        snapshot.write(folder)


def state(folder):
    return {file.name: load_file(file) for file in folder.glob("*.safetensors")}


def test_any_zero_stage_and_number_of_learners_loads_any_checkpoint(private_ray, stories, tmp_path):
    from cluster.training import run_workers

    few, stages = stories[:3], range(4)
    for precision in ("fp32", "bf16"):
        learn_and_save(0, precision, few, None, tmp_path / precision)
    learn_and_save(0, "fp32", few, tmp_path / "fp32", tmp_path / "expected")

    def work():
        for zero in stages:
            learn_and_save(zero, "fp32", few, tmp_path / "fp32", tmp_path / f"learned{zero}")
            for precision in ("fp32", "bf16"):
                skipped = tmp_path / f"skipped{zero}{precision}"
                learn_and_save(zero, precision, few, tmp_path / precision, skipped, poisoned=True)

    # Three, since few tensors divide evenly among them.
    run_workers(work, Role(3, 0, 1), tmp_path)
    for zero in stages:
        # Adam magnifies the rounding of a gradient that is nearly 0, such as a key bias's.
        learned, expected = state(tmp_path / f"learned{zero}"), state(tmp_path / "expected")
        for part, atol in {"weights": 1e-4, "exp_avg": 1e-7, "exp_avg_sq": 1e-9}.items():
            name = f"{part}.safetensors"
            torch.testing.assert_close(learned[name], expected[name], atol=atol, rtol=1e-3)
        for precision in ("fp32", "bf16"):
            skipped, before = (
                state(tmp_path / n) for n in (f"skipped{zero}{precision}", precision)
            )
            torch.testing.assert_close(skipped, before, atol=0, rtol=0)


@pytest.mark.parametrize(
    "own",
    [
        {"zero": 2},  # The test above has every stage save and load.
        CAUSAL | {"lora.rank": 2, "zero": 3},
        CAUSAL | {"lora.rank": 2, "actors": 1, "objective": "grpo", "rewards": ["diversity"]},
    ],
    ids=str,
)
def test_two_learners_train_resume_and_export(private_ray, tmp_path, own):
    settings = {"steps": 4, "warmup": 1, "batch_size": 2, "valid_size": 2}
    settings |= {"learners": 2, "actors": 0, "validate_every": 2} | own
    whole = launch(LaunchOptions("bpot", settings, out=tmp_path / "whole", recipe="smoke"))
    launch(LaunchOptions("bpot", settings, out=tmp_path / "broken", recipe="smoke", until=2))
    broken = launch(LaunchOptions("bpot", out=tmp_path / "broken", resume=True))
    ends = [state(Run(run).checkpoints.last().folder) for run in (whole, broken)]
    torch.testing.assert_close(*ends, atol=0, rtol=0)
    assert load(broken).write("Ann ran.", seed=1) == load(whole).write("Ann ran.", seed=1)
