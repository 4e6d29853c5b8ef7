"""Real Ray Train workers, DeepSpeed and rollout actors, on one private Ray."""

import sys
from functools import partial

import psutil
import pytest
import torch
from safetensors.torch import load_file

from analepsis import load
from cluster.connection import connect
from cluster.placement import Role
from planners.models.manifest import Manifest
from rl.config import configure
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.tasks.bpot import BpotTask, starting_model
from rl.tasks.epochs import Epochs
from rl.trainer.checkpoints import Checkpoint
from rl.trainer.engine import DeepSpeedEngine
from rl.trainer.learner_group import Group
from rl.trainer.task import Work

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
    from rl.rollout.ray_engine import RayActors

    def report(model, version, items):
        return [(item, version, model[0].bias.item(), psutil.Process().pid) for item in items]

    build = partial(torch.nn.Sequential, torch.nn.Linear(1, 1))
    actors = RayActors.start(build, Role(2, 0, 1), "fp32")

    def publish(version):
        actors.publish(
            "0", version, {"weight": torch.zeros(1, 1), "bias": torch.tensor([version / 2])}
        )

    private_ray.get(list(actors.down.values()))
    publish(1)
    early = actors.submit(Work(report, "abc", ("0",)))
    publish(2)
    results = early()
    assert [result[:3] for result in results] == [(item, 1, 0.5) for item in "abc"]
    assert len({result[3] for result in results}) == 2

    pids = [results[0][3], results[-1][3]]
    psutil.Process(pids[0]).kill()
    assert actors.submit(Work(report, "d", ("0",)))() == [("d", 2, 1.0, pids[1])]
    private_ray.get(list(actors.down.values()))
    [result] = actors.submit(Work(report, "e", ("0",)))()
    assert result[:3] == ("e", 2, 1.0) and result[3] not in pids


def test_all_actors_may_be_lost_at_once(private_ray, monkeypatch):
    from rl.rollout import ray_engine as module

    monkeypatch.setattr(module, "MOST_LOSSES", 1)
    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0)
    build = partial(torch.nn.Sequential, torch.nn.Linear(1, 1))
    actors = module.RayActors.start(build, Role(3, 0, 1, cpus=999), "fp32")
    actors.down.clear()  # As if they had been up.
    for handle in actors.handles:
        private_ray.kill(handle)
    monkeypatch.setattr(
        actors, "_up", lambda wait: [h for h in actors.handles if h not in actors.down]
    )
    actors.publish("0", 0, {"weight": torch.zeros(1, 1), "bias": torch.zeros(1)})
    assert actors.submit(Work(lambda _, __, items: list(items), "a", ("0",)))() == ["a"]


def test_mapping_keeps_the_order(private_ray):
    from cluster.mapping import map_on_cluster

    assert list(map_on_cluster(sorted, [[n, 0] for n in range(12)])) == [[0, n] for n in range(12)]


def test_a_lost_actors_work_is_done_elsewhere_and_old_weights_are_let_go(private_ray, monkeypatch):
    from rl.rollout import ray_engine as module

    def report(model, version, items):
        return [(version, psutil.Process().pid) for _ in items]

    monkeypatch.setattr(module, "PATIENCE_SECONDS", 0)
    build = partial(torch.nn.Sequential, torch.nn.Linear(1, 1))
    actors = module.RayActors.start(build, Role(1, 0, 1, cpus=999), "fp32")  # It never finds room.
    worker = private_ray._private.worker.global_worker.core_worker
    held = []
    for version in range(6):
        actors.publish("0", version, {"weight": torch.zeros(1, 1), "bias": torch.zeros(1)})
        assert actors.submit(Work(report, "a", ("0",)))() == [(version, psutil.Process().pid)]
        held.append(len(worker.get_all_reference_counts()))
    assert len(set(held)) == 1 and actors.describe() == {"rollout/actors": 0}


def learn_and_save(zero, precision, stories, start, folder, poisoned=False):
    group = Group.current()
    task, batch = first_step("supervised", stories)
    config = task.config.model_copy(update={"zero": zero, "precision": precision, "clip": 1})
    start = start and Checkpoint(start, 1, 0, sizes={"any": 0})
    engine = DeepSpeedEngine(task, config, group, torch.device("cpu"), start)
    if poisoned and group.rank == 1:
        loss = task.loss
        object.__setattr__(task, "loss", lambda *a: (torch.nan * (found := loss(*a))[0], found[1]))
    engine.update(1, group.share(batch), 1e-3)
    folder.mkdir(exist_ok=True)
    engine.save(folder if group.leads else None)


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


@pytest.mark.slow
@pytest.mark.parametrize("zero", range(4))
def test_two_learners_train_resume_and_export(private_ray, tmp_path, zero):
    settings = {"steps": 4, "warmup": 1, "batch_size": 2, "valid_size": 2, "zero": zero}
    settings |= {"learners": 2, "actors": 0, "validate_every": 2}
    whole = launch("bpot", tmp_path / "whole", "smoke", False, False, settings)
    launch("bpot", tmp_path / "broken", "smoke", False, False, settings, until=2)
    broken = launch("bpot", tmp_path / "broken", None, True, False, {})
    ends = [state(Run(run).checkpoints.last().folder) for run in (whole, broken)]
    torch.testing.assert_close(*ends, atol=0, rtol=0)
    assert load(broken).write("Ann ran.", seed=1) == load(whole).write("Ann ran.", seed=1)
