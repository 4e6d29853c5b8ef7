import copy
import random
from dataclasses import replace

import pytest
import torch

from rl.config import configure
from rl.tasks.bpot import BpotTask
from rl.tasks.bpot_loss import Objective
from rl.tasks.bpot_rollouts import Example, roll_out
from rl.tasks.epochs import Epochs
from stories.story import Event, Sketch, Story


def rolled_out(model, stories, **settings):
    """An objective, and a batch of the stories with fresh rollouts."""
    config = configure({"batch_size": len(stories), "samples": 2, "eta": 2.5}, settings)
    task = BpotTask(model, config, Epochs(stories, seed=0), [])
    batch = task.batch(1)
    if work := task.rollouts(1, batch):
        batch = work.function(model.eval(), 0, work.items)
    return Objective(model, config), batch


def run(objective, batch, part=Objective.__call__):
    """The loss of a whole batch, and its mean metrics."""
    loss, metrics = part(objective, batch, objective.sizes(batch))
    return loss, {name: values.float().mean() for name, values in metrics.items()}


def policy_gradient(objective, batch):
    return run(objective, batch, Objective.policy_gradient)


def gradient_size(network):
    return sum(p.grad.norm().item() for p in network.parameters() if p.grad is not None)


def test_on_bart_base_the_plan_is_not_flat_and_the_ot_loss_reaches_both_models(bart, stories):
    objective, batch = rolled_out(bart, stories[:3], objective="supervised", generated_share=0)
    _, metrics = run(objective, batch)
    assert metrics["ot/cost_spread"] > 0.01
    assert metrics["ot/plan_entropy"] < 0.97
    assert metrics["ot/diagonal"] > 0.35  # A flat plan has 0.25 there.
    metrics["loss/ot"].backward()
    assert gradient_size(bart.sketch_model) > 0.1 and gradient_size(bart.story_model) > 0.1
    bart.zero_grad()


@pytest.mark.parametrize("reward", ["ot", "sentence", "story"])
@pytest.mark.parametrize("name", ["supervised", "weighted", "policy_gradient"])
def test_every_objective_and_reward_teaches_both_models(new_model, stories, name, reward):
    ragged = [stories[0], stories[1].beginning(3), stories[2].beginning(2)]
    model = new_model()
    objective, batch = rolled_out(model, ragged, objective=name, reward=reward, eta=0)
    loss, metrics = run(objective, batch)
    loss.backward()
    assert all(value.isfinite() for value in metrics.values())
    assert gradient_size(model.sketch_model) > 0.1 and gradient_size(model.story_model) > 0.1


def test_the_story_loss_leaves_out_an_opening_but_not_a_first_sentence(new_model, stories):
    story = stories[0].model_copy(update={"prompt": "A cake goes wrong."})
    for kind, first_is_scored in {"opening": False, "prompt": True}.items():
        scores = new_model(input=kind).score_stories([story], [story.sketch])
        assert (scores.counts[0] > 0).tolist() == [first_is_scored, True, True, True, True]


def test_scores_equal_transformers_own_loss(t5, stories):
    scores = t5.score_sketches(stories[:2], [story.sketch for story in stories[:2]])
    for row, output in enumerate(scores.outputs):
        own = t5.sketch_model(torch.tensor([output.source]), labels=torch.tensor([output.tokens]))
        torch.testing.assert_close(scores.losses[scores.cells[0] == row].mean(), own.loss)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [("ot", [[1, 0.5, 1.5], [1, 1, 1]]), ("story", [[1, 0.25, 0.75], [1, 1.5, 1.5]])],
)
def test_weights_have_mean_one_in_a_story_or_for_the_story_reward_in_the_batch(
    tiny, reward, expected
):
    objective = Objective(tiny, configure({"reward": reward}))
    losses = torch.tensor([[0.0, 1, 3], [0, 6, 6]])
    assert (
        objective.weights(losses, losses > 0, {"event_loss": 16, "events": 4}).tolist() == expected
    )


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.7])
@pytest.mark.parametrize("backbone", ["tiny", "t5"])
def test_a_fresh_rollout_has_importance_ratio_one(request, stories, backbone, temperature):
    model = request.getfixturevalue(backbone)
    short = [story.beginning(3) for story in stories[:2]]
    objective, batch = rolled_out(model, short, temperature=temperature, reveal=0.3)
    model.train()  # As in a learner, which must switch dropout off by itself.
    _, metrics = policy_gradient(objective, batch)
    model.eval()
    assert metrics["policy/ratio_error"] < 1e-4
    assert metrics["policy/entropy"] > 0.1


def test_a_stale_rollout_does_not(new_model, stories):
    model = new_model()
    objective, batch = rolled_out(model, stories[:2])
    with torch.no_grad():
        model.sketch_model.lm_head.weight.mul_(2)
    assert policy_gradient(objective, batch)[1]["policy/ratio_error"] > 0.01


VERBS = [["ran", "walked", "took"], ["found", "lost", "made"]]
"""What the second and the third event may be."""


def toy_story(verbs):
    return Story(
        sentences=[f"She {verb}." for verb in ["opened", *verbs]],
        events=[Event(verb=verb) for verb in ["opened", *verbs]],
        order=["before"] * len(verbs),
    )


BLANK = Sketch(events=[None] * 3, order=["before"] * 2)
BEST = ["ran", "found"]


@pytest.fixture(scope="module")
def toy(new_model):
    """A story model that copies its sketch's verbs, and a sketch model that draws them evenly."""
    model, chance = new_model(), random.Random(0)
    optimizer = torch.optim.AdamW(model.parameters(), 2e-3, fused=True)
    objective = Objective(model, configure({"objective": "supervised"}))
    for _ in range(150):
        batch = [Example(toy_story([*map(chance.choice, VERBS)]), BLANK) for _ in range(16)]
        optimizer.zero_grad()
        run(objective, batch)[0].backward()
        optimizer.step()
    return model


def train_policy(model, reward, sign):
    """Follow the policy gradient alone; measure before and after on the same 64 draws."""
    config = configure({"reward": reward, "samples": 8, "anchor": 0})
    objective, example = (
        Objective(model, config),
        Example(toy_story(BEST), BLANK, wanted=8),
    )

    def draw(seeds):
        return roll_out(model, 0, [replace(example, seed=seed) for seed in seeds], temperature=1.0)

    def measure():
        batch = draw(range(-8, 0))
        verbs = [[e.verb for e in r.sketch.events[1:]] for x in batch for r in x.rollouts]
        return {
            "reward": run(objective, batch)[1]["reward/mean"].item(),
            "story loss": objective.judge(batch).losses.mean().item(),
            "best": verbs.count(BEST) / len(verbs),
        }

    before = measure()
    optimizer = torch.optim.Adam(model.sketch_model.parameters(), 1e-4, fused=True)
    for step in range(50):
        optimizer.zero_grad()
        (sign * policy_gradient(objective, draw([2 * step, 2 * step + 1]))[0]).backward()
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
