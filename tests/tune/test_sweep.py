"""Real sweeps: Ray Tune, Optuna and ASHA over training runs."""

import csv
import time

import pytest
import yaml

import analepsis as api
from cluster.connection import connect
from rl.runs.folder import Run
from rl.trainer.logger import read_lines
from tune.state import SweepState, trial_folder

pytestmark = pytest.mark.slow

TINY = ["--recipe", "smoke", "batch_size=2", "valid_size=2"]
GRAPH = ["planner.epochs=1", "planner.lda_iterations=5", "planner.width=16"]
REWARD = """
import os, pathlib

def fails_once(batch):
    with pathlib.Path(__file__).with_suffix(".calls").open("a") as calls:
        calls.write("x")
        is_first_trial = calls.tell() == 2  # The sweep itself makes the first call, as a check.
    if is_first_trial:
        os._exit(1)
    return [0] * len(batch)
"""


@pytest.fixture(scope="module")
def private_ray(tmp_path_factory):
    with connect(tmp_path_factory.mktemp("ray") / "log"):
        import ray

        yield ray


def assert_nothing_is_held(ray):
    def held():
        actors = ray._private.state.actors().values()
        groups = ray.util.placement_group_table().values()
        living = {a["ActorClassName"] for a in actors if a["State"] != "DEAD"}
        # Ray keeps one of these for the whole cluster, from its first use of Train on.
        living.discard("_AutoscalingCoordinatorActor")
        return [*living, *(g["name"] for g in groups if g["state"] != "REMOVED")]

    deadline = time.monotonic() + 30
    while held() and time.monotonic() < deadline:
        time.sleep(0.5)
    assert held() == []


def test_a_sweep_of_runs_and_then_of_lambda_alone(analepsis, private_ray, tmp_path):
    out = tmp_path / "sweep"
    result = analepsis("tune", "--out", out, *TINY, *GRAPH, "steps=4", "warmup=4", "trials=8")
    assert result.status == 0 and result.out.endswith(f"{out}/best.yaml\n"), result
    assert_nothing_is_held(private_ray)
    state = SweepState.read(out)
    assert state.trials[0].values == {"beta": 0.7, "eta": 2.5, "lambda": 0.5}
    assert {trial.status for trial in state.trials} == {"finished", "stopped"}
    for number, trial in enumerate(state.trials):
        run = Run(trial_folder(out, number))
        lines, config = read_lines(run.metrics), run.config()
        assert len(lines) == trial.results[-1].step and "reward/graph" in lines[0]
        assert (config.init, config.data) == (str(out / "warm/model"), str(out / "data"))
        assert [config.beta, config.eta, config.decay] == list(trial.values.values())
    rows = list(csv.DictReader((out / "trials.csv").open()))
    assert len(rows) == 8 and int(rows[0]["trial"]) == state.ranking[0]
    assert (out / "plots.png").read_bytes().startswith(b"\x89PNG")

    best = yaml.safe_load((out / "best.yaml").read_text())
    assert not {"steps", "warmup", "init"} & best.keys()
    run = api.train(recipe=out / "best.yaml", out=tmp_path / "best", steps=2, ray=False)
    assert Run(run).config().beta == state.trials[state.ranking[0]].values["beta"]
    assert analepsis("tune", "--out", out, "--resume", "seed=4").refused("seed was not set")

    alone, graph = tmp_path / "alone", out / "graph"
    assert analepsis("tune", "--out", alone, "--planner", graph, "trials=3").status == 0
    assert analepsis("tune", "--out", alone, "--resume", "trials=5").status == 0
    tried = SweepState.read(alone).trials
    assert len({trial.values["lambda"] for trial in tried}) == 5
    assert len({trial.results[0].score for trial in tried}) > 1
    api.graphplan(out=graph, resume=True, recipe=alone / "best.yaml")
    assert {"lambda": api.load(graph).decay} == yaml.safe_load((alone / "best.yaml").read_text())


def test_a_sweep_outlives_a_trial_and_tries_it_again(analepsis, private_ray, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "flaky.py").write_text(REWARD)
    settings = [*TINY, "steps=2", "warmup=1", "trials=2", "at_once=1", "--only", "beta"]
    result = analepsis("tune", "--out", "sweep", *settings, "extra_rewards=flaky:fails_once")
    assert result.status == 0 and "Trial 0 failed" in result.err, result
    first, second = SweepState.read(tmp_path / "sweep").trials
    assert (first.status, second.status) == ("failed", "finished")
    assert analepsis("tune", "--out", "sweep", "--resume").status == 0
    again, kept = SweepState.read(tmp_path / "sweep").trials
    assert again.status == "finished" and again.values == first.values and kept == second
    assert_nothing_is_held(private_ray)


def test_trials_with_workers_of_their_own_leave_nothing(analepsis, private_ray, tmp_path):
    settings = [*TINY, "steps=1", "warmup=0", "trials=2", "actors=1", "--only", "eta"]
    assert analepsis("tune", "--out", tmp_path, *settings).status == 0
    assert read_lines(trial_folder(tmp_path, 1) / "metrics.jsonl")[0]["rollout/actors"] == 1
    assert_nothing_is_held(private_ray)


def test_a_sweep_of_grpo_ranks_by_the_critic_whatever_the_rewards(analepsis, private_ray, tmp_path):
    settings = "objective=grpo", "rewards=length", "samples=2", "steps=1", "warmup=0.5", "trials=2"
    result = analepsis("tune", "--out", tmp_path / "sweep", *TINY, *settings, "--only", "kl")
    assert result.status == 0, result
    trials = SweepState.read(tmp_path / "sweep").trials
    assert len({trial.values["kl"] for trial in trials}) == 2
    for last in (trial.results[-1] for trial in trials):
        lead = last.score - last.metrics["valid/reward/critic"]
        assert lead == pytest.approx(round(lead, -2))
    assert yaml.safe_load((tmp_path / "sweep/best.yaml").read_text())["warmup"] == 0.5


def test_a_sweep_of_the_papers_parameters_on_planned_outlines(
    analepsis, private_ray, chat_folder, graph_run, tmp_path
):
    rows = (f'{{"title": "Day {n}", "words": 20}}\n' for n in range(20))
    (titles := tmp_path / "titles.jsonl").write_text("".join(rows))
    out, small = tmp_path / "sweep", ["batch_size=1", "samples=2", "max_tokens=8", "valid_size=1"]
    given = "tune", "--data", titles, "--out", out, f"model={chat_folder}", "rewards=[outline]"
    assert analepsis(*given, "--only", "lambda").refused("graph=MODEL", "titles alone")
    result = analepsis(*given, *small, f"graph={graph_run}", "steps=2", "trials=2")
    assert result.status == 0, result
    state = SweepState.read(out)
    assert list(state.space) == ["beta", "eta", "lambda"]
    assert "finished" in [trial.status for trial in state.trials]
    for trial in state.trials:
        assert not trial.error
        assert trial.results[0].metrics.keys() == {"valid/reward/outline", "valid/reward/sense"}
    assert "reward/transport" in read_lines(Run(trial_folder(out, 1)).metrics)[0]
    best = Run(api.train(recipe=out / "best.yaml", out=tmp_path / "best", steps=1, ray=False))
    assert best.config().beta == state.trials[state.ranking[0]].values["beta"]
