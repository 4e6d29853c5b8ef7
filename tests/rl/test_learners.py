"""Real Ray Train workers, DeepSpeed and rollout actors, on one private Ray."""

import sys
from functools import partial

import psutil
import pytest
import torch

from cluster.connection import connect
from cluster.placement import Role
from planners.manifest import Manifest
from rl.bpot_task import BpotTask, starting_model
from rl.config import configure
from rl.engine import DeepSpeedEngine
from rl.epochs import Epochs
from rl.group import Group
from rl.task import Work

MANIFEST = Manifest(kind="bpot", input="opening", length=5)
SETTINGS = {"model": "tiny", "batch_size": 3, "samples": 2, "eta": 2.5, "dropout": False, "clip": 0}
CASES = {
    "supervised": {"objective": "supervised"},
    "weighted": {"objective": "weighted", "reward": "story"},
    "policy_gradient": {"objective": "policy_gradient"},
}


@pytest.fixture(scope="module")
def private_ray(tmp_path_factory):
    with connect(tmp_path_factory.mktemp("ray") / "log"):
        import ray

        ray.cloudpickle.register_pickle_by_value(sys.modules[__name__])
        yield ray


def first_step(case, stories):
    config = configure(SETTINGS, CASES[case])
    task = BpotTask(starting_model(config, MANIFEST), config, Epochs(stories, seed=0), [])
    batch = task.batch(1)
    if work := task.rollouts(1, batch):
        batch = work.function(task.model, 0, work.items)
    return task, batch


def save_gradients(stories, folder):
    group = Group.current()
    for case in CASES:
        task, batch = first_step(case, stories)
        engine = DeepSpeedEngine(task, task.config, group, torch.device("cpu"))

        def save(*_, model=task.model, path=folder / f"{case}-{group.rank}.pt"):
            torch.save({name: p.grad for name, p in model.named_parameters()}, path)

        engine.engine.optimizer.register_step_pre_hook(save)
        engine.update(1, group.share(batch), 1e-3)


def test_two_learners_with_unequal_shares_compute_plain_torchs_gradients(
    private_ray, stories, tmp_path
):
    from cluster.training import run_workers

    ragged = [stories[0], stories[1].beginning(2), stories[2].beginning(4)]
    run_workers(lambda: save_gradients(ragged, tmp_path), Role(2, 0, 1), tmp_path)
    for case in CASES:
        task, batch = first_step(case, ragged)
        task.loss(1, batch, task.sizes(1, batch))[0].backward()
        expected = {name: p.grad for name, p in task.model.named_parameters()}
        for rank in (0, 1):
            found = torch.load(tmp_path / f"{case}-{rank}.pt")
            torch.testing.assert_close(found, expected, atol=1e-6, rtol=1e-4)


def test_actors_use_the_published_weights_even_after_a_restart(private_ray):
    from rl.actors import RayActors

    def report(model, version, items):
        return [(item, version, model[0].bias.item(), psutil.Process().pid) for item in items]

    build = partial(torch.nn.Sequential, torch.nn.Linear(1, 1))
    actors = RayActors.start(build, Role(2, 0, 1), "fp32")

    def publish(version):
        actors.publish(
            "0", version, {"weight": torch.zeros(1, 1), "bias": torch.tensor([version / 2])}
        )

    publish(1)
    early = actors.submit(Work(report, "abc", ("0",)))
    publish(2)
    results = early()
    assert [result[:3] for result in results] == [(item, 1, 0.5) for item in "abc"]
    assert len({result[3] for result in results}) == 2

    psutil.Process(results[0][3]).kill()
    [result] = actors.submit(Work(report, "d", ("0",)))()
    assert result[:3] == ("d", 2, 1.0) and result[3] != results[0][3]


def test_mapping_keeps_the_order(private_ray):
    from cluster.mapping import map_on_cluster

    assert list(map_on_cluster(sorted, [[n, 0] for n in range(12)])) == [[0, n] for n in range(12)]
