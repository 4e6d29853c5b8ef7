"""What a sweep refuses, and how it ranks."""

import pytest
import yaml

from rl.config import Config
from rl.trainer.validation import Validation
from tune.search_space import DEFAULT, FOR_GRPO, first_point
from tune.training_trials import score_of, with_ranking_rewards


@pytest.mark.parametrize(
    ("space", "arguments", "words"),
    [
        (None, ["objective=weighted"], ["lambda can have no effect", "objective=weighted"]),
        (None, ["--only", "beta", "reward=sentence"], ["beta can have no effect"]),
        (None, ["extra_rewards=[{name: graph, weight: 0}]"], ["lambda", "weight is 0"]),
        (None, ["--only", "bta"], ["Did you mean 'beta'"]),
        (None, ["extra_rewards=[math:sqrt]", "--dry-run"], ["reward math:sqrt failed"]),
        (None, ["trials=0"], ["trials", "greater than or equal to 1"]),
        (None, ["--resume"], ["no sweep to resume"]),
        (None, ["model=./nowhere"], ["no such folder"]),
        ("gamma: [0, 1]", ["objective=supervised"], ["gamma can have no effect"]),
        ("ot_step: [0.1, 1]", ["solver=emd"], ["solver=emd"]),
        ("zero: [0, 2]", [], ["zero can have no effect"]),
        ("steps: [5, 9]", [], ["equal length"]),
        ("planner.beam: [5, 9]", [], ["one graph"]),
        ("gama: [0, 1]", [], ["Did you mean 'gamma'"]),
        ("gamma: {low: 0, high: 2}", [], ["gamma", "less than or equal to 1"]),
        ("gamma: {low: 1, high: 0}", [], ["gamma", "low must be below high"]),
        ("gamma: 0.5", [], ["gamma takes two or more choices"]),
        ("reward: [ot, story]\nsolver: {low: 0, high: 1}", [], ["solver"]),
        ("", [], ["names no key"]),
        ("1: [a, b]", [], ["Unknown key '1'"]),
        (None, ["planner_model=3"], ["3"]),
        (None, ["ray=false", "device=cuda"], ["no GPU"]),
    ],
    ids=lambda value: value[-1] if value and isinstance(value, list) else "",
)
def test_a_mistake_is_refused_and_leaves_nothing(analepsis, tmp_path, space, arguments, words):
    if space is not None:
        (tmp_path / "space.yaml").write_text(space)
        arguments = [*arguments, "--space", tmp_path / "space.yaml"]
    result = analepsis("tune", "--recipe", "smoke", "--out", tmp_path / "sweep", *arguments)
    assert result.refused(*words), result
    assert not (tmp_path / "sweep").exists()


def test_a_key_is_kept_if_another_swept_key_can_give_it_an_effect(analepsis, tmp_path):
    space = "objective: [supervised, policy_gradient]\nsamples: {low: 2, high: 8}\n"
    space += "learning_rate: {low: 1e-5, high: 1e-3, log: true}\ngamma: {low: 0, high: 1}"
    space += "\nextra_rewards: [order, 'mine:brevity']"
    (tmp_path / "space.yaml").write_text(space, "utf-16")
    asked = ["--recipe", "smoke", "--space", tmp_path / "space.yaml", "ray=false"]
    result = analepsis("tune", *asked, "--dry-run")
    assert "For one trial: Learners: 1" in result.err
    read = yaml.safe_load(result.out)["space"]
    assert read["learning_rate"] == {"low": 1e-5, "high": 1e-3, "log": True}
    assert read["extra_rewards"] == ["order", "mine:brevity"]
    assert (type(read["samples"]["low"]), type(read["gamma"]["low"])) == (int, float)


def test_the_first_trial_is_the_authors():
    authors = {"beta": 0.7, "eta": 2.5, "lambda": 0.5}
    assert first_point(DEFAULT, Config(eta=2.5)) == authors
    assert first_point(FOR_GRPO, Config(eta=0)) == authors | {"eta": 0, "kl": 0.02}


def test_trials_rank_as_checkpoints_do():
    merits = [
        Validation.of([(loss, 1)], [True] * used + [False] * (1000 - used)).merit
        for loss in (1, 1.001, 699)
        for used in (0, 500, 501, 799, 800, 1000)
    ]
    assert sorted(merits, key=score_of) == sorted(merits)


def test_every_trial_of_grpo_gets_the_critic_and_keeps_its_own_weight_for_it():
    assert with_ranking_rewards({"rewards": "length"})["extra_rewards"] == [
        {"name": "critic", "weight": 0}
    ]
    assert with_ranking_rewards({"rewards": "critic,length"}) == {"rewards": "critic,length"}
