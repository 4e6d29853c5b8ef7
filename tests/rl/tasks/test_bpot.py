import copy
import random
from dataclasses import replace

import pytest
import torch

from planners.scoring import score
from rl.rollout.group import Group
from rl.trainer.diagnostics import mean_rewards
from rl.trainer.learner import Learner
from rl.transport import pad
from stories.story import Event, Story
from tests.drafts import score_stories, sketch_output
from tests.rl.stages import batch_of, loss_of, make_task, rolled_out, trainer_of


def first_loss(task):
    return loss_of(task, batch_of(task, rolled_out(task)))


def gradient_size(network):
    return sum(p.grad.norm().item() for p in network.parameters() if p.grad is not None)


def test_on_bart_base_the_plan_is_not_flat_and_the_ot_loss_reaches_both_models(bart, stories):
    _, metrics = first_loss(make_task(bart, stories[:3], objective="supervised", generated_share=0))
    assert metrics["ot/cost_spread"] > 0.01
    assert metrics["ot/plan_entropy"] < 0.97
    assert metrics["ot/diagonal"] > 0.35  # A flat plan has 0.25 there.
    metrics["loss/ot"].backward()
    assert gradient_size(bart.sketch_model) > 0.1 and gradient_size(bart.story_model) > 0.1
    bart.zero_grad()


@pytest.fixture
def ragged(stories):
    return [stories[0], stories[1].beginning(3), stories[2].beginning(2)]


@pytest.mark.parametrize("objective", ["supervised", "weighted", "policy_gradient"])
def test_every_objective_lowers_both_models_losses(new_model, ragged, objective):
    task = make_task(
        new_model(), ragged, objective=objective, learning_rate=3e-3, steps=12, dropout=False
    )
    trainer = trainer_of(task, Learner)
    first, *_, last = (trainer.step(step, last=12) for step in range(1, 13))
    assert last["loss/story"] < first["loss/story"] - 2
    assert last["loss/sketch"] < first["loss/sketch"] - 2


@pytest.mark.parametrize("reward", ["ot", "sentence", "story"])
def test_weighted_learns_most_from_the_events_that_are_explained_worst(tiny, ragged, reward):
    task = make_task(tiny, ragged, objective="weighted", reward=reward, eta=0)
    groups = rolled_out(task)
    mask, batch = pad([group.mask for group in groups]), batch_of(task, groups)
    weights = pad([group.advantages["sketch"] for group in groups])
    losses = -pad([group.rewards["likelihood"].by_position.nan_to_num() for group in groups])
    row = int(mask.sum(1).argmax())
    compared = (slice(None), 1) if reward == "story" else (row, slice(1, None))
    assert weights[compared].argsort().equal(losses[compared].argsort())
    assert weights[mask].mean() == pytest.approx(1) and weights[compared].std() > 0

    gold = score(tiny.sketch_model, [tiny.format.sketch_output(g.draft) for g in groups])
    loss, metrics = loss_of(task, batch)
    expected = (gold.sums(gold.losses) * weights).sum() / len(gold.losses)
    torch.testing.assert_close(loss - metrics["loss/story"], expected)


def test_the_story_loss_leaves_out_an_opening_but_not_a_first_sentence(new_model, stories):
    story = stories[0].model_copy(update={"prompt": "A cake goes wrong."})
    for kind, first_is_scored in {"opening": False, "prompt": True}.items():
        scores = score_stories(new_model(input=kind), [story])
        assert scores.mask[0].tolist() == [first_is_scored, True, True, True, True]


def test_scores_equal_transformers_own_loss(t5, stories):
    scores = score(t5.sketch_model, [sketch_output(t5, s) for s in stories[:2]])
    for row, output in enumerate(scores.outputs):
        own = t5.sketch_model(torch.tensor([output.source]), labels=torch.tensor([output.tokens]))
        torch.testing.assert_close(scores.losses[scores.cells[0] == row].mean(), own.loss)


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.7])
@pytest.mark.parametrize("backbone", ["tiny", "t5"])
def test_a_fresh_rollout_has_importance_ratio_one(request, stories, backbone, temperature):
    model = request.getfixturevalue(backbone)
    short = [story.beginning(3) for story in stories[:2]]
    task = make_task(model, short, temperature=temperature, reveal=0.3)
    model.train()  # As in a learner, which must switch dropout off by itself.
    _, metrics = first_loss(task)
    model.eval()
    assert metrics["policy/ratio_error"] < 1e-4
    assert metrics["policy/entropy"] > 0.1


def test_a_stale_rollout_does_not(new_model, stories):
    model = new_model()
    task = make_task(model, stories[:2])
    batch = batch_of(task, rolled_out(task))
    with torch.no_grad():
        model.sketch_model.lm_head.weight.mul_(2)
    assert loss_of(task, batch)[1]["policy/ratio_error"] > 0.01


VERBS = [["ran", "walked", "took"], ["found", "lost", "made"]]
"""What the second and the third event may be."""


def toy_story(verbs):
    return Story(
        sentences=[f"She {verb}." for verb in ["opened", *verbs]],
        events=[Event(verb=verb) for verb in ["opened", *verbs]],
        order=["before"] * len(verbs),
    )


BEST = ["ran", "found"]


@pytest.fixture(scope="module")
def toy(new_model):
    """A story model that copies its sketch's verbs, and a sketch model that draws them evenly."""
    model, chance = new_model(), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, fused=True)
    task = make_task(model, [toy_story(BEST)], objective="supervised", eta=0)
    for _ in range(150):
        batch = [Group(task._draft(toy_story([*map(chance.choice, VERBS)]))) for _ in range(16)]
        optimizer.zero_grad()
        loss_of(task, batch_of(task, batch))[0].backward()
        optimizer.step()
    return model


def train_policy(model, reward, sign):
    """Follow the policy gradient alone; measure before and after on the same 64 draws."""
    story = toy_story(BEST)
    task = make_task(
        model, [story], reward=reward, samples=8, anchor=0, eta=0, reveal=0, generated_share=0
    )
    [group] = task.groups(1)

    def draw(seeds):
        return rolled_out(
            task, 1, [replace(group, draft=replace(group.draft, seed=s)) for s in seeds]
        )

    def measure():
        batch = draw(range(-8, 0))
        sketches = [sample.plan for each in batch for sample in each.samples]
        verbs = [[event.verb for event in sketch.events[1:]] for sketch in sketches]
        told = [model.format.story_output(story, sketch) for sketch in sketches]
        return {
            "reward": mean_rewards(batch, task.config)["mean"],
            "story loss": score(model.story_model, told).losses.mean().item(),
            "best": verbs.count(BEST) / len(verbs),
        }

    before = measure()
    optimizer = torch.optim.Adam(model.sketch_model.parameters(), 1e-4, fused=True)
    for step in range(50):
        optimizer.zero_grad()
        (sign * loss_of(task, batch_of(task, draw([2 * step, 2 * step + 1])))[0]).backward()
        optimizer.step()
    return before, measure()


@pytest.mark.parametrize("reward", ["ot", "sentence", "story"])
def test_the_policy_gradient_alone_finds_the_best_sketch(toy, reward):
    before, after = train_policy(copy.deepcopy(toy), reward, sign=1)
    assert after["reward"] > before["reward"] + 0.3
    assert after["story loss"] < before["story loss"] / 2
    assert before["best"] < 0.25 and after["best"] > 0.5


def test_with_its_sign_flipped_the_reward_falls(toy):
    before, after = train_policy(copy.deepcopy(toy), "ot", sign=-1)
    assert after["reward"] < before["reward"] - 0.1
    assert after["best"] == 0
