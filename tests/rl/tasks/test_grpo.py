import copy
from dataclasses import replace
from itertools import count
from statistics import fmean

import pytest
import torch
from safetensors.torch import load_file

import analepsis as api
from basics.errors import Failure
from planners.models.manifest import Manifest
from rl.credit import with_credit
from rl.rewards.functions import Reward
from rl.rewards.passed import by_name
from rl.rollout.group import Group
from rl.runs.folder import Run
from rl.runs.launch import launch
from rl.runs.options import LaunchOptions
from rl.trainer.learner import Learner
from rl.trainer.logger import read_lines
from rl.trainer.optimizer import MOMENTS
from rl.transport import Coupling
from stories.story import Event, Story
from tests.rl.stages import batch_of, loss_of, make_task, rolled_out, trainer_of

GRPO = {"objective": "grpo", "eta": 0, "reveal": 0}


def toy_story(verb, manner):
    events = [Event(verb="opened"), Event(verb=verb)]
    return Story(
        sentences=["She opened.", f"She {verb} {manner}."], events=events, order=["before"]
    )


@pytest.fixture(scope="module")
def taught(new_model):
    """It plans "ran" or "walked", and words it with "home" or "back", all equally often."""
    model = new_model("tiny-causal")
    optimizer = torch.optim.AdamW(model.parameters(), 3e-3, fused=True)
    task = make_task(model, [toy_story("ran", "home")], objective="supervised", eta=0)
    told = [toy_story(verb, manner) for verb in ("ran", "walked") for manner in ("home", "back")]
    for _ in range(120):
        optimizer.zero_grad()
        batch = batch_of(task, [Group(task._draft(story)) for story in told])
        loss_of(task, batch)[0].backward()
        optimizer.step()
    return model


def learn(model, word, sign=1, kl=0.0):
    """The share of stories that use the word after a little RL, and the final KL."""

    def wording(completions, **_):
        return [sign * (word in text) for text in completions]

    settings = by_name({"rewards": [wording]}) | {"kl": kl, "samples": 16, "temperature": 1}
    settings |= {"learning_rate": 6e-4, "steps": 16, "anchor": 0}
    task = make_task(copy.deepcopy(model), [toy_story("ran", "home")], GRPO, settings)
    trainer = trainer_of(task, Learner)
    last = [trainer.step(step, last=16) for step in range(1, 17)][-4:]
    return fmean(abs(m["reward/wording"]) for m in last), fmean(m["policy/kl"] for m in last)


@pytest.mark.parametrize("word", ["home", "walked"], ids=["the writer's word", "the planner's"])
def test_opposite_rewards_on_wording_move_the_model_in_opposite_directions(taught, word):
    assert learn(taught, word, sign=1)[0] > 0.75 > 0.25 > learn(taught, word, sign=-1)[0]


def test_a_larger_kl_keeps_the_model_nearer_to_its_start(taught):
    (free_share, free), (held_share, held) = learn(taught, "home"), learn(taught, "home", kl=5)
    assert held < free / 3 and held_share < free_share


@pytest.mark.parametrize(
    ("credit", "events"), [("ot", [0.25, 0.75]), ("sentence", [0, 1]), ("story", [0.5, 0.5])]
)
def test_a_sentences_reward_reaches_the_events_by_the_chosen_rule(tiny, stories, credit, events):
    task = make_task(
        tiny,
        [stories[0].beginning(3)],
        GRPO,
        rewards=["length", "likelihood"],
        reward=credit,
        gamma=0,
    )
    mask = torch.tensor([[False, True, True]] * 2)
    plan = torch.tensor([[0, 0, 0], [0, 3 / 8, 1 / 8], [0, 1 / 8, 3 / 8]]).expand(2, 3, 3)
    told, planned = torch.tensor([[0.0, 0, 2], [0, 0, 0]]), torch.tensor([[0.0, 20, 0], [0, 0, 0]])
    whole = torch.tensor([200.0, 0])
    rewards = {"length": Reward(told, whole), "likelihood": Reward(planned, 0 * whole)}
    group = replace(rolled_out(task)[0], rewards=rewards, coupling=Coupling(plan, plan, mask))
    advantages = with_credit([group], task.config)[0].advantages
    better, worse = torch.stack([advantages["sketch"], advantages["story"]], dim=1)
    assert better[:, 1:].tolist() == [[110 + events[0], 100 + events[1]], [100, 101]]
    assert worse.equal(-better)


@pytest.mark.parametrize("backbone", ["tiny", "tiny_causal"])
def test_a_fresh_group_has_ratio_one_and_no_divergence(request, stories, backbone):
    ragged = [stories[0].beginning(3), stories[1].beginning(2)]
    rewards = ["diversity", "length", "likelihood", "order", "faithful", "critic"]
    task = make_task(
        request.getfixturevalue(backbone), ragged, GRPO, rewards=rewards, story_temperature=1.3
    )
    _, metrics = loss_of(task, batch_of(task, rolled_out(task)))
    assert metrics["policy/ratio_error"] < 1e-4 and metrics["policy/kl"] < 1e-8
    assert metrics["policy/advantage_size"] > 0


@pytest.fixture(scope="module")
def small(tmp_path_factory, stories):
    path = tmp_path_factory.mktemp("few") / "stories.jsonl"
    path.write_text("".join(s.beginning(2).model_dump_json() + "\n" for s in stories[:30]))
    settings = {"data": path, "model": "tiny-causal", "lora.rank": 2, "learning_rate": 0.02}
    settings |= {"ray": False, "steps": 3, "warmup": 1, "batch_size": 2, "valid_size": 2}
    return settings | {"objective": "grpo", "samples": 2, "rewards": ["length", "critic"]}


def test_a_run_resumes_exactly_and_shows_its_rewards(analepsis, small, tmp_path):
    whole = Run(launch(LaunchOptions("bpot", small, out=tmp_path / "whole")))
    launch(LaunchOptions("bpot", small, out=tmp_path / "broken", until=2))
    broken = Run(launch(LaunchOptions("bpot", out=tmp_path / "broken", resume=True)))
    for part in ("weights", "reference"):
        ends = [
            load_file(r.checkpoints.last().folder / f"{part}.safetensors") for r in (whole, broken)
        ]
        torch.testing.assert_close(*ends, atol=0, rtol=0)

    warming, first, last = read_lines(whole.metrics)
    assert "reward/mean" not in warming and first["policy/kl"] < 1e-8 < last["policy/kl"]
    assert last["reward/mean"] == pytest.approx(last["reward/length"] + last["reward/critic"])
    assert "valid/reward/length" in first.keys() & last.keys()
    assert last["rollout/event_words"] > 0 and 0 < last["rollout/distinct_verbs"] <= 1
    rollouts = read_lines(whole.folder / "rollouts.jsonl")
    assert [line["step"] for line in rollouts] == [2, 2, 3, 3]
    assert rollouts == read_lines(broken.folder / "rollouts.jsonl")
    worse, better = sorted(rollouts[:2], key=lambda line: line["reward"])
    assert better["advantage"] == -worse["advantage"] > 0 and better["text"] and better["events"]

    assert analepsis("report", whole.folder, "--out", tmp_path / "page.html").status == 0
    page = (tmp_path / "page.html").read_text()
    assert page.count("Best: reward") == 2 and "policy/entropy" in page


@pytest.mark.parametrize("zero", [0, pytest.param(3, marks=pytest.mark.slow)])
def test_the_optimiser_begins_again_after_the_warmup(small, tmp_path, zero):
    run = Run(api.train(out=tmp_path, **small | {"warmup": 2, "rewards": ["length"], "zero": zero}))
    assert [line["learning_rate"] for line in read_lines(run.metrics)] == pytest.approx(
        [0.02, 0.004, 0.02]
    )
    # After AdamW's first update, both moments hold that one gradient.
    folder = run.checkpoints.last().folder
    first, second = (load_file(folder / f"{part}.safetensors") for part in MOMENTS)
    for name, moment in first.items():
        torch.testing.assert_close(
            (moment / 0.1).square(), second[name] / 0.001, atol=1e-12, rtol=1e-3
        )


def test_the_warmed_up_model_is_kept_if_rl_does_not_beat_it(small, tmp_path, capsys):
    calls = count()

    def falling(batch):
        return [-next(calls)] * len(batch)

    run = Run(api.train(out=tmp_path, **small | {"rewards": [falling]}))
    assert Manifest.read(run.model).metrics["step"] == small["warmup"]
    told = capsys.readouterr().err
    assert "validation reward has fallen" in told and "model is that of step 1," in told


def test_a_reward_that_fails_later_names_itself_and_the_run_saves_first(small, tmp_path):
    calls = []

    def fickle(batch):
        calls.append(len(batch.stories))
        return [{0: 0, 1: 0, 2: 0}[len(calls) - 1]] * len(batch)  # A trial, a validation, a step.

    with pytest.raises(
        Failure, match=r"(?s)Step 3: The reward fickle failed. KeyError: 3.*after step 2"
    ):
        api.train(out=tmp_path / "run", **small | {"rewards": [fickle]})
    calls.clear()
    api.train(out=tmp_path / "run", resume=True, rewards=[fickle])
    assert [line["step"] for line in read_lines(tmp_path / "run" / "metrics.jsonl")] == [1, 2, 3]


@pytest.mark.parametrize(
    "own", [{"plan": "none", "staleness": 1}, {"model": "tiny", "lora.rank": 0, "zero": 3}], ids=str
)
@pytest.mark.slow
def test_other_models_and_engines_learn(small, tmp_path, own):
    run = Run(api.train(out=tmp_path, **small | own | {"steps": 4}))
    assert read_lines(run.metrics)[-1]["policy/kl"] > 0


@pytest.mark.slow
def test_graphplans_writer_learns_too(small, tmp_path):
    run = Run(api.graphplan(out=tmp_path, **small | {"rewards": None, "planner.epochs": 1}))
    last = read_lines(run.metrics)[-1]
    assert last["policy/kl"] > 0 and "reward/critic" in last and "reward/order" not in last
    assert len(api.load(run.model).write("A cake", length=2, seed=0).sentences) == 2
